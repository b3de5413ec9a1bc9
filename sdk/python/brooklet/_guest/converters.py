"""Between plain data and the types that a user's annotations name, by way of cattrs.

On its own cattrs coerces: null would become the text "None", and "abc" a list of letters. Here a
value must already be of the right kind, as in the Rust SDK.
"""

import base64
import dataclasses
import re
from collections import Counter, abc, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, get_origin, get_type_hints
from uuid import UUID

from cattrs import Converter
from cattrs.errors import (
    ClassValidationError,
    IterableValidationError,
    StructureHandlerNotFoundError,
)
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from cattrs.strategies import configure_union_passthrough

from brooklet._decorators import CAMEL_CASE, Name
from brooklet._guest.failures import UnfitError, text_of
from brooklet._guest.spellings import Written

Hook = Callable[[Any, Any], Any]

_KINDS = {
    NoneType: "null",
    bool: "a boolean",
    int: "a whole number",
    float: "a number",
    Written: "a number",
    str: "text",
    bytes: "bytes",
    list: "a list",
    dict: "an object",
}
_SETS = {set, frozenset, abc.Set, abc.MutableSet}
_LISTS = {list, tuple, deque, abc.Sequence, abc.MutableSequence, *_SETS}
_MAPS = {dict, Counter, defaultdict, abc.Mapping, abc.MutableMapping}
_UNIT_MILLIS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION_PART = r"([0-9]+)\s*(ms|s|m|h|d)\s*"


def outer_names(cls: type) -> dict[str, str]:
    """What each field of a dataclass is called in JSON and in stored state."""
    hints = get_type_hints(cls, include_extras=True)
    names = {}
    for field in dataclasses.fields(cls):
        name = field.name
        if getattr(cls, CAMEL_CASE, False):
            name = re.sub(r"(?<=[^_])_+([^_])", lambda found: found[1].upper(), name)
        marks = getattr(hints[field.name], "__metadata__", ())
        names[field.name] = next((mark.text for mark in marks if isinstance(mark, Name)), name)
    return names


def reader(converter: Converter, hint: Any) -> Hook:
    """Made while the module is built, so that a type that cannot be read fails the build."""
    try:
        return converter.get_structure_hook(hint)
    except StructureHandlerNotFoundError as error:
        name = getattr(error.type_, "__name__", error.type_)
        raise UnfitError(f"the type {name} cannot be read from data; use a dataclass") from None


def first_problem(error: BaseException) -> tuple[str, str | None]:
    """The path of the first field that did not fit, and why; None for why if it is missing."""
    path = ""
    while isinstance(error, ClassValidationError | IterableValidationError):
        if isinstance(error, IterableValidationError):
            elements, others = error.group_exceptions()
            path += f"[{elements[0][1].index!r}]" if elements else ""
            error = elements[0][0] if elements else others[0]
            continue
        fields, others = error.group_exceptions()
        if not fields:
            error = others[0]
            continue
        names = outer_names(error.cl) if dataclasses.is_dataclass(error.cl) else {}
        error, note = fields[0]
        name = names.get(note.name, note.name)
        path += f".{name}"
        if isinstance(error, KeyError) and error.args == (name,):
            return path.removeprefix("."), None
    return path.removeprefix("."), text_of(error) or type(error).__name__


def _mismatch(wanted: type, value: object) -> TypeError:
    found = _KINDS.get(type(value), type(value).__name__)
    return TypeError(f"expected {_KINDS[wanted]}, found {found}")


def _scalar(kind: type, *also: type) -> Hook:
    def read(value: Any, cls: Any) -> Any:
        if type(value) is cls:
            return value
        if isinstance(value, (kind, *also)) and (kind is bool or type(value) is not bool):
            return cls(value)
        raise _mismatch(kind, value)

    return read


def _only_from(kind: type, read: Hook, *also: type) -> Hook:
    kinds = (kind, *also)

    def checked(value: Any, hint: Any) -> Any:
        if not isinstance(value, kinds):
            raise _mismatch(kind, value)
        return read(value, hint)

    return checked


