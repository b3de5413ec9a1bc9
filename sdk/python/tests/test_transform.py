import enum
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal, TypedDict
from uuid import UUID

import pytest
from componentize_py_types import Err
from wit_world.exports import functions as wit

import brooklet
from brooklet import Meta, Name, Origin, Params, Record, Window
from brooklet._guest.columns import cells, column
from host import Running, failures, values

# a=1, then b=null, then a=2.
HEADERS = b"\1\0\0\0a\1\0\0\0001" b"\1\0\0\0b\xff\xff\xff\xff" b"\1\0\0\0a\1\0\0\0002"  # fmt: skip


class Tariff(enum.Enum):
    DAY = "day"


@dataclass
class Stop:
    minutes: float = 0.0


@brooklet.camel_case
@dataclass
class Ride:
    cab_id: str
    meters: int
    start: Annotated[datetime | None, Name("from")] = None
    stops: list[Stop] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)
    tariff: Tariff = Tariff.DAY
    fare: Decimal = Decimal(0)
    code: int | str = 0
    door: Literal["left", "right"] = "left"
    receipt: bytes = b""


@dataclass
class Minimum:
    meters: int
    patience: timedelta = timedelta()

    def __post_init__(self):
        if self.meters < 0:
            raise ValueError("meters is negative")


@brooklet.filter
def is_long(ride: Ride, minimum: Params[Minimum]) -> bool:
    return ride.meters >= minimum.meters


@brooklet.map
def same(ride: Ride) -> Ride:
    return ride


def test_columns_are_laid_out_as_the_interface_says():
    packed = wit.Column(b"abc", [2, 2 + 2**31, 2, 3])
    assert column([b"ab", None, b"", b"c"]) == packed
    assert cells(packed) == [b"ab", None, b"", b"c"]


def test_a_filter_gives_only_rows_and_lets_deletes_pass():
    long, short = ({"cabId": "a", "meters": meters} for meters in (10, 9))
    reply = Running(is_long, meters=10).transform(long, short, None, b"{", long)
    assert (reply.parents, reply.values, list(failures(reply))) == ([0, 2, 4], None, [3])


def test_typed_fields_are_read_and_written_back():
    ride = {
        "cabId": "é",
        "meters": 2**70,
        "from": datetime(2024, 5, 1, tzinfo=UTC).isoformat(),
        "stops": [{"minutes": 2}],
        "tags": ["x"],
        "tariff": "day",
        "fare": "1.10",
        "code": "7",
        "door": "right",
        "receipt": "/wA=",
    }
    reply = Running(same).transform(ride | {"unknown": 1}, b' {"cabId":"a","meters":1}\n')
    assert values(reply)[0] == ride
    assert values(reply)[1]["from"] is None


class Place(TypedDict):
    id: UUID
    point: tuple[float, float]


@dataclass
class Tree:
    place: Place
    branches: list["Tree"]
    by_name: dict[str, Stop]


