"""Runs the functions that have no state: maps and filters."""

from typing import Any

from wit_world.exports import functions as wit

from brooklet._decorators import Export
from brooklet._guest.columns import Cell
from brooklet._guest.failures import CAUGHT, UnfitError, failure
from brooklet._guest.metadata import Metadata
from brooklet._guest.params import ParamsType
from brooklet._guest.payloads import Payload
from brooklet._guest.signature import Signature
from brooklet._guest.writer import Writer
from brooklet._records import Meta


class _Stateless:
    def __init__(self, function: Any, export: Export, kind: wit.Kind) -> None:
        self._export = export
        self._signature = Signature(function, ["a value"], Meta)
        self._payload = Payload(self._signature.value)
        self.params = ParamsType(self._signature.params)
        self.declaration = wit.Declaration(
            name=export.name,
            kind=kind,
            parameters=self.params.names,
            outputs=list(export.outputs),
            gives_many=self._signature.yields,
            changes_keys=export.changes_keys,
            # Any map may give a Record, whose other fields come from its parent.
            reads_metadata=self._signature.reads_metadata or kind is wit.Kind.MAP,
            merges=False,
            retracts=False,
        )


class Map(_Stateless):
    def __init__(self, function: Any, export: Export) -> None:
        super().__init__(function, export, wit.Kind.MAP)

    def transform(self, values: list[Cell], params: object, metadata: Metadata) -> wit.Outputs:
        function, read = self._signature.function, self._payload.read
        extras = self._signature.extras(params, metadata)
        writer = Writer(self._export, self._signature.yields, metadata)
        for row, cell in enumerate(values):
            if cell is None and not self._payload.takes_null:
                writer.pass_null(row)
                continue
            try:
                writer.give(row, function(None if cell is None else read(cell), **extras(row)))
            except CAUGHT as error:
                writer.fail(row, error)
        return writer.finish()


class Filter(_Stateless):
    def __init__(self, function: Any, export: Export) -> None:
        super().__init__(function, export, wit.Kind.FILTER)
        if self._signature.yields:
            raise UnfitError("a filter returns True or False; to yield records, make it a map")

    def transform(self, values: list[Cell], params: object, metadata: Metadata) -> wit.Outputs:
        function, read = self._signature.function, self._payload.read
        extras = self._signature.extras(params, metadata)
        parents, failures = [], []
        for row, cell in enumerate(values):
            if cell is None and not self._payload.takes_null:
                parents.append(row)
                continue
            try:
                if function(None if cell is None else read(cell), **extras(row)):
                    parents.append(row)
            except CAUGHT as error:
                failures.append(failure(row, error))
        return wit.Outputs(parents, None, None, None, None, None, failures)
