"""Count, sum, minimum, maximum and average of each sensor's readings."""

import math
from dataclasses import dataclass

import brooklet
from brooklet import Group


@brooklet.camel_case
@dataclass
class Reading:
    sensor_id: str
    measurement: float


@brooklet.aggregate
@brooklet.camel_case
@dataclass
class Summary:
    sensor_id: str = ""
    count: int = 0
    sum: float = 0.0
    min: float = math.inf
    max: float = -math.inf

    def add(self, reading: Reading) -> None:
        value = reading.measurement
        self.merge(Summary(reading.sensor_id, 1, value, value, value))

    def merge(self, later: "Summary") -> None:
        self.sensor_id = self.sensor_id or later.sensor_id
        self.count += later.count
        self.sum += later.sum
        self.min = min(self.min, later.min)
        self.max = max(self.max, later.max)
        if not math.isfinite(self.sum):
            raise OverflowError("the sum is too large for a 64-bit float")

    def finish(self, group: Group) -> dict[str, object] | None:
        if self.count == 0:
            return None
        result: dict[str, object] = {"sensorId": self.sensor_id}
        if group.window:
            result |= {"windowStart": group.window.start, "windowEnd": group.window.end}
        totals = {"count": self.count, "sum": self.sum, "min": self.min, "max": self.max}
        return result | totals | {"avg": self.sum / self.count}
