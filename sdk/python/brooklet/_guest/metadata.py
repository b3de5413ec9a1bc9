"""Reads one row out of a call's metadata."""

from functools import cached_property
from typing import TypeVar

from wit_world.exports import functions as wit

from brooklet._guest.columns import Cell, cells, unpack_headers
from brooklet._records import Group, Meta, Origin, Window, key_text

_NO_ORIGIN = 0xFFFF_FFFF
_NO_WINDOW = 0
_WINDOW_FINAL = 2
_Meta = TypeVar("_Meta", bound=Meta)


class Metadata:
    """Each list is unpacked only once something asks for it."""

    def __init__(self, lists: wit.Metadata | None, inputs: list[str]) -> None:
        self._lists = lists
        self._inputs = inputs

    @cached_property
    def lists(self) -> wit.Metadata:
        assert self._lists is not None, "the host sends metadata to a function that declares it"
        return self._lists

    @cached_property
    def keys(self) -> list[Cell]:
        return cells(self.lists.keys)

    @cached_property
    def headers(self) -> list[Cell]:
        return cells(self.lists.headers)

    @cached_property
    def _topics(self) -> list[str]:
        return [_text(name or b"") for name in cells(self.lists.topic_names)]

    def meta(self, row: int) -> Meta:
        return self.meta_as(Meta, row)

    def meta_as(self, cls: type[_Meta], row: int) -> _Meta:
        key, headers, side = self.keys[row], self.headers[row], self.lists.sides[row]
        return cls(
            key=None if key is None else key_text(key),
            key_bytes=key,
            time=self.lists.times[row],
            headers=[(_text(n), value) for n, value in unpack_headers(headers)] if headers else (),
            origin=self._origin(row),
            window=self._window(row),
            input=self._inputs[side] if side < len(self._inputs) else "",
        )

    def group(self, row: int) -> Group:
        key = self.keys[row] or b""
        return Group(key=key_text(key), key_bytes=key, window=self._window(row))

    def _origin(self, row: int) -> Origin | None:
        lists = self.lists
        if row >= len(lists.origin_topics) or lists.origin_topics[row] == _NO_ORIGIN:
            return None
        topic = self._topics[lists.origin_topics[row]]
        return Origin(topic, lists.origin_partitions[row], lists.origin_offsets[row])

    def _window(self, row: int) -> Window | None:
        lists = self.lists
        if row >= len(lists.window_states) or lists.window_states[row] == _NO_WINDOW:
            return None
        is_final = lists.window_states[row] == _WINDOW_FINAL
        return Window(lists.window_starts[row], lists.window_ends[row], is_final)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
