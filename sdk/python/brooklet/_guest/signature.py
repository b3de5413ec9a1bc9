"""Works out from a function's annotations what to call it with."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from brooklet._decorators import PARAMS
from brooklet._guest.failures import UnfitError
from brooklet._guest.metadata import Metadata
from brooklet._process import Context
from brooklet._records import Group, Meta


class Signature:
    """A function whose first arguments are `leading`, and whose others ask for extras."""

    def __init__(
        self, function: Callable[..., Any], leading: list[str], context: type[Meta | Group] | None
    ) -> None:
        name = function.__name__
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise UnfitError(f"{name} is async, and has nothing to wait for; use a plain def")
        try:
            hints = get_type_hints(function, include_extras=True)
        except NameError as error:
            raise UnfitError(f"the annotations of {name} cannot be read: {error}") from None
        arguments = list(inspect.signature(function).parameters.values())
        first = [a for a in arguments[: len(leading)] if a.kind <= a.POSITIONAL_OR_KEYWORD]
        first_hints = [hints.get(argument.name, Any) for argument in first]
        if len(first) < len(leading) or any(_is_extra(hint) for hint in first_hints):
            raise UnfitError(f"{name} must first take {' and '.join(leading)}")

        self.function = function
        self.yields = inspect.isgeneratorfunction(inspect.unwrap(function))
        self.leading: list[Any] = [_bare(hint) for hint in first_hints]
        """The types of the leading arguments."""
        self.value = self.leading[-1]
        """The type of the last leading argument."""
        self.params: Any = None
        self._params_name: str | None = None
        self._context_name: str | None = None
        self._context = context
        for argument in arguments[len(leading) :]:
            self._add_extra(argument, hints.get(argument.name))

    def _add_extra(self, argument: inspect.Parameter, hint: Any) -> None:
        has_name = argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
        if has_name and _is_params(hint) and self._params_name is None:
            self._params_name, self.params = argument.name, _bare(hint)
        elif has_name and hint and hint is self._context and self._context_name is None:
            self._context_name = argument.name
        elif argument.default is argument.empty or _is_extra(hint):
            choices = f" and one {self._context.__name__}" if self._context else ""
            raise UnfitError(
                f'nothing can be passed as "{argument.name}"; '
                f"{self.function.__name__} may also take one Params[...]{choices}"
            )

    @property
    def reads_metadata(self) -> bool:
        return self._context_name is not None

    def extras(self, params: object, metadata: Metadata) -> Callable[[int], dict[str, object]]:
        """Gives a row's arguments after the leading ones."""
        fixed = {self._params_name: params} if self._params_name else {}
        name = self._context_name
        if name is None:
            return lambda _: fixed
        context = metadata.meta if self._context is Meta else metadata.group
        return lambda row: {**fixed, name: context(row)}

    def arguments(self, params: object, context: Context | None) -> dict[str, object]:
        """The same for one row, whose context the caller keeps to see what was done to it."""
        named = ((self._params_name, params), (self._context_name, context))
        return {name: value for name, value in named if name}


def method(
    cls: type, name: str, leading: list[str], context: type[Meta | Group] | None
) -> Signature | None:
    """None if the class has no such method. `leading` follows self."""
    function = getattr(cls, name, None)
    return Signature(function, ["self", *leading], context) if callable(function) else None


def shared_params(methods: Iterable[Signature | None]) -> Any:
    """The `P` of the `Params[P]` that any of a class's methods take."""
    hints = {method.params for method in methods if method and method.params}
    if len(hints) > 1:
        raise UnfitError("its methods must all take the same Params")
    return hints.pop() if hints else None


def _is_params(hint: Any) -> bool:
    return PARAMS in getattr(hint, "__metadata__", ())


def _is_extra(hint: Any) -> bool:
    return hint is Meta or hint is Group or hint is Context or _is_params(hint)


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint
