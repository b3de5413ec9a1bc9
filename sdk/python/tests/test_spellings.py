from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import brooklet
from brooklet import Group
from brooklet._guest.columns import cells
from brooklet._records import key_text
from host import Running

NUMBERS = b'{"price":20.50,"id":450000000000000000001,"all":[1E3,1234567890123456.78,0.1]}'


@brooklet.map
def same(value):
    return value


@dataclass
class Price:
    price: float
    exact: Decimal


@brooklet.map
def doubled(it: Price) -> dict[str, object]:
    return {"was": it.price, "is": it.price * 2, "exact": it.exact}


@brooklet.aggregate
@dataclass
class Kept:
    records: list[Any] = field(default_factory=list)

    def add(self, record) -> None:
        self.records.append(record)


def test_numbers_that_pass_through_come_out_as_they_were_written():
    assert cells(Running(same).transform(NUMBERS).values) == [NUMBERS]


def test_a_float_field_is_a_plain_float_and_a_decimal_loses_no_digit():
    reply = Running(doubled).transform(b'{"price":20.50,"exact":1234567890123456.78}')
    assert cells(reply.values) == [b'{"was":20.5,"is":41.0,"exact":"1234567890123456.78"}']


def test_a_spelling_outlasts_the_state():
    function, record = Running(Kept), b'{"price":20.50}'
    stored, failed = function.fold(None, record)
    assert not failed
    assert cells(function.finish(stored).values) == [b'{"records":[' + record + b"]}"]


def test_no_byte_of_a_binary_key_is_lost():
    assert [key_text(key) for key in (b"\xff\0a\\", "é\\".encode())] == [r"\xff\x00a\x5c", "é\\"]
    group = Group(key=key_text(b"\0\xff"), key_bytes=b"\0\xff")
    assert group.fields() == {"key": {"base64": "AP8="}}
    assert Group(key="a").fields() == {"key": "a"}
