"""Records that are skipped or late. `test_process.py` has more on the late."""

from dataclasses import dataclass

import msgpack
import pytest
from wit_world.imports import host

import brooklet
from brooklet import Late, Skip
from host import Running, failures


@brooklet.aggregate
@dataclass
class Tips:
    cents: int = 0

    def add(self, tip: int) -> None:
        if tip == 0:
            raise Skip
        self.cents += tip
        if tip < 0:
            raise ValueError("negative")


@pytest.fixture
def skipped(monkeypatch):
    rows = []
    monkeypatch.setattr(host, "skipped", rows.extend)
    return rows


def test_a_skipped_row_is_counted_once_though_an_error_replays_it(skipped):
    stored, failed = Running(Tips).fold(None, 1, 0, -1, 0, 2)
    assert (msgpack.unpackb(stored), list(failed), skipped) == ({"cents": 3}, [2], [1, 3])


def test_a_skipped_row_still_makes_its_window(skipped):
    stored, failed = Running(Tips).fold_groups([None, None], [0, 5], [[0], [1]])
    assert [msgpack.unpackb(cell) for cell in stored] == [{"cents": 0}, {"cents": 5}]
    assert (failed, skipped) == ({}, [0])


@pytest.mark.parametrize(
    ("fate", "reason"),
    [
        (Skip(), "Skip; only an aggregate's add or retract may skip a record"),
        (Late("old"), "Late: old; only a process function may call a record late"),
    ],
)
def test_elsewhere_each_is_an_error_that_says_where_it_belongs(fate, reason):
    @brooklet.map
    def misplaced(value):
        raise fate

    assert failures(Running(misplaced).transform(1))[0].startswith(reason)
