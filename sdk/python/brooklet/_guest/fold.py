"""Runs aggregates."""

from collections.abc import Callable
from typing import Any

from wit_world.exports import functions as wit
from wit_world.imports import host

from brooklet._decorators import Export
from brooklet._fates import Skip
from brooklet._guest.columns import Cell, column, runs
from brooklet._guest.failures import CAUGHT, UnfitError, failure
from brooklet._guest.metadata import Metadata
from brooklet._guest.params import ParamsType
from brooklet._guest.payloads import Payload
from brooklet._guest.signature import Signature, method, shared_params
from brooklet._guest.state import Codec
from brooklet._guest.undo import Updater
from brooklet._guest.writer import Writer
from brooklet._records import Group, Meta


class Aggregate:
    def __init__(self, cls: Any, export: Export) -> None:
        self._export = export
        self._codec = Codec(cls)
        add = method(cls, "add", ["a value"], Meta)
        if add is None:
            raise UnfitError("it needs a method add(self, value)")
        self._retract = method(cls, "retract", ["a value"], Meta)
        self._merge = method(cls, "merge", ["the later accumulator"], None)
        self._finish = method(cls, "finish", [], Group) or Signature(_itself, ["self"], None)
        for changer in (add, self._retract, self._merge):
            if changer and changer.yields:
                name = changer.function.__name__
                raise UnfitError(f"{name} must change self; only finish may yield")
        # By a row's entry in `retracted`.
        self._changes = [(way, Payload(way.value)) for way in (add, self._retract) if way]

        self.params = ParamsType(shared_params([add, self._retract, self._merge, self._finish]))
        self.state_params = list(export.state_params)
        self.merges_in_any_order = export.merges_in_any_order
        if self.merges_in_any_order and self._merge is None:
            raise UnfitError("merges_in_any_order needs a method merge(self, later)")
        self.declaration = wit.Declaration(
            name=export.name,
            kind=wit.Kind.AGGREGATE,
            parameters=self.params.names,
            outputs=list(export.outputs),
            gives_many=self._finish.yields,
            changes_keys=export.changes_keys,
            reads_metadata=any(way.reads_metadata for way, _ in self._changes),
            merges=self._merge is not None,
            retracts=self._retract is not None,
        )

    def fold(
        self,
        accumulators: list[Cell],
        values: list[Cell],
        groups: wit.Groups,
        retracted: bytes,
        params: object,
        metadata: Metadata,
    ) -> wit.Folded:
        ways = [
            (way.function, payload.read, payload.takes_null, way.extras(params, metadata))
            for way, payload in self._changes
        ]
        if len(ways) == 1:
            ways.append((_cannot_retract, bytes, False, lambda _: {}))

        failures: list[wit.Failure] = []
        skipped: list[int] = []
        skipped_in_group: set[int] = set()

        def apply(accumulator: Any, row: int) -> bool:
            function, read, takes_null, extras = ways[retracted[row] if retracted else 0]
            cell = values[row]
            if cell is None and not takes_null:
                return False
            value = None if cell is None else read(cell)
            try:
                returned = function(accumulator, value, **extras(row))
            except Skip:
                # It still counts as a change: it makes its window, and holds its session open.
                skipped_in_group.add(row)
                return True
            if returned is not None:
                _check_in_place(returned, accumulator, function)
            return True

        def fail(row: int, error: BaseException) -> None:
            skipped_in_group.discard(row)
            failures.append(failure(row, error))

        updater, folded = Updater(self._codec, apply, fail), []
        for stored, (start, end) in zip(accumulators, runs(groups.ends), strict=True):
            folded.append(updater.update(stored, groups.rows[start:end]))
            if skipped_in_group:
                skipped += sorted(skipped_in_group)
                skipped_in_group.clear()
        if skipped:
            host.skipped(skipped)
        failures.sort(key=lambda failure: failure.index)
        return wit.Folded(column(folded), failures)

    def merge(self, accumulators: list[Cell], ends: list[int], params: object) -> wit.Folded:
        merged: list[Cell] = []
        failures = []
        for index, (start, end) in enumerate(runs(ends)):
            run = [stored for stored in accumulators[start:end] if stored is not None]
            try:
                merged.append(self._merge_run(run, params) if run else None)
            except CAUGHT as error:
                merged.append(None)
                failures.append(failure(index, error))
        return wit.Folded(column(merged), failures)

    def _merge_run(self, run: list[bytes], params: object) -> bytes:
        merged = self._codec.read(run[0])
        for later in run[1:]:
            if self._merge is None:
                raise UnfitError("the function cannot merge; give it a method merge(self, later)")
            extras = self._merge.extras(params, Metadata(None, []))(0)
            returned = self._merge.function(merged, self._codec.read(later), **extras)
            _check_in_place(returned, merged, self._merge.function)
        return self._codec.write(merged)

    def finish(self, accumulators: list[Cell], params: object, metadata: Metadata) -> wit.Outputs:
        extras = self._finish.extras(params, metadata)
        writer = Writer(self._export, self._finish.yields, metadata)
        for row, stored in enumerate(accumulators):
            try:
                writer.give(row, self._finish.function(self._codec.read(stored), **extras(row)))
            except CAUGHT as error:
                writer.fail(row, error)
        return writer.finish()


def _itself(accumulator: object) -> object:
    return accumulator


def _cannot_retract(_accumulator: object, _value: object) -> None:
    raise UnfitError("the function cannot retract a table's old row; give it a method retract")


def _check_in_place(returned: object, accumulator: object, function: Callable[..., Any]) -> None:
    """A new accumulator that is returned would otherwise be dropped without a word."""
    if returned is not None and returned is not accumulator:
        raise UnfitError(f"{function.__name__} must change self, and return nothing")
