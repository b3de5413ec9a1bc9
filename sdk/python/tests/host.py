"""Calls the glue as the host does, through the generated bindings' types."""

import json
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

from wit_world.exports import functions as wit
from wit_world.imports import host

from brooklet import Timer
from brooklet._guest import loader
from brooklet._guest.columns import cells, column
from brooklet._guest.module import Module


def load(*functions):
    source = ModuleType("functions")
    vars(source).update({f"item{index}": function for index, function in enumerate(functions)})
    return Module(loader.prepare([source]))


def payload(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def metadata(rows, **lists):
    defaults = {
        "keys": column([b"k%d" % row for row in range(rows)]),
        "headers": column([b""] * rows),
        "times": [1000 + row for row in range(rows)],
        "sides": [0] * rows,
        "topic_names": column([]),
        "origin_topics": [],
        "origin_partitions": [],
        "origin_offsets": [],
        "window_states": b"",
        "window_starts": [],
        "window_ends": [],
    }
    return wit.Metadata(**defaults | lists)


def failures(reply):
    indexes = [failure.index for failure in reply.failures]
    assert indexes == sorted(set(indexes)), "the host refuses any other order"
    return {failure.index: failure.message for failure in reply.failures}


def values(outputs):
    return [cell and json.loads(cell) for cell in cells(outputs.values)]


class Running:
    """One configured function."""

    def __init__(self, function, **params):
        self.module = load(function)
        [self.declaration] = self.module.describe()
        self.module.configure(self.declaration.name, json.dumps(params), ["left", "right"])

    def _records(self, given, lists):
        wanted = metadata(len(given), **lists) if self.declaration.reads_metadata else None
        return wit.Records(column([payload(value) for value in given]), wanted)

    def transform(self, *given, **lists):
        return self.module.transform(self._records(given, lists))

    def fold(self, stored, *given, retracted=b""):
        """Folds everything into one accumulator. Returns that, and the failures."""
        [stored], failed = self.fold_groups([stored], given, [range(len(given))], retracted)
        return stored, failed

    def fold_groups(self, stored, given, groups, retracted=b""):
        rows = [row for group in groups for row in group]
        ends = [sum(map(len, groups[: index + 1])) for index in range(len(groups))]
        records = self._records(given, {})
        folded = self.module.fold(column(stored), records, wit.Groups(rows, ends), retracted)
        return cells(folded.accumulators), failures(folded)

    def join(self, *pairs, **lists):
        lefts, rights = zip(*pairs, strict=True)
        return self.module.join(self._records(lefts, lists), column(list(map(payload, rights))))

    def process(self, stored, *given, slots=None, now=0, clocks=(), **lists):
        """`given` holds values and timers. Without `slots`, all are for the first state."""
        timers = [event if isinstance(event, Timer) else None for event in given]
        events = wit.Events(
            slots=slots or [0] * len(given),
            kinds=bytes(1 + timer.wall if timer else 0 for timer in timers),
            times=[timer.time if timer else 0 for timer in timers],
        )
        records = self._records([None if isinstance(it, Timer) else it for it in given], lists)
        late = []
        with patch.multiple(host, clocks=lambda: list(clocks), late=late.extend):
            reply = self.module.process(column(stored), records, events, now)
        changes = reply.timers
        return SimpleNamespace(
            states=cells(reply.states),
            outputs=reply.outputs,
            given=list(zip(reply.outputs.parents, values(reply.outputs), strict=True)),
            failed=failures(reply.outputs),
            late=late,
            timers=[
                (row, "set" if is_set else "cancel", Timer(time, wall=kind == 2))
                for row, kind, time, is_set in zip(
                    changes.rows, changes.kinds, changes.times, changes.sets, strict=True
                )
            ],
        )

    def finish(self, *stored, **lists):
        return self.module.finish(wit.Records(column(stored), metadata(len(stored), **lists)))
