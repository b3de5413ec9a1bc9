"""Lets code import the parts of the standard library that CPython lacks on WebAssembly.

Libraries import `bz2` or `ssl` at the top and seldom use them. Such an import gets a stand-in,
which raises once it is used. An import that is ready for an ImportError still gets one, since its
own fallback works and a stand-in does not. For that reason none is put in `sys.modules`.
"""

import ast
import builtins
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FrameType, ModuleType
from typing import Any, NoReturn

_CATCH_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def lack(error: BaseException) -> str | None:
    """Words the cause, if the error is for a module that the standard library has elsewhere."""
    if isinstance(error, ModuleNotFoundError) and error.name in sys.stdlib_module_names:
        return f"CPython on WebAssembly has no {error.name}"
    return None


@contextmanager
def offered() -> Iterator[None]:
    real_import = builtins.__import__

    def import_or_stand_in(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        try:
            return real_import(name, globals, locals, fromlist, level)
        except ModuleNotFoundError as error:
            cause = lack(error)
            importer = str((globals or {}).get("__name__", ""))
            # If `bz2` got a stand-in for `_bz2`, it would look whole to everyone.
            is_eligible = importer and not _is_standard(importer) and _is_standard(name)
            if not cause or not is_eligible or level or "*" in (fromlist or ()):
                raise
            if _has_fallback(sys._getframe(1)):
                raise
        # In `from compression import zstd, gzip`, only the first is lacking.
        for member in fromlist or ():
            with suppress(ModuleNotFoundError):
                real_import(name, fromlist=[member])
        return _module(name if fromlist else name.partition(".")[0], cause)

    builtins.__import__ = import_or_stand_in
    try:
        yield
    finally:
        builtins.__import__ = real_import


class _Unavailable(type):
    """A stand-in's members are exception classes, to serve in annotations, bases and `except`."""

    _cause: str

    def __getattr__(cls, name: str) -> Any:
        # `typing` probes for names such as `_is_protocol`.
        if name.startswith("_"):
            raise AttributeError(f"{cls.__name__} has no {name}, since {cls._cause}")
        return _member(cls.__name__, name, cls._cause)

    def _refuse(cls, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{cls.__name__} cannot be used, since {cls._cause}")

    __call__ = __getitem__ = __iter__ = __contains__ = __index__ = __bool__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __sub__ = __mul__ = __and__ = _refuse


def _module(name: str, cause: str) -> ModuleType:
    module = ModuleType(name)
    if package := sys.modules.get(name):
        vars(module).update(vars(package))

    def member(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(f"{name} has no {attribute}, since {cause}")
        return vars(module).setdefault(attribute, _member(name, attribute, cause))

    vars(module)["__getattr__"] = member
    return module


def _member(owner: str, name: str, cause: str) -> Any:
    return _Unavailable(f"{owner}.{name}", (Exception,), {"_cause": cause})


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _has_fallback(frame: FrameType | None) -> bool:
    """Whether the file that is being imported would catch an ImportError from this frame."""
    while frame:
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        if any(_guards(node, frame.f_lineno) for node in ast.walk(ast.parse(source))):
            return True
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    return False


def _guards(node: ast.AST, line: int) -> bool:
    if isinstance(node, ast.Try):
        caught = [handler.type or ast.Name("BaseException") for handler in node.handlers]
    elif isinstance(node, ast.With):
        # As in `with suppress(ImportError)`.
        caught = [item.context_expr for item in node.items]
    else:
        return False
    names = {part.id for it in caught for part in ast.walk(it) if isinstance(part, ast.Name)}
    is_inside = node.body[0].lineno <= line <= (node.body[-1].end_lineno or line)
    return is_inside and not names.isdisjoint(_CATCH_IMPORT_ERRORS)