def _read_duration(text: str, _: Any) -> timedelta:
    if not re.fullmatch(f"-?(?:{_DURATION_PART})+", text):
        raise ValueError('it is not a duration, such as "30s" or "1h30m"')
    parts = re.findall(_DURATION_PART, text)
    duration = timedelta(milliseconds=sum(int(n) * _UNIT_MILLIS[unit] for n, unit in parts))
    return -duration if text.startswith("-") else duration


def _write_duration(duration: timedelta) -> str:
    millis, rest = divmod(duration, timedelta(milliseconds=1))
    if rest:
        raise ValueError("a duration must be whole milliseconds")
    return f"{millis}ms"


def _read_decimal(value: object, _: Any) -> Decimal:
    try:
        return Decimal(value.text if type(value) is Written else str(value))
    except ArithmeticError:
        raise ValueError("it is not a decimal number") from None


def _is_dataclass(hint: Any) -> bool:
    return isinstance(hint, type) and dataclasses.is_dataclass(hint)


def _field_overrides(cls: type, converter: Converter) -> dict[str, Any]:
    names, hints = outer_names(cls), get_type_hints(cls)
    overrides = {}
    for field in dataclasses.fields(cls):
        hint, read = hints[field.name], None
        # cattrs goes by this, and would leave the name in list["Tree"] unresolved.
        field.type = hint
        if (get_origin(hint) or hint) is deque and callable(field.default_factory):
            read = _bounded(converter.get_structure_hook(hint), field.default_factory().maxlen)
        overrides[field.name] = override(rename=names[field.name], struct_hook=read, omit=False)
    return overrides


def _bounded(read: Hook, maxlen: int | None) -> Hook:
    """A deque is stored as a list, so its `maxlen` must come from the field's default."""
    return lambda value, hint: deque(read(value, hint), maxlen)


def _converter(*, bytes_as_base64: bool) -> Converter:
    converter = Converter(unstruct_collection_overrides=dict.fromkeys([*_SETS, deque], list))
    configure_union_passthrough(bool | int | float | str | None, converter)
    for kind in (bool, int, str, bytes):
        converter.register_structure_hook(kind, _scalar(kind))
    converter.register_structure_hook(float, _scalar(float, int))

    def as_text(cls: type, read: Hook, write: Callable[[Any], str], *also: type) -> None:
        converter.register_structure_hook(cls, _only_from(str, read, *also))
        converter.register_unstructure_hook(cls, write)

    for moment in (date, datetime, time):
        as_text(moment, lambda text, cls: cls.fromisoformat(text), moment.isoformat)
    as_text(timedelta, _read_duration, _write_duration)
    as_text(Decimal, _read_decimal, str, int, float)
    as_text(UUID, lambda text, _: UUID(text), str)
    if bytes_as_base64:
        as_text(
            bytes,
            lambda text, _: base64.b64decode(text, validate=True),
            lambda raw: base64.b64encode(raw).decode(),
        )

    def read_dataclass(cls: type) -> Hook:
        read: Hook = make_dict_structure_fn(cls, converter, **_field_overrides(cls, converter))
        return _only_from(dict, read)

    def write_dataclass(cls: type) -> Callable[[Any], Any]:
        return make_dict_unstructure_fn(cls, converter, **_field_overrides(cls, converter))

    converter.register_structure_hook_factory(_is_dataclass, read_dataclass)
    converter.register_unstructure_hook_factory(_is_dataclass, write_dataclass)

    # cattrs has no public way to wrap a hook of its own, but to step aside while it makes one.
    making: list[Any] = []

    def check_containers(containers: set[Any], kind: type, *also: type) -> None:
        def applies(hint: Any) -> bool:
            return (get_origin(hint) or hint) in containers and hint not in making

        def read(hint: Any) -> Hook:
            making.append(hint)
            try:
                unchecked = converter.get_structure_hook(hint, cache_result=False)
            finally:
                making.pop()
            return _only_from(kind, unchecked, *also)

        converter.register_structure_hook_factory(applies, read)

    check_containers(_LISTS, list, tuple)
    check_containers(_MAPS, dict)
    return converter


JSON = _converter(bytes_as_base64=True)
STATE = _converter(bytes_as_base64=False)
