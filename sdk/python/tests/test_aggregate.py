import logging
import math
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import date

import msgpack
import pytest
from wit_world.imports import host

import brooklet
from brooklet import Group, Meta, Params, Record
from brooklet._guest import logs
from brooklet._guest.columns import cells, column
from host import Running, failures, values


@brooklet.aggregate
@dataclass
class RunningTotal:
    seen: list[int] = field(default_factory=list)
    total: int = 0

    def add(self, number: int) -> None:
        self.seen.append(number)
        print("added", number)
        if number < 0:
            raise ValueError("negative")
        # The state that 13 leaves would not be read back.
        self.total += 0.5 if number == 13 else number

    def retract(self, number: int) -> None:
        self.total -= number
        self.seen.remove(number)

    def merge(self, later: "RunningTotal") -> None:
        self.seen += later.seen
        self.total += later.total


def total(*seen):
    return msgpack.packb({"seen": seen, "total": sum(seen)})


def test_it_declares_what_it_can_and_stores_named_fields():
    function = Running(RunningTotal)
    declared = function.declaration
    assert (declared.name, declared.merges, declared.retracts) == ("running_total", True, True)
    assert not declared.reads_metadata
    assert function.fold(None, 1, None, 2) == (b"\x82\xa4seen\x92\x01\x02\xa5total\x03", {})
    assert values(function.finish(total(4), None)) == [
        {"seen": [4], "total": 4},
        {"seen": [], "total": 0},
    ]


def test_a_failed_row_leaves_the_state_as_it_was_and_nothing_logs_twice(capsys):
    function = Running(RunningTotal)
    stored, failed = function.fold(total(5), 1, -1, "x", 2, -2)
    assert (stored, sorted(failed)) == (total(5, 1, 2), [1, 2, 4])
    assert capsys.readouterr().out.split()[1::2] == ["1", "-1", "2", "-2"]
    assert function.fold(None, -1, None)[0] is None


@pytest.mark.parametrize("seed", range(20))
def test_any_batching_gives_what_the_good_rows_alone_give(seed):
    chance, function = random.Random(seed), Running(RunningTotal)
    stored, expected = [None] * 3, [[], [], []]
    for _ in range(5):
        numbers = chance.choices([1, 2, 3, 4, -1, 13, "x", None], k=chance.randrange(30))
        owners = [chance.randrange(3) for _ in numbers]
        groups = [[row for row, owner in enumerate(owners) if owner == g] for g in range(3)]
        stored, failed = function.fold_groups(stored, numbers, groups)
        assert sorted(failed) == [row for row, n in enumerate(numbers) if n in (-1, 13, "x")]
        for number, owner in zip(numbers, owners, strict=True):
            expected[owner] += [number] if number in (1, 2, 3, 4) else []
        assert stored == [total(*seen) if seen else None for seen in expected]


def test_rows_are_retracted_and_runs_merged_in_order():
    function = Running(RunningTotal)
    stored, failed = function.fold(total(1, 2), 1, 7, 9, retracted=b"\1\0\1")
    assert (stored, list(failed)) == (total(2, 7), [2])

    runs = [total(1), None, total(2), None, total(3), b"\x92\1", total(4)]
    merged = function.module.merge(column(runs), [3, 4, 6, 7])
    assert cells(merged.accumulators) == [total(1, 2), None, None, total(4)]
    assert "not MessagePack" in failures(merged)[2]


def test_an_added_field_reads_old_state_and_a_changed_type_fails_its_key():
    function = Running(RunningTotal)
    old, changed = msgpack.packb({"seen": [1], "gone": 1}), msgpack.packb({"total": "1"})
    stored, failed = function.fold_groups([old, changed], [2, 3], [[0], [1]])
    assert stored == [msgpack.packb({"seen": [1, 2], "total": 2}), changed]
    assert 'does not fit the function: the field "total": expected a whole' in failed[1]
    assert list(failures(function.finish(old, changed, total(1) + b"\0", old))) == [1, 2]


def test_ordinary_containers_come_back_as_they_were():
    @brooklet.aggregate
    @dataclass
    class Mixed:
        least: float = math.inf
        raw: bytes = b"\xff"
        day: date | None = None
        names: set[str] = field(default_factory=set)
        counts: Counter[int] = field(default_factory=Counter)
        cells: dict[tuple[int, int], int] = field(default_factory=dict)
        lists: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
        recent: deque[int] = field(default_factory=lambda: deque(maxlen=2))
        calls: int = field(default=0, init=False)

        def add(self, number: int):
            self.day = date(2024, 5, number)
            self.names.add(str(number))
            self.counts[number] += 1
            self.cells[number, 0] = number
            self.lists[str(number)].append(number)
            self.recent.append(number)
            self.calls += 1

        def finish(self):
            finished.append(self)

    function, stored, direct, finished = Running(Mixed), None, Mixed(), []
    for number in (1, 2, 3, 1):
        stored, failed = function.fold(stored, number)
        assert failed == {}
        direct.add(number)
    assert function.finish(stored).parents == []
    assert finished == [direct]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda self: setattr(self, "cuont", 1), '"cuont" is not a field'),
        (lambda self: setattr(self, "count", None), 'the field "count": expected a whole number'),
        (lambda self: setattr(self, "count", 2**64), "the state cannot be stored"),
        (lambda self: type(self)(1), "add must change self"),
    ],
)
def test_a_change_that_would_be_lost_fails_its_row(change, reason):
    @brooklet.aggregate
    @dataclass
    class Count:
        count: int = 0

        def add(self, _):
            return change(self)

    function = Running(Count)
    stored, failed = function.fold(None, 1)
    assert stored is None
    assert reason in failed[0]
    assert "cannot retract" in function.fold(None, 1, retracted=b"\1")[1][0]


@dataclass
class Scale:
    by: int


def test_methods_get_parameters_meta_and_the_group():
    @brooklet.aggregate(name="latest", outputs=["twice"])
    @dataclass
    class Last:
        time: int = 0

        def add(self, _: bytes, meta: Meta):
            self.time = meta.time

        def finish(self, scale: Params[Scale], group: Group):
            yield group.fields() | {"time": self.time}
            yield Record(self.time * scale.by, output="twice")

    function = Running(Last, by=2)
    assert (function.declaration.parameters, function.declaration.gives_many) == (["by"], True)
    stored, _ = function.fold(None, b"", b"")
    reply = function.finish(stored, window_states=b"\2", window_starts=[0], window_ends=[5])
    assert values(reply) == [{"key": "k0", "windowStart": 0, "windowEnd": 5, "time": 1001}, 2002]
    assert reply.routes == [0, 1]


def test_logging_reaches_the_host_unless_it_is_muted(monkeypatch):
    lines = []
    monkeypatch.setattr(host, "log", lambda level, text: lines.append((level.name, text)))
    monkeypatch.setattr(logging, "root", logging.RootLogger(logging.WARNING))
    logs.send_to_host()
    with logs.muted():
        logging.error("again")
    for level in (logging.DEBUG, logging.INFO, logging.WARNING, logging.CRITICAL):
        logging.log(level, "%s", "\ud800")
    assert lines == [("INFO", r"\ud800"), ("WARN", r"\ud800"), ("ERROR", r"\ud800")]


def test_it_names_the_parameters_that_decide_what_its_state_means(monkeypatch):
    @dataclass
    class Measure:
        name: str

    @brooklet.aggregate(state_params=["name"])
    @dataclass
    class Summed:
        total: int = 0

        def add(self, row: dict, measure: Params[Measure]) -> None:
            self.total += row[measure.name]

    told = []
    monkeypatch.setattr(host, "state_parameters", told.extend)
    Running(Summed, name="cents")
    assert told[:1] == [("summed", ["name"])]
    with pytest.raises(TypeError, match="takes a list"):
        brooklet.aggregate(state_params="name")(Summed)


def test_the_host_is_told_what_merges_in_any_order(monkeypatch):
    @brooklet.aggregate(merges_in_any_order=True)
    @dataclass
    class Summed:
        total: int = 0

        def add(self, number: int) -> None:
            self.total += number

        def merge(self, later) -> None:
            self.total += later.total

    told = []
    monkeypatch.setattr(host, "merges_in_any_order", told.extend)
    Running(RunningTotal)
    assert told == []
    Running(Summed)
    assert told[:1] == ["summed"]
