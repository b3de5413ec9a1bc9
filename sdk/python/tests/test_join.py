from dataclasses import dataclass

from wit_world.exports import functions as wit

import brooklet
from brooklet import Meta, Params, Record
from brooklet._guest.columns import cells
from host import Running, failures, values


@dataclass
class Order:
    cents: int


@dataclass
class Fee:
    cents: int


@brooklet.join(outputs=["unshipped"], changes_keys=True)
def shipped(order: Order, carrier: str | None, fee: Params[Fee], meta: Meta):
    if carrier is None:
        return Record({"order": meta.key}, output="unshipped")
    return Record({"cents": order.cents + fee.cents}, key=carrier)


def test_it_declares_what_it_takes_and_gives():
    declared = Running(shipped, cents=1).declaration
    assert (declared.kind, declared.parameters) == (wit.Kind.JOIN, ["cents"])
    assert declared.outputs == ["unshipped"]
    assert (declared.changes_keys, declared.gives_many) == (True, False)


def test_each_side_is_read_by_its_own_annotation():
    outputs = Running(shipped, cents=5).join(({"cents": 10}, b"post"), ({"cents": 20}, None))
    assert values(outputs) == [{"cents": 15}, {"order": "k1"}]
    assert (cells(outputs.keys), outputs.routes) == ([b"post", b"k1"], [0, 1])


def test_a_failure_names_the_side():
    outputs = Running(shipped, cents=0).join(
        (None, b"post"), ({}, b"post"), ({"cents": 1}, b"\xff"), ({"cents": 1}, b"post")
    )
    assert failures(outputs) == {
        0: "the left side is missing; annotate it with `| None`, or make the join inner",
        1: 'on the left side, the value has no field "cents"',
        2: "on the right side, the value is not UTF-8 text",
    }
    assert outputs.parents == [3]


def test_an_outer_join_may_lack_either_side_and_a_failed_row_gives_nothing():
    @brooklet.join
    def both(left: int | None, right: int | None):
        yield [left, right]
        if left == right:
            raise ValueError("equal")
        yield [right, left]

    function = Running(both)
    outputs = function.join((None, 1), (2, 2), (3, None))
    assert function.declaration.gives_many
    assert outputs.parents == [0, 0, 2, 2]
    assert values(outputs) == [[None, 1], [1, None], [3, None], [None, 3]]
    assert failures(outputs)[1].startswith("ValueError: equal")
