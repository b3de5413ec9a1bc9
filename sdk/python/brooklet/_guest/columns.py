"""The packed lists of the guest interface: columns, runs and headers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from wit_world.exports import functions as wit

Cell = bytes | None

_NULL_BIT = 1 << 31
_NULL_LENGTH = 0xFFFF_FFFF


def cells(column: wit.Column) -> list[Cell]:
    data, start = column.data, 0
    found: list[Cell] = []
    for end in column.ends:
        if end >= _NULL_BIT:
            found.append(None)
            start = end - _NULL_BIT
        else:
            found.append(data[start:end])
            start = end
    return found


def column(cells: Sequence[Cell]) -> wit.Column:
    ends, end = [], 0
    for cell in cells:
        if cell is None:
            ends.append(end + _NULL_BIT)
        else:
            end += len(cell)
            ends.append(end)
    return wit.Column(b"".join(filter(None, cells)), ends)


def runs(ends: list[int]) -> Iterator[tuple[int, int]]:
    """The start and end of each run."""
    return pairwise([0, *ends])


def unpack_headers(cell: Cell) -> list[tuple[bytes, Cell]]:
    parts: list[Cell] = []
    at = 0
    while cell and at < len(cell):
        length = int.from_bytes(cell[at : at + 4], "little")
        at += 4
        if length == _NULL_LENGTH:
            parts.append(None)
        else:
            parts.append(cell[at : at + length])
            at += length
    return [(name or b"", value) for name, value in zip(parts[::2], parts[1::2], strict=True)]


def pack_headers(headers: Iterable[tuple[bytes, Cell]]) -> bytes:
    return b"".join(
        (_NULL_LENGTH if part is None else len(part)).to_bytes(4, "little") + (part or b"")
        for header in headers
        for part in header
    )
