"""The marks by which a module's functions are found and its types are read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypeVar, overload

EXPORT = "__brooklet_export__"
CAMEL_CASE = "__brooklet_camel_case__"
PARAMS = "brooklet.Params"


class _Accumulator(Protocol):
    @property
    def add(self) -> Callable[..., None]: ...


class _KeyState(Protocol):
    @property
    def on_record(self) -> Callable[..., object]: ...


_Kind: TypeAlias = Literal["map", "filter", "join", "aggregate", "process"]
_T = TypeVar("_T")
_Map = TypeVar("_Map", bound=Callable[..., object])
_Filter = TypeVar("_Filter", bound=Callable[..., bool])
_Aggregate = TypeVar("_Aggregate", bound=_Accumulator)
_Process = TypeVar("_Process", bound=_KeyState)

Params: TypeAlias = Annotated[_T, PARAMS]
"""The step's `params`, read into a dataclass once, at deployment: `minimum: Params[Minimum]`.

The fields are the parameters, and any other is refused. `__post_init__` may check them further.
"""


@dataclass(frozen=True)
class Name:
    """A field's name outside Python: `sender: Annotated[str, Name("from")]`."""

    text: str


@dataclass(frozen=True)
class Export:
    """What a decorator was told."""

    kind: _Kind
    name: str
    outputs: tuple[str, ...]
    changes_keys: bool
    state_params: tuple[str, ...]
    merges_in_any_order: bool


def camel_case(cls: type[_T]) -> type[_T]:
    """Reads and writes a dataclass's field `sensor_id` as `sensorId`."""
    setattr(cls, CAMEL_CASE, True)
    return cls


@overload
def map(function: _Map, /) -> _Map: ...
@overload
def map(
    *, name: str | None = None, outputs: Sequence[str] = (), changes_keys: bool = False
) -> Callable[[_Map], _Map]: ...
def map(
    function: object = None,
    /,
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
) -> object:
    """Exports a function that returns one record or None, or that yields any number.

    It takes a value, and then `Params[...]`, `Meta` or both. A `Record` that it gives may go to
    one of `outputs`. It may have a new key only with `changes_keys`, since a later keyed step
    then needs a repartition, which is planned before any record flows.
    """
    return _export(function, "map", name, outputs, changes_keys)


@overload
def filter(function: _Filter, /) -> _Filter: ...
@overload
def filter(*, name: str | None = None) -> Callable[[_Filter], _Filter]: ...
def filter(function: object = None, /, *, name: str | None = None) -> object:
    """Exports a function that says whether a record passes. It takes what a map takes."""
    return _export(function, "filter", name, (), False)


@overload
def join(function: _Map, /) -> _Map: ...
@overload
def join(
    *, name: str | None = None, outputs: Sequence[str] = (), changes_keys: bool = False
) -> Callable[[_Map], _Map]: ...
def join(
    function: object = None,
    /,
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
) -> object:
    """Exports a function that takes a left and a right value, and is otherwise like a map.

    A side that a left or outer join may lack is annotated `T | None`.
    """
    return _export(function, "join", name, outputs, changes_keys)


@overload
def aggregate(cls: type[_Aggregate], /) -> type[_Aggregate]: ...
@overload
def aggregate(
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
    state_params: Sequence[str] = (),
    merges_in_any_order: bool = False,
) -> Callable[[type[_Aggregate]], type[_Aggregate]]: ...
def aggregate(
    cls: object = None,
    /,
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
    state_params: Sequence[str] = (),
    merges_in_any_order: bool = False,
) -> object:
    """Exports a dataclass as the accumulator of one key, under its name in snake case.

    Every field needs a default. Of its methods, only the first is required:

    - `add(self, value)` takes what a map takes. An exception undoes whatever it changed.
      It raises `Skip` for a record that has nothing to add.
    - `finish(self)` gives results as a map does, and may take `Group`, `Params[...]` or both.
      Without it, the result is the accumulator.
    - `merge(self, later)` takes in the accumulator of later records, as if they had been added.
    - `retract(self, value)` undoes an earlier `add`, when a table's row changes.

    `state_params` names the parameters that decide what an accumulator means, such as the field
    that it sums. A deployment that changes one is refused while the step holds state.

    `merges_in_any_order` says that no order of adding and merging changes the result, as with a
    sum. Records may then be folded before a repartition, so that fewer cross it.
    """
    return _export(cls, "aggregate", name, outputs, changes_keys, state_params, merges_in_any_order)


@overload
def process(cls: type[_Process], /) -> type[_Process]: ...
@overload
def process(
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
    state_params: Sequence[str] = (),
) -> Callable[[type[_Process]], type[_Process]]: ...
def process(
    cls: object = None,
    /,
    *,
    name: str | None = None,
    outputs: Sequence[str] = (),
    changes_keys: bool = False,
    state_params: Sequence[str] = (),
) -> object:
    """Exports a dataclass as the state of one key, under its name in snake case.

    Every field needs a default, and a state that equals its defaults is deleted. Of its methods,
    only the first is required:

    - `on_record(self, value)` handles one record of the key.
    - `on_timer(self, timer)` handles a `Timer` that the key set.

    Each gives results as a map does, and may take `Context`, `Params[...]` or both. An exception
    undoes all that it did: state, results and timers. The options are those of `aggregate`.
    """
    return _export(cls, "process", name, outputs, changes_keys, state_params)


def _export(
    target: object,
    kind: _Kind,
    name: str | None,
    outputs: Sequence[str],
    changes_keys: bool,
    state_params: Sequence[str] = (),
    merges_in_any_order: bool = False,
) -> object:
    for option, names in (("outputs", outputs), ("state_params", state_params)):
        if isinstance(names, str):
            raise TypeError(f"{option} takes a list of names; write {option}=[{names!r}]")

    marks_class = kind in ("aggregate", "process")

    def mark(target: Any) -> object:
        if not callable(target) or isinstance(target, type) != marks_class:
            wanted = "class" if marks_class else "function"
            raise TypeError(f"brooklet.{kind} marks a {wanted}, and takes its options by name")
        own_name = _snake_case(target.__name__) if marks_class else target.__name__
        export = Export(
            kind,
            name or own_name,
            tuple(outputs),
            changes_keys,
            tuple(state_params),
            merges_in_any_order,
        )
        setattr(target, EXPORT, export)
        return target

    return mark if target is None else mark(target)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