def test_types_nest_and_may_hold_themselves():
    @brooklet.map
    def echo(tree: Tree) -> Tree:
        assert tree.branches[0].place == {"id": UUID(int=1), "point": (1.0, 2.5)}
        return tree

    place = {"id": str(UUID(int=1)), "point": [1, 2.5]}
    leaf = {"place": place, "branches": [], "by_name": {"a": {"minutes": 1}}}
    tree = leaf | {"branches": [leaf]}
    bad = [
        {"place": {"id": place["id"]}},
        {"by_name": [1]},
        {"branches": [leaf | {"branches": ""}]},
    ]
    reply = Running(echo).transform(tree, *(tree | change for change in bad))
    assert values(reply) == [tree]
    assert failures(reply) == {
        1: 'the value has no field "place.point"',
        2: 'the value\'s field "by_name" does not fit: expected an object, found a list',
        3: 'the value\'s field "branches[0].branches" does not fit: expected a list, found text',
    }


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\xff", "the value is not UTF-8 text"),
        (b"", "not valid JSON"),
        (b"{} {}", "not valid JSON: Extra data"),
        (b'{"cabId": "a", "meters": NaN}', "not valid JSON: NaN"),
        pytest.param(b"[" * 200_000, "not valid JSON", id="deep"),
        (b"null", "does not fit the function: expected an object, found null"),
        (b'{"meters": 1}', 'the value has no field "cabId"'),
        ({"cabId": None}, 'field "cabId" does not fit: expected text, found null'),
        ({"meters": "1"}, "expected a whole number, found text"),
        ({"meters": 1.5}, "expected a whole number, found a number"),
        ({"meters": True}, "expected a whole number, found a boolean"),
        ({"tags": "abc"}, 'field "tags" does not fit: expected a list, found text'),
        ({"stops": [[]]}, 'field "stops[0]" does not fit: expected an object'),
        ({"stops": [{}, {"minutes": "1"}]}, 'field "stops[1].minutes" does not fit'),
        ({"from": "noon"}, 'field "from" does not fit'),
        ({"tariff": "night"}, 'field "tariff" does not fit'),
        ({"fare": "much"}, "not a decimal number"),
        ({"code": []}, 'field "code" does not fit'),
        ({"door": "back"}, 'field "door" does not fit'),
    ],
)
def test_a_value_that_does_not_fit_fails_alone_and_says_where(value, reason):
    good = {"cabId": "a", "meters": 1}
    reply = Running(same).transform(good, value if type(value) is bytes else good | value, good)
    assert reply.parents == [0, 2]
    assert reason in failures(reply)[1]


def test_text_and_bytes_are_raw_and_only_an_optional_sees_nulls():
    @brooklet.map
    def upper(line: str):
        return line.upper() or None

    @brooklet.map
    def measure(raw: bytes | None):
        return b"deleted" if raw is None else [len(raw)]

    reply = Running(upper).transform(b"a b", b"", None, b"\xff")
    assert (reply.parents, cells(reply.values)) == ([0, 2], [b"A B", None])
    assert failures(reply) == {3: "the value is not UTF-8 text"}
    assert cells(Running(measure).transform(b"\xff", None).values) == [b"[1]", b"deleted"]


def test_a_record_sets_what_it_names_and_a_failed_row_gives_nothing():
    @brooklet.map(outputs=["odd", "even"], changes_keys=True)
    def split(count: int):
        yield "plain"
        yield Record(count, key=str(count), headers={"a": None, "c": "3"}, time=7, output="even")
        yield Record(None, key=None if count else 0)

    function = Running(split)
    assert (function.declaration.gives_many, function.declaration.changes_keys) == (True, True)
    reply = function.transform(0, None, 2, headers=column([b"", b"", HEADERS]))
    assert failures(reply) == {0: "a key must be str or bytes, not int"}
    assert reply.parents == [1, 2, 2, 2]
    assert cells(reply.values) == [None, b"plain", b"2", None]
    assert cells(reply.keys) == [b"k1", b"k2", b"2", None]
    changed = b"\1\0\0\0b\xff\xff\xff\xff\1\0\0\0c\1\0\0\0003"
    assert cells(reply.headers) == [b"", HEADERS, changed, HEADERS]
    assert (reply.times, reply.routes) == ([1001, 1002, 7, 1002], [0, 0, 2, 0])


def test_a_partition_travels_as_a_header():
    @brooklet.map
    def place(number: int):
        return Record(number, partition=number)

    reply = Running(place).transform(0, headers=column([b""]))
    assert cells(reply.headers) == [b"\x17\0\0\0brooklet-sink-partition\1\0\0\0000"]


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (Record(1, key="k"), "changes_keys=True"),
        (Record(1, partition=-1), "counted from 0"),
        (Record(1, output="big"), 'no output "big"'),
        (Record(1, time=1.5), "int of milliseconds"),
        (Record(1, time=2**63), "years 1 to 9999"),
        ([Record(1)], "`yield from` them"),
        (iter([1]), "`yield from` them"),
        ({"a": float("nan")}, "cannot be written"),
        ({"a": object()}, "no form for the type object"),
        ("\ud800", "cannot be written"),
    ],
    ids=ascii,
)
def test_a_result_that_the_host_would_refuse_fails_its_row(result, reason):
    reply = Running(brooklet.map(name="f")(lambda _: result)).transform(1)
    assert (reply.parents, reply.keys, reply.times, reply.routes) == ([], None, None, None)
    assert reason in failures(reply)[0]


