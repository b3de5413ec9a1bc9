"""A step's `params`, as a type of the function's own."""

import dataclasses
import json
from typing import Any, get_origin

from brooklet._guest.converters import JSON, first_problem, outer_names, reader
from brooklet._guest.failures import UnfitError


class ParamsType:
    """Reads the `P` of `Params[P]`. With None for `P`, a function takes no parameter."""

    def __init__(self, hint: Any) -> None:
        self._hint = hint
        self._takes_any = (get_origin(hint) or hint) is dict
        self.names: list[str] = []
        if dataclasses.is_dataclass(hint) and isinstance(hint, type):
            self.names = list(outer_names(hint).values())
        elif hint is not None and not self._takes_any:
            raise UnfitError("Params takes a dataclass or a dict, as in Params[Minimum]")
        self._structure = reader(JSON, hint or Any)

    def read(self, text: str) -> Any:
        """An error is worded to follow the function's name."""
        given = json.loads(text)
        unknown = [name for name in given if name not in self.names]
        if unknown and not self._takes_any:
            known = ", ".join(f'"{name}"' for name in self.names) or "none"
            raise UnfitError(f'has no parameter "{unknown[0]}"; it takes {known}')
        try:
            return self._structure(given, self._hint)
        except Exception as error:
            path, problem = first_problem(error)
        if problem is None:
            raise UnfitError(f'needs the parameter "{path}"')
        what = f'the parameter "{path}"' if path else "its parameters"
        raise UnfitError(f"cannot use {what}: {problem}")
