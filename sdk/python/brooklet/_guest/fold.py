"""Runs aggregates."""

from collections.abc import Callable
from typing import Any

from wit_world.exports import functions as wit

from brooklet._decorators import Export
from brooklet._guest import logs
from brooklet._guest.columns import Cell, column, runs
from brooklet._guest.failures import CAUGHT, UnfitError, failure
from brooklet._guest.metadata import Metadata
from brooklet._guest.params import ParamsType
from brooklet._guest.payloads import Payload, UnreadableError
from brooklet._guest.signature import Signature
from brooklet._guest.state import Codec
from brooklet._guest.writer import Writer
from brooklet._records import Group, Meta

# Changes an accumulator by one row, and says whether the row counted.
Apply = Callable[[Any, int], bool]


class Aggregate:
    def __init__(self, cls: Any, export: Export) -> None:
        def method(
            name: str, leading: list[str], context: type[Meta | Group] | None
        ) -> Signature | None:
            function = getattr(cls, name, None)
            if not callable(function):
                return None
            signature = Signature(function, ["self", *leading], context)
            if signature.yields and name != "finish":
                raise UnfitError(f"{name} must change self; only finish may yield")
            return signature

        self._export = export
        self._codec = Codec(cls)
        add = method("add", ["a value"], Meta)
        if add is None:
            raise UnfitError("it needs a method add(self, value)")
        self._retract = method("retract", ["a value"], Meta)
        self._merge = method("merge", ["the later accumulator"], None)
        self._finish = method("finish", [], Group) or Signature(_itself, ["self"], None)
        # By a row's entry in `retracted`.
        self._changes = [(way, Payload(way.value)) for way in (add, self._retract) if way]

        methods = (add, self._retract, self._merge, self._finish)
        hints = {method.params for method in methods if method and method.params}
        if len(hints) > 1:
            raise UnfitError("its methods must all take the same Params")
        self.params = ParamsType(hints.pop() if hints else None)
        self.state_params = list(export.state_params)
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

        def apply(accumulator: Any, row: int) -> bool:
            function, read, takes_null, extras = ways[retracted[row] if retracted else 0]
            cell = values[row]
            if cell is None and not takes_null:
                return False
            returned = function(accumulator, None if cell is None else read(cell), **extras(row))
            if returned is not None:
                _check_in_place(returned, accumulator, function)
            return True

        failures: list[wit.Failure] = []
        folded = [
            self._fold_group(stored, groups.rows[start:end], apply, failures)
            for stored, (start, end) in zip(accumulators, runs(groups.ends), strict=True)
        ]
        failures.sort(key=lambda failure: failure.index)
        return wit.Folded(column(folded), failures)

    def _fold_group(
        self, stored: Cell, rows: list[int], apply: Apply, failures: list[wit.Failure]
    ) -> Cell:
        """Copying the state before each row would take quadratic time. So this keeps its bytes
        and the rows applied since, and after an error runs those rows again.
        """
        try:
            accumulator = self._codec.read(stored)
        except CAUGHT as error:
            failures.extend(failure(row, error) for row in rows)
            return stored
        applied: list[int] = []
        for row in rows:
            spoiled = False
            try:
                if apply(accumulator, row):
                    applied.append(row)
            except UnreadableError as error:
                failures.append(failure(row, error))
            except CAUGHT as error:
                failures.append(failure(row, error))
                spoiled = True
            if spoiled:
                # Not while the error is being handled, or it would show as the cause of others.
                stored = self._replay(stored, applied, apply, failures)
                accumulator, applied = self._codec.read(stored), []
        if not applied:
            return stored
        try:
            return self._codec.write(accumulator)
        except UnfitError:
            pass
        return self._replay(stored, applied, apply, failures)

    def _replay(
        self, stored: Cell, rows: list[int], apply: Apply, failures: list[wit.Failure]
    ) -> Cell:
        """The state after rows that have run once. Halving finds any that make it unstorable."""
        if not rows:
            return stored
        try:
            accumulator = self._codec.read(stored)
            with logs.muted():
                for row in rows:
                    apply(accumulator, row)
            return self._codec.write(accumulator)
        except CAUGHT as error:
            if len(rows) == 1:
                failures.append(failure(rows[0], error))
                return stored
        half = len(rows) // 2
        stored = self._replay(stored, rows[:half], apply, failures)
        return self._replay(stored, rows[half:], apply, failures)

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


def _check_in_place(returned: object, accumulator: object, method: Callable[..., Any]) -> None:
    """A new accumulator that is returned would otherwise be dropped without a word."""
    if returned is not None and returned is not accumulator:
        raise UnfitError(f"{method.__name__} must change self, and return nothing")
