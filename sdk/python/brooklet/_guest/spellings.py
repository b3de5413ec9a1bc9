"""Keeps the numbers that pass through a function as they were written.

`20.50` and `1234567890123456.78` are read as floats that remember their text. Arithmetic on one
gives a plain float.
"""

from collections.abc import Callable
from typing import Any, ClassVar


class Written(float):
    __slots__ = ("text",)

    text: str
    alive: ClassVar[int] = 0
    """While there is none, a result need not be searched for them."""

    def __new__(cls, text: str) -> "Written":
        number = super().__new__(cls, text)
        number.text = text
        Written.alive += 1
        return number

    def __del__(self) -> None:
        Written.alive -= 1

    def __deepcopy__(self, _: object) -> "Written":
        return self

    # cattrs chooses its hooks by this, and must treat it as any float.
    @property  # type: ignore[misc]
    def __class__(self) -> type[float]:  # type: ignore[override]
        return float


def read_float(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else Written(text)


def replace_written(data: Any, replace: Callable[[str], Any]) -> Any:
    """A copy of plain data, with what `replace` makes of each such number's text."""
    if type(data) is Written:
        return replace(data.text)
    if isinstance(data, dict):
        return {name: replace_written(value, replace) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [replace_written(value, replace) for value in data]
    return data
