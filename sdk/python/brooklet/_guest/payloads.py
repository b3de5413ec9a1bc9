"""Between payloads and users' values: raw for `str` and `bytes`, otherwise JSON."""

import json
import operator
from collections.abc import Callable, Iterator
from types import NoneType, UnionType
from typing import Any, NoReturn, Union, get_args, get_origin

from brooklet._guest.converters import JSON, first_problem, reader
from brooklet._guest.failures import UnfitError, text_of
from brooklet._guest.spellings import Written, read_float
from brooklet._records import Record


class UnreadableError(UnfitError):
    """The function was not called, so there is nothing to undo."""


class Payload:
    """How a value that a function takes is read."""

    def __init__(self, hint: Any) -> None:
        choices = set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint}
        self.takes_null = NoneType in choices
        self.read: Callable[[bytes], Any]
        if choices - {NoneType} == {bytes}:
            self.read = bytes
        elif choices - {NoneType} == {str}:
            self.read = _text
        else:
            self.read = _json_reader(Any if hint is object else hint)


def write(value: object) -> bytes | None:
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if value is None:
        return None
    try:
        if isinstance(value, str):
            return value.encode()
        return (_encode_as_written(value) if Written.alive else _encode(value)).encode()
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UnfitError(f"the result cannot be written: {text_of(error)}") from None


def _encode_as_written(value: object) -> str:
    """The standard encoder has no way to be given a number's text."""
    if type(value) is Written:
        return value.text
    if isinstance(value, dict):
        # It knows which keys JSON can take, and how to spell them.
        names = (_encode({name: 0})[1:-2] for name in value)
        return (
            "{" + ",".join(map(operator.add, names, map(_encode_as_written, value.values()))) + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_encode_as_written, value)) + "]"
    if value is None or isinstance(value, str | int | float):
        return _encode(value)
    return _encode_as_written(_plain(value))


def _text(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeDecodeError:
        raise UnreadableError("the value is not UTF-8 text") from None


def _json_reader(hint: Any) -> Callable[[bytes], Any]:
    structure = reader(JSON, hint)

    def read(cell: bytes) -> Any:
        try:
            # `decode` would skip spaces too, but for a short value that doubles the cost.
            text = cell.decode().strip(" \t\r\n\ufeff")
            data, end = _decode(text)
            if end != len(text):
                raise json.JSONDecodeError("Extra data", text, end)
        except UnicodeDecodeError:
            raise UnreadableError("the value is not UTF-8 text") from None
        except (ValueError, RecursionError) as error:
            raise UnreadableError(f"the value is not valid JSON: {text_of(error)}") from None
        try:
            return structure(data, hint)
        except Exception as error:
            raise UnreadableError(_explain(*first_problem(error))) from None

    return read


def _explain(path: str, problem: str | None) -> str:
    if problem is None:
        return f'the value has no field "{path}"'
    if path:
        return f'the value\'s field "{path}" does not fit: {problem}'
    return f"the value does not fit the function: {problem}"


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number that JSON has")


def _plain(value: object) -> object:
    if isinstance(value, Record | Iterator):
        raise TypeError("it holds several records; to give them all, `yield from` them")
    plain = JSON.unstructure(value)
    if plain is value:
        raise TypeError(f"JSON has no form for the type {type(value).__name__}")
    return plain


_decode = json.JSONDecoder(parse_float=read_float, parse_constant=_refuse_constant).raw_decode
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
).encode