def test_meta_holds_all_that_the_host_sent():
    seen = []

    @brooklet.filter
    def look(_, *, meta: Meta):
        seen.append(meta)

    Running(look).transform(
        *[1, 2, 3],
        keys=column([b"\xff", None, b""]),
        headers=column([HEADERS, None, b""]),
        sides=[1, 0, 0],
        topic_names=column([b"other", b"rides"]),
        origin_topics=[1, 0xFFFF_FFFF],
        origin_partitions=[3, 0],
        origin_offsets=[9, 0],
        window_states=b"\1\0",
        window_starts=[0, 0],
        window_ends=[5, 0],
    )
    assert seen[0] == Meta(
        key=r"\xff",
        key_bytes=b"\xff",
        time=1000,
        headers=[("a", b"1"), ("b", None), ("a", b"2")],
        origin=Origin("rides", 3, 9),
        window=Window(0, 5, is_final=False),
        input="right",
    )
    assert [seen[0].header(name) for name in "abc"] == [b"2", None, None]
    assert seen[1:] == [Meta(time=1001, input="left"), Meta(key="", time=1002, input="left")]


@pytest.mark.parametrize(
    ("function", "params", "refusal"),
    [
        (is_long, {}, 'needs the parameter "meters"'),
        (is_long, {"metres": 1}, 'has no parameter "metres"; it takes "meters", "patience"'),
        (is_long, {"meters": "1"}, 'cannot use the parameter "meters": expected a whole number'),
        (is_long, {"meters": -1}, "cannot use its parameters: meters is negative"),
        (is_long, {"meters": 1, "patience": "5"}, 'cannot use the parameter "patience": it is not'),
        (same, {"a": 1}, 'has no parameter "a"; it takes none'),
    ],
)
def test_refusals_of_parameters_follow_the_functions_name(function, params, refusal):
    with pytest.raises(Err) as refused:
        Running(function, **params)
    assert refused.value.value.startswith(refusal)


def test_parameters_reach_the_function():
    @brooklet.map
    def wait(_, minimum: Params[Minimum]):
        return minimum.patience.total_seconds()

    @brooklet.map
    def echo(_, given: Params[dict]):
        return given

    assert values(Running(wait, meters=1, patience="1m 1s500ms").transform(0)) == [61.5]
    assert values(Running(echo, anything=[1]).transform(0)) == [{"anything": [1]}]


def test_a_failure_has_the_users_frames_and_causes_and_is_bounded():
    def look_up(name):
        return {}[name]

    @brooklet.map
    def risky(name):
        if name == "exit":
            sys.exit(3)
        if name == "recurse":
            return risky(name)
        try:
            return look_up(name)
        except KeyError as error:
            raise ValueError(name) from error

    failed = failures(Running(risky).transform("x", "exit", "recurse", "\ud800" + "y" * 9999))
    headline, *frames = failed[0].split("\n  at ")
    assert headline == "ValueError: x, caused by KeyError: 'x'"
    sources = [frame.split("): ")[1] for frame in frames]
    assert sources == [
        "return {}[name]",
        "return look_up(name)",
        "raise ValueError(name) from error",
    ]
    assert f"look_up ({__file__}:{look_up.__code__.co_firstlineno + 1})" in frames[0]
    assert failed[1].startswith("SystemExit: 3")
    assert failed[2].startswith("RecursionError")
    assert failed[2].count("\n  at ") == 16
    assert len(failed[3].encode()) < 2048
