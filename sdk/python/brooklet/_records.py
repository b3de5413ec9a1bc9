"""What a function can know, and set, about a record besides its value."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Generic, TypeVar

_Value = TypeVar("_Value", covariant=True)

# The years 1 to 9999.
VALID_TIMES = range(-62_135_596_800_000, 253_402_300_800_000)


def key_text(key: bytes) -> str:
    """A key that is not UTF-8 has the backslash and all but printable ASCII as escapes."""
    try:
        return key.decode()
    except UnicodeDecodeError:
        return "".join(
            chr(byte) if " " <= chr(byte) <= "~" and chr(byte) != "\\" else f"\\x{byte:02x}"
            for byte in key
        )


class Same(Enum):
    """Stands for a key that is not set, since None is a null key."""

    KEY = "the same key"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a record was first read. Under `brooklet run`, the topic is a file."""

    topic: str
    partition: int
    offset: int


@dataclass(frozen=True, slots=True)
class Window:
    """The window that a result summarises, in milliseconds since 1970."""

    start: int
    end: int
    is_final: bool = True
    """False for an update of a window that is still open."""


@dataclass(slots=True, kw_only=True)
class Meta:
    """A record's key, time, headers and origin. Take it as an argument after the value."""

    key: str | None = None
    """The key as text, with escapes if it is not UTF-8. None for a null key."""
    key_bytes: bytes | None = None
    time: int = 0
    """Milliseconds since 1970. A source's `decode` sees -2**63 if there is no timestamp."""
    headers: Sequence[tuple[str, bytes | None]] = ()
    origin: Origin | None = None
    """None for the result of an aggregate, which has many origins."""
    window: Window | None = None
    """The window of the result that this record is, if it is one."""
    input: str = ""
    """Which of the step's inputs the record arrived on, as `from` names it."""

    def __post_init__(self) -> None:
        if self.key_bytes is None and self.key is not None:
            self.key_bytes = self.key.encode()

    def header(self, name: str) -> bytes | None:
        """The value of the last header called `name`."""
        return next((value for found, value in reversed(self.headers) if found == name), None)


@dataclass(slots=True, kw_only=True)
class Group:
    """Whose result an aggregate is making. `finish` may take it."""

    key: str = ""
    """The key as text, with escapes if it is not UTF-8."""
    key_bytes: bytes = b""
    window: Window | None = None

    def __post_init__(self) -> None:
        self.key_bytes = self.key_bytes or self.key.encode()

    def fields(self) -> dict[str, object]:
        """`key`, with `windowStart` and `windowEnd` if there is a window, to put in a result."""
        key: object = self.key
        if self.key.encode() != self.key_bytes:
            key = {"base64": base64.b64encode(self.key_bytes).decode()}
        if self.window is None:
            return {"key": key}
        return {"key": key, "windowStart": self.window.start, "windowEnd": self.window.end}


@dataclass(slots=True)
class Record(Generic[_Value]):
    """A result that sets more than its value. What is not set passes through."""

    value: _Value
    """None is a null value, which deletes a table's row."""
    _: KW_ONLY
    key: str | bytes | Same | None = Same.KEY
    """Needs `changes_keys=True` in the decorator. None is a null key."""
    headers: Mapping[str, str | bytes | None] | None = None
    """Each replaces the headers of its name. None only removes them."""
    time: int | None = None
    """Milliseconds since 1970. Only a source's `decode` may set it."""
    output: str | None = None
    """One of the decorator's `outputs`."""
    partition: int | None = None
    """The partition of each sink's topic that it reaches, whatever its key."""
