//! A key's latest bid, and its ten best.

use brooklet_sdk::prelude::*;

use crate::Bid;

#[derive(Default, Serialize, Deserialize)]
pub struct Latest {
    bid: Option<Bid>,
}

impl Aggregate for Latest {
    type Input = Bid;
    type Output = Option<Bid>;

    fn add(&mut self, bid: Bid) -> Result<()> {
        let is_later = |than: &Bid| (bid.date_time, &bid.extra) > (than.date_time, &than.extra);
        if self.bid.as_ref().is_none_or(is_later) {
            self.bid = Some(bid);
        }
        Ok(())
    }

    fn finish(self, _: &Group) -> Result<Option<Bid>> {
        Ok(self.bid)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct TopTen {
    bids: Vec<Bid>,
}

impl Aggregate for TopTen {
    type Input = Bid;
    type Output = Self;

    fn add(&mut self, bid: Bid) -> Result<()> {
        let place = self.bids.partition_point(|held| held.standing() <= bid.standing());
        self.bids.insert(place, bid);
        self.bids.truncate(10);
        Ok(())
    }

    fn finish(self, _: &Group) -> Result<Self> {
        Ok(self)
    }
}
