from dataclasses import dataclass

import brooklet
from brooklet import Group, Params


@dataclass
class Ride:
    meters: int
    cents: int


@dataclass
class Minimum:
    meters: int


@brooklet.filter
def is_long(ride: Ride, minimum: Params[Minimum]) -> bool:
    return ride.meters >= minimum.meters


@brooklet.aggregate
@dataclass
class Takings:
    rides: int = 0
    cents: int = 0

    def add(self, ride: Ride) -> None:
        self.rides += 1
        self.cents += ride.cents

    def finish(self, group: Group) -> dict[str, object]:
        return {"cab": group.key, "rides": self.rides, "cents": self.cents}
