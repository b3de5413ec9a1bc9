"""Imports a project and finds its functions.

A running module has no files, so whatever it will need from one is read here.
"""

import importlib
import linecache
from pathlib import Path
from types import ModuleType

from brooklet._decorators import EXPORT, Export
from brooklet._guest import failures, stand_ins
from brooklet._guest.events import Process
from brooklet._guest.failures import CAUGHT, UnfitError
from brooklet._guest.fold import Aggregate
from brooklet._guest.module import Function
from brooklet._guest.transform import Filter, Join, Map

# The standard library imports these only when they are first used.
_IMPORTED_LATE = [
    "_strptime",
    "encodings.ascii",
    "encodings.cp1252",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "heapq",
    "unicodedata",
    "warnings",
]
_KINDS: dict[str, type[Function]] = {
    "map": Map,
    "filter": Filter,
    "join": Join,
    "aggregate": Aggregate,
    "process": Process,
}


def load_or_exit(root: Path) -> list[Function]:
    """The functions of every file under `root/src`, which must be on the import path."""
    failures.show_paths_from(root)
    try:
        for name in _IMPORTED_LATE:
            importlib.import_module(name)
        files = sorted((root / "src").rglob("*.py"))
        with stand_ins.offered():
            modules = [_import(file, root) for file in files if file.stem != "__main__"]
        return prepare(modules)
    except CAUGHT as error:
        raise SystemExit(failures.describe_at_build(error)) from None


def prepare(modules: list[ModuleType]) -> list[Function]:
    """Checks each function that the modules define or import."""
    found: dict[str, tuple[object, Export]] = {}
    for value in (value for module in modules for value in vars(module).values()):
        # Not getattr: a subclass of an aggregate is not exported with it.
        export = getattr(value, "__dict__", {}).get(EXPORT) if callable(value) else None
        if export and found.setdefault(export.name, (value, export))[0] is not value:
            raise UnfitError(f'two functions are called "{export.name}"; give one a name="..."')
    if not found:
        raise UnfitError(
            "src holds no function; mark one with "
            "@brooklet.map, @brooklet.filter, @brooklet.join, @brooklet.aggregate "
            "or @brooklet.process"
        )
    functions = []
    for target, export in found.values():
        try:
            functions.append(_KINDS[export.kind](target, export))
        except UnfitError as error:
            raise UnfitError(f'{export.kind} "{export.name}": {error}') from None
    return functions


def _import(file: Path, root: Path) -> ModuleType:
    parts = file.relative_to(root / "src").with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    shown = file.relative_to(root)
    if any("." in part for part in parts):
        raise UnfitError(f"{shown} cannot be imported; take the dots out of its name")
    module = importlib.import_module(name)
    if getattr(module, "__file__", None) != str(file):
        raise UnfitError(f"{shown} is hidden by another module called {name}; rename it")
    # For tracebacks. With no time of change, the lines are kept although the file is gone.
    linecache.cache[str(file)] = (0, None, linecache.getlines(str(file)), str(file))
    return module
