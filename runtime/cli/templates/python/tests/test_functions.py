from brooklet import Group
from functions import Minimum, Ride, Takings, is_long


def test_a_ride_of_exactly_the_minimum_is_long() -> None:
    assert is_long(Ride(meters=1000, cents=0), Minimum(meters=1000))
    assert not is_long(Ride(meters=999, cents=0), Minimum(meters=1000))


def test_takings_name_their_cab() -> None:
    takings = Takings()
    takings.add(Ride(meters=4200, cents=1350))
    assert takings.finish(Group(key="A1")) == {"cab": "A1", "rides": 1, "cents": 1350}
