"""Runs process functions."""

from typing import Any

from wit_world.exports import functions as wit
from wit_world.imports import host

from brooklet._decorators import Export
from brooklet._fates import Late
from brooklet._guest.columns import Cell, column
from brooklet._guest.failures import UnfitError, encodable, failure, text_of
from brooklet._guest.metadata import Metadata
from brooklet._guest.params import ParamsType
from brooklet._guest.payloads import Payload, UnreadableError
from brooklet._guest.signature import Signature, method, shared_params
from brooklet._guest.state import Codec
from brooklet._guest.undo import Updater
from brooklet._guest.writer import Writer
from brooklet._process import NO_CLOCK, Context, Timer

_RECORD, _EVENT_TIMER, _WALL_TIMER = range(3)


class Process:
    def __init__(self, cls: Any, export: Export) -> None:
        self._export = export
        self._codec = Codec(cls)
        on_record = method(cls, "on_record", ["a value"], Context)
        if on_record is None:
            raise UnfitError("it needs a method on_record(self, value)")
        self._on_record = on_record
        self._on_timer = method(cls, "on_timer", ["the timer"], Context) or Signature(
            _ignore_timer, ["self", "the timer"], None
        )
        self._payload = Payload(on_record.value)
        self.params = ParamsType(shared_params([self._on_record, self._on_timer]))
        self.state_params = list(export.state_params)
        self.declaration = wit.Declaration(
            name=export.name,
            kind=wit.Kind.PROCESS,
            parameters=self.params.names,
            outputs=list(export.outputs),
            gives_many=True,
            changes_keys=export.changes_keys,
            reads_metadata=True,
            merges=False,
            retracts=False,
        )

    def process(
        self,
        states: list[Cell],
        values: list[Cell],
        events: wit.Events,
        now: int,
        params: object,
        metadata: Metadata,
    ) -> wit.Processed:
        effects, clocks = _Effects(self._export, metadata), host.clocks()

        def apply(state: Any, row: int) -> bool:
            kind = events.kinds[row]
            if kind == _RECORD:
                handler, event = self._on_record, self._read(values[row])
            else:
                handler, event = self._on_timer, Timer(events.times[row], wall=kind == _WALL_TIMER)
            context = None
            if handler.reads_metadata:
                context = metadata.meta_as(Context, row)
                context.now, context.clock = now, clocks[row] if row < len(clocks) else NO_CLOCK
            result = handler.function(state, event, **handler.arguments(params, context))
            effects.give(row, result if handler.yields else [result], context)
            return True

        rows_by_slot: list[list[int]] = [[] for _ in states]
        for row, slot in enumerate(events.slots):
            rows_by_slot[slot].append(row)
        updater = Updater(self._codec, apply, effects.fail)
        updated = map(updater.update, states, rows_by_slot)
        kept = column([None if state == self._codec.default else state for state in updated])
        if effects.late:
            host.late(sorted(effects.late))
        return wit.Processed(kept, effects.outputs(), effects.timers())

    def _read(self, cell: Cell) -> Any:
        if cell is not None:
            return self._payload.read(cell)
        if not self._payload.takes_null:
            raise UnreadableError("the value is null; annotate it with `| None` to see deletes")
        return None


class _Effects:
    """What each row did when it last ran. Rows run key by key, and some more than once."""

    def __init__(self, export: Export, metadata: Metadata) -> None:
        self.late: list[int] = []
        self._writer = Writer(export, True, metadata)
        self._given: dict[int, range] = {}
        self._timer_changes: dict[int, list[tuple[Any, Timer]]] = {}
        self._failures: dict[int, wit.Failure] = {}

    def give(self, row: int, results: Any, context: Context | None) -> None:
        # At once, since a result may share a list with the state, which later rows change.
        start = len(self._writer)
        self._writer.give(row, results)
        self._given[row] = range(start, len(self._writer))
        if context is not None:
            self._timer_changes[row] = context.timer_changes

    def fail(self, row: int, error: BaseException) -> None:
        self._given.pop(row, None)
        self._timer_changes.pop(row, None)
        if isinstance(error, Late):
            self.late.append(row)
            reason = encodable(text_of(error)) or "the function called the record late"
            self._failures[row] = wit.Failure(row, reason)
        else:
            self._failures[row] = failure(row, error)

    def outputs(self) -> wit.Outputs:
        self._writer.keep([at for row in sorted(self._given) for at in self._given[row]])
        outputs = self._writer.finish()
        outputs.failures = [self._failures[row] for row in sorted(self._failures)]
        return outputs

    def timers(self) -> wit.TimerChanges:
        changes = [
            (row, action, timer)
            for row in sorted(self._timer_changes)
            for action, timer in self._timer_changes[row]
        ]
        return wit.TimerChanges(
            rows=[row for row, _, _ in changes],
            kinds=bytes(_WALL_TIMER if timer.wall else _EVENT_TIMER for _, _, timer in changes),
            times=[timer.time for _, _, timer in changes],
            sets=bytes(action == "set" for _, action, _ in changes),
        )


def _ignore_timer(_state: object, _timer: object) -> None:
    pass
