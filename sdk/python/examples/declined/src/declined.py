"""Alerts when a card's payment succeeds soon after several were declined."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

import brooklet
from brooklet import Context, Params, Timer


@dataclass
class Payment:
    status: Literal["approved", "declined"]


@dataclass
class Rule:
    declines: int
    within: timedelta


@brooklet.process
@dataclass
class Declines:
    """The times of one card's declines since its last success, and when to forget them."""

    times: list[int] = field(default_factory=list)
    expiry: int | None = None

    def on_record(
        self, payment: Payment, context: Context, rule: Params[Rule]
    ) -> Iterator[dict[str, object]]:
        within = brooklet.millis(rule.within)
        if self.expiry is not None:
            context.cancel_timer(Timer(self.expiry))
        recent = [time for time in self.times if context.time - time <= within]
        if payment.status == "declined":
            self.times, self.expiry = [*recent, context.time], context.time + within
            context.set_timer(Timer(self.expiry))
        else:
            self.times, self.expiry = [], None
            if len(recent) >= rule.declines:
                yield {"card": context.key, "declined": recent, "approved": context.time}

    def on_timer(self, timer: Timer) -> None:
        self.times, self.expiry = [], None
