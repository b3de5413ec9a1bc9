"""Turns exceptions into the reasons that dead letters give."""

import linecache
import traceback
from pathlib import Path
from types import CodeType

from wit_world.exports import functions as wit

from brooklet._fates import Late, Skip
from brooklet._guest.stand_ins import lack

CAUGHT = (Exception, SystemExit)

# The host keeps this many frames, and 2 KiB of text.
_FRAMES = 16
_CAUSES = 3
_TEXT_CHARACTERS = 400
_LINE_CHARACTERS = 100
_SDK = str(Path(__file__).parents[1]) + "/"
_root = ""


class UnfitError(Exception):
    """A problem that the SDK found, and words itself. It needs no traceback."""


def show_paths_from(root: Path) -> None:
    global _root
    _root = f"{root}/"


def failure(index: int, error: BaseException) -> wit.Failure:
    return wit.Failure(index, describe(error))


def describe(error: BaseException) -> str:
    """The error and its causes, and then their frames in the form that the host keeps."""
    if isinstance(error, ImportError):
        return _describe(error, "a running function has no files, so import at the top of yours")
    if isinstance(error, Skip):
        return _describe(error, "only an aggregate's add or retract may skip a record")
    if isinstance(error, Late):
        return _describe(error, "only a process function may call a record late")
    return _describe(error)


def describe_at_build(error: BaseException) -> str:
    if cause := next(filter(None, map(lack, _chain(error))), None):
        return _describe(error, cause)
    if isinstance(error, ImportError):
        return _describe(
            error,
            "a module can import the standard library, and the dependencies in pyproject.toml "
            "that are pure Python",
        )
    return _describe(error)


def encodable(text: str) -> str:
    """Escapes lone surrogates, which JSON can carry and which would trap on the way out."""
    return text.encode(errors="backslashreplace").decode()


def text_of(error: BaseException) -> str:
    try:
        return _shorten(str(error), _TEXT_CHARACTERS)
    except CAUGHT:
        return "(its text cannot be shown)"


def _describe(error: BaseException, *remedy: str) -> str:
    if isinstance(error, UnfitError):
        return encodable(str(error))
    chain = _chain(error)
    text = "; ".join([", caused by ".join(map(_headline, chain)), *remedy])
    # Innermost first, and so beginning where the first cause was raised.
    places = [
        (frame.f_code, line)
        for link in reversed(chain)
        for frame, line in reversed(list(traceback.walk_tb(link.__traceback__)))
        if not _is_machinery(frame.f_code.co_filename)
    ]
    return encodable("\n  at ".join([text, *(_frame(*place) for place in places[:_FRAMES])]))


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while len(chain) <= _CAUSES and (cause := _cause(chain[-1])):
        chain.append(cause)
    return chain


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _headline(error: BaseException) -> str:
    text = text_of(error)
    if isinstance(error, SyntaxError) and error.filename:
        text = f"{error.msg} at {error.filename.removeprefix(_root)}:{error.lineno}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _frame(code: CodeType, line: int) -> str:
    place = f"{code.co_qualname} ({code.co_filename.removeprefix(_root)}:{line})"
    source = _shorten(linecache.getline(code.co_filename, line).strip(), _LINE_CHARACTERS)
    return f"{place}: {source}" if source else place


def _is_machinery(file: str) -> bool:
    return file.startswith((_SDK, "<frozen importlib")) or file.endswith("/importlib/__init__.py")


def _shorten(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}…"
