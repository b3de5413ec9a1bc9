import random
from dataclasses import dataclass, field
from datetime import timedelta

import msgpack
import pytest
from wit_world.exports import functions as wit
from wit_world.imports import host

import brooklet
from brooklet import Context, Late, Params, Record, Timer
from brooklet._guest.columns import cells, column
from host import Running


@brooklet.process(outputs=["flushed"], changes_keys=True)
@dataclass
class Buffer:
    seen: list[int] = field(default_factory=list)
    total: int = 0

    def on_record(self, number: int, context: Context):
        self.seen.append(number)
        print("got", number)
        context.set_timer(Timer(number))
        yield self.seen
        if number < 0:
            raise ValueError("negative")
        if number == 7:
            raise Late("too old")
        if number == 8:
            yield float("nan")
        # Fails for a number that follows 13, unless the state that 13 left has been undone.
        self.total = None if number == 13 else self.total + number

    def on_timer(self, timer: Timer, context: Context):
        context.cancel_timer(Timer(timer.time + 1, wall=not timer.wall))
        result = Record(self.total + 0, key="total", output="flushed")
        self.seen, self.total = [], 0
        if timer.time < 0:
            raise ValueError("negative")
        return result


def buffer(*seen):
    return msgpack.packb({"seen": seen, "total": sum(seen)})


def test_keys_keep_their_own_state_and_results_come_in_the_order_of_rows():
    function = Running(Buffer)
    assert (function.declaration.name, function.declaration.kind) == ("buffer", wit.Kind.PROCESS)
    reply = function.process([None, buffer(5), buffer(6)], 1, 2, 3, slots=[1, 0, 1])
    assert reply.states == [buffer(2), buffer(5, 1, 3), buffer(6)]
    assert reply.given == [(0, [5, 1]), (1, [2]), (2, [5, 1, 3])]
    assert reply.timers == [(0, "set", Timer(1)), (1, "set", Timer(2)), (2, "set", Timer(3))]


def test_timers_of_both_kinds_fire_and_a_default_state_is_deleted():
    events = Timer(10), 1, Timer(20, wall=True)
    reply = Running(Buffer).process([buffer(4), buffer(5)], *events, slots=[1, 0, 0])
    assert reply.states == [None, None]
    assert reply.given == [(0, 5), (1, [4, 1]), (2, 5)]
    assert cells(reply.outputs.keys) == [b"total", b"k1", b"total"]
    assert reply.outputs.routes == [1, 0, 1]
    assert reply.timers == [
        (0, "cancel", Timer(11, wall=True)),
        (1, "set", Timer(1)),
        (2, "cancel", Timer(21)),
    ]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (-1, "ValueError: negative\n  at Buffer.on_record"),
        (Timer(-1), "ValueError: negative\n  at Buffer.on_timer"),
        (7, "too old"),
        (8, "the result cannot be written"),
        (13, 'the state cannot be stored: the field "total"'),
        ("x", "the value does not fit the function"),
        (None, "the value is null; annotate it with `| None`"),
    ],
)
def test_a_failed_event_leaves_no_state_result_or_timer(event, reason, capsys):
    reply = Running(Buffer).process([buffer(5)], 1, event, 2)
    assert reply.states == [buffer(5, 1, 2)]
    assert reply.given == [(0, [5, 1]), (2, [5, 1, 2])]
    assert reply.timers == [(0, "set", Timer(1)), (2, "set", Timer(2))]
    assert list(reply.failed) == [1]
    assert reply.failed[1].startswith(reason)
    assert reply.late == ([1] if event == 7 else [])
    assert capsys.readouterr().out.count("got 1\n") == 1


@pytest.mark.parametrize("seed", range(30))
def test_a_batch_gives_what_its_rows_give_singly(seed):
    chance, function = random.Random(seed), Running(Buffer)
    choices = [1, 2, 3, 4, -1, 7, 8, 13, "x", None, Timer(5), Timer(-5, wall=True)]
    events = chance.choices(choices, k=60)
    slots = chance.choices(range(3), k=60)
    states, given, timers, failed, late = [None] * 3, [], [], {}, []
    for row, (event, slot) in enumerate(zip(events, slots, strict=True)):
        single = function.process([states[slot]], event)
        [states[slot]] = single.states
        given += [(row, value) for _, value in single.given]
        timers += [(row, *change) for _, *change in single.timers]
        failed |= dict.fromkeys([row] * len(single.failed), single.failed.get(0))
        late += [row] * len(single.late)
    batch = function.process([None] * 3, *events, slots=slots)
    assert (batch.states, batch.given, batch.timers) == (states, given, timers)
    assert (batch.failed, batch.late) == (failed, late)


def test_unreadable_state_fails_its_rows_before_their_values_and_is_kept():
    stale = msgpack.packb({"total": "five"})
    reply = Running(Buffer).process([stale, None], None, Timer(1), 2, slots=[0, 0, 1])
    assert reply.states == [stale, buffer(2)]
    assert list(reply.failed) == [0, 1]
    assert all(it.startswith("the stored state does not fit") for it in reply.failed.values())


@dataclass
class Patience:
    silence: timedelta


@brooklet.process(state_params=["silence"])
@dataclass
class Echo:
    def on_record(self, text: str | None, context: Context):
        return [text, context.key, context.input, context.time, context.clock, context.now]

    def on_timer(self, timer: Timer, patience: Params[Patience]):
        return timer.time + brooklet.millis(patience.silence)


def test_the_context_and_parameters_reach_the_method_that_asks():
    with pytest.MonkeyPatch.context() as patch:
        marked = []
        patch.setattr(host, "state_parameters", marked.extend)
        function = Running(Echo, silence="2s")
    assert marked == [("echo", ["silence"])]
    lists = {"sides": [1, 0, 0], "keys": column([b"a"] * 3)}
    reply = function.process([None], b"hi", None, Timer(5), now=9, clocks=[3, 4, 4], **lists)
    assert reply.given == [
        (0, ["hi", "a", "right", 1000, 3, 9]),
        (1, [None, "a", "left", 1001, 4, 9]),
        (2, 2005),
    ]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: 5, "TypeError: expected a Timer, found int; write Timer(time)"),
        (lambda: Timer(5.0), "TypeError: a timer's time must be an int of milliseconds"),
        (lambda: Timer(10**18), "ValueError: a timer for 1000000000000000000 is outside the years"),
    ],
)
def test_a_bad_timer_fails_its_record_at_its_line(make, reason):
    @brooklet.process
    @dataclass
    class Setter:
        def on_record(self, value, context: Context):
            context.set_timer(Timer(1))
            context.set_timer(make())

    reply = Running(Setter).process([None], 1, Timer(1))
    assert (list(reply.failed), reply.timers, reply.given) == ([0], [], [])
    assert reply.failed[0].startswith(reason)
    assert "context.set_timer(make())" in reply.failed[0]


def test_a_test_can_call_it_directly():
    state, context = Buffer(), Context(key="a", time=5)
    assert list(state.on_record(2, context)) == [[2]]
    assert (state, context.timer_changes) == (Buffer([2], 2), [("set", Timer(2))])
    assert context.key_bytes == b"a"
