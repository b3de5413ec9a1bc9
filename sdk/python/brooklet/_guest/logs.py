"""Sends `logging` to the pipeline's log. The host reads stdout and stderr itself."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from wit_world.imports import host

from brooklet._guest.failures import encodable

_LEVELS = [
    (logging.ERROR, host.Level.ERROR),
    (logging.WARNING, host.Level.WARN),
    (logging.INFO, host.Level.INFO),
]


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((ours for least, ours in _LEVELS if record.levelno >= least), host.Level.DEBUG)
        try:
            host.log(level, encodable(self.format(record)))
        except Exception:
            self.handleError(record)


def send_to_host() -> None:
    """Only for after the user's files have been imported: at build time there is no host."""
    root = logging.getLogger()
    # A level that the user's `basicConfig` or `setLevel` chose stays.
    is_untouched = not root.handlers and root.level == logging.WARNING
    logging.basicConfig(
        level=logging.INFO if is_untouched else root.level,
        format="%(message)s",
        handlers=[_Handler()],
        force=True,
    )


@contextmanager
def muted() -> Iterator[None]:
    """For running records again, which have logged already."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
