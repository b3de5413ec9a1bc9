"""What a process function has besides its record: clocks and timers."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Literal

from brooklet._records import VALID_TIMES, Meta

NO_CLOCK = -(2**63)
_MILLISECOND = timedelta(milliseconds=1)


def millis(duration: timedelta) -> int:
    """A duration in whole milliseconds, to add to a time."""
    return duration // _MILLISECOND


@dataclass(frozen=True, slots=True)
class Timer:
    """A moment to wake a key at. Setting one twice sets it once."""

    time: int
    """Milliseconds since 1970."""
    _: KW_ONLY
    wall: bool = False
    """If True it fires by the wall clock, and otherwise once the watermark has passed it."""

    def __post_init__(self) -> None:
        if type(self.time) is not int:
            raise TypeError(
                "a timer's time must be an int of milliseconds since 1970, "
                f"not {type(self.time).__name__}"
            )
        if self.time not in VALID_TIMES:
            raise ValueError(
                f"a timer for {self.time} is outside the years 1 to 9999; "
                "give milliseconds since 1970"
            )


@dataclass(slots=True, kw_only=True)
class Context(Meta):
    """The `Meta` of the record or timer at hand, and where a process function sets timers."""

    now: int = 0
    """The wall clock, in milliseconds since 1970. `time.time()` stands still in the sandbox."""
    clock: int = NO_CLOCK
    """The highest time that the record's partition has had, less its source's `grace`.

    No timer at this time or later has fired yet.
    """
    timer_changes: list[tuple[Literal["set", "cancel"], Timer]] = field(default_factory=list)
    """The timers that have been set and cancelled, for tests."""

    def set_timer(self, timer: Timer) -> None:
        """Has `on_timer` called once for this key, at that moment."""
        self.timer_changes.append(("set", _checked(timer)))

    def cancel_timer(self, timer: Timer) -> None:
        """Does nothing if that timer is not set."""
        self.timer_changes.append(("cancel", _checked(timer)))


def _checked(timer: object) -> Timer:
    if not isinstance(timer, Timer):
        raise TypeError(f"expected a Timer, found {type(timer).__name__}; write Timer(time)")
    return timer
