use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
struct Ride {
    meters: u64,
    cents: u64,
}

#[derive(Deserialize)]
struct Minimum {
    meters: u64,
}

fn is_long(ride: &Ride, minimum: Params<Minimum>) -> bool {
    ride.meters >= minimum.meters
}

#[derive(Default, Serialize, Deserialize)]
struct Takings {
    rides: u64,
    cents: u64,
}

impl Aggregate for Takings {
    type Input = Ride;
    type Output = Value;

    fn add(&mut self, ride: Ride) -> Result<()> {
        self.rides += 1;
        self.cents += ride.cents;
        Ok(())
    }

    fn finish(self, group: &Group) -> Result<Value> {
        Ok(json!({ "cab": group.key(), "rides": self.rides, "cents": self.cents }))
    }
}

export! { filter is_long, aggregate takings = Takings }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ride_of_exactly_the_minimum_is_long() {
        let minimum = || Params::new(Minimum { meters: 1000 });
        assert!(is_long(&Ride { meters: 1000, cents: 0 }, minimum()));
        assert!(!is_long(&Ride { meters: 999, cents: 0 }, minimum()));
    }
}
