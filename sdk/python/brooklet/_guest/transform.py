"""Runs the functions that have no state: maps, filters and joins."""

from typing import Any

from wit_world.exports import functions as wit

from brooklet._decorators import Export
from brooklet._guest.columns import Cell
from brooklet._guest.failures import CAUGHT, UnfitError, failure
from brooklet._guest.metadata import Metadata
from brooklet._guest.params import ParamsType
from brooklet._guest.payloads import Payload, UnreadableError
from brooklet._guest.signature import Signature
from brooklet._guest.writer import Writer
from brooklet._records import Meta


class _Stateless:
    def __init__(self, function: Any, export: Export, kind: wit.Kind, leading: list[str]) -> None:
        self._export = export
        self._signature = Signature(function, leading, Meta)
        self._payloads = [Payload(hint) for hint in self._signature.leading]
        self.params = ParamsType(self._signature.params)
        self.declaration = wit.Declaration(
            name=export.name,
            kind=kind,
            parameters=self.params.names,
            outputs=list(export.outputs),
            gives_many=self._signature.yields,
            changes_keys=export.changes_keys,
            # Any map or join may give a Record, whose other fields come from its parent.
            reads_metadata=self._signature.reads_metadata or kind is not wit.Kind.FILTER,
            merges=False,
            retracts=False,
        )


class Map(_Stateless):
    def __init__(self, function: Any, export: Export) -> None:
        super().__init__(function, export, wit.Kind.MAP, ["a value"])

    def transform(self, values: list[Cell], params: object, metadata: Metadata) -> wit.Outputs:
        [payload] = self._payloads
        function, read = self._signature.function, payload.read
        extras = self._signature.extras(params, metadata)
        writer = Writer(self._export, self._signature.yields, metadata)
        for row, cell in enumerate(values):
            if cell is None and not payload.takes_null:
                writer.pass_null(row)
                continue
            try:
                writer.give(row, function(None if cell is None else read(cell), **extras(row)))
            except CAUGHT as error:
                writer.fail(row, error)
        return writer.finish()


class Filter(_Stateless):
    def __init__(self, function: Any, export: Export) -> None:
        super().__init__(function, export, wit.Kind.FILTER, ["a value"])
        if self._signature.yields:
            raise UnfitError("a filter returns True or False; to yield records, make it a map")

    def transform(self, values: list[Cell], params: object, metadata: Metadata) -> wit.Outputs:
        [payload] = self._payloads
        function, read = self._signature.function, payload.read
        extras = self._signature.extras(params, metadata)
        parents, failures = [], []
        for row, cell in enumerate(values):
            if cell is None and not payload.takes_null:
                parents.append(row)
                continue
            try:
                if function(None if cell is None else read(cell), **extras(row)):
                    parents.append(row)
            except CAUGHT as error:
                failures.append(failure(row, error))
        return wit.Outputs(parents, None, None, None, None, None, failures)


class Join(_Stateless):
    def __init__(self, function: Any, export: Export) -> None:
        super().__init__(function, export, wit.Kind.JOIN, ["a left value", "a right value"])

    def join(
        self, lefts: list[Cell], rights: list[Cell], params: object, metadata: Metadata
    ) -> wit.Outputs:
        function, (as_left, as_right) = self._signature.function, self._payloads
        extras = self._signature.extras(params, metadata)
        writer = Writer(self._export, self._signature.yields, metadata)
        for row, (left, right) in enumerate(zip(lefts, rights, strict=True)):
            try:
                sides = _side("left", as_left, left), _side("right", as_right, right)
                writer.give(row, function(*sides, **extras(row)))
            except CAUGHT as error:
                writer.fail(row, error)
        return writer.finish()


def _side(name: str, payload: Payload, cell: Cell) -> Any:
    if cell is None and not payload.takes_null:
        raise UnreadableError(
            f"the {name} side is missing; annotate it with `| None`, or make the join inner"
        )
    try:
        return None if cell is None else payload.read(cell)
    except UnreadableError as error:
        raise UnreadableError(f"on the {name} side, {error}") from None
