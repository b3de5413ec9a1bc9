"""Applies rows to a stored state, so that one that fails leaves no trace in it.

Copying the state before each row would take quadratic time. So this keeps its bytes and the rows
applied since, and after an error runs those rows again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from brooklet._guest import logs
from brooklet._guest.columns import Cell
from brooklet._guest.failures import CAUGHT, UnfitError
from brooklet._guest.payloads import UnreadableError
from brooklet._guest.state import Codec


@dataclass
class Updater:
    codec: Codec
    apply: Callable[[Any, int], bool]
    """Changes a state by one row, and says whether the row counted. It may get a row again."""
    fail: Callable[[int, BaseException], None]
    """Is told once of each row that failed, perhaps after `apply` had returned for it."""
    _replays_failed: int = 0

    def update(self, stored: Cell, rows: list[int]) -> Cell:
        """The state after the rows, or the one that came in if none of them counted."""
        try:
            state = self.codec.read(stored)
        except CAUGHT as error:
            for row in rows:
                self.fail(row, error)
            return stored
        apply = self.apply
        applied: list[int] = []
        for row in rows:
            try:
                if apply(state, row):
                    applied.append(row)
                continue
            except UnreadableError as error:
                self.fail(row, error)
                continue
            except CAUGHT as error:
                raised = error
            # Not while the error is being handled, or it would show as the cause of others.
            stored = self._roll_back(stored, applied, row, raised)
            state, applied = self.codec.read(stored), []
            # Its traceback holds this frame, and the cycle would keep the spoiled state alive.
            del raised
        if not applied:
            return stored
        try:
            return self.codec.write(state)
        except UnfitError:
            pass
        return self._replay(stored, applied)

    def _roll_back(self, stored: Cell, applied: list[int], row: int, error: BaseException) -> Cell:
        failed_before = self._replays_failed
        stored = self._replay(stored, applied)
        if self._replays_failed > failed_before:
            # The row met a state that an earlier one had spoiled, so it may be blameless.
            return self._replay(stored, [row])
        self.fail(row, error)
        return stored

    def _replay(self, stored: Cell, rows: list[int]) -> Cell:
        """The state after rows that have run once. Halving finds any that make it unstorable."""
        if not rows:
            return stored
        try:
            state = self.codec.read(stored)
            with logs.muted():
                for row in rows:
                    self.apply(state, row)
            return self.codec.write(state)
        except CAUGHT as error:
            if len(rows) == 1:
                self._replays_failed += 1
                self.fail(rows[0], error)
                return stored
        half = len(rows) // 2
        return self._replay(self._replay(stored, rows[:half]), rows[half:])
