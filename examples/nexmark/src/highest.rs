//! All the records of a window that tie for the highest score.

use brooklet_sdk::prelude::*;
use serde::de::DeserializeOwned;

use crate::Bid;

pub trait Scored: Serialize + DeserializeOwned + 'static {
    fn score(&self) -> u64;
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    auction: u64,
    bids: u64,
}

impl Scored for Tally {
    fn score(&self) -> u64 {
        self.bids
    }
}

impl Scored for Bid {
    fn score(&self) -> u64 {
        self.price
    }
}

#[derive(Serialize, Deserialize)]
pub struct Highest<T> {
    leaders: Vec<T>,
}

impl<T> Default for Highest<T> {
    fn default() -> Self {
        Highest { leaders: Vec::new() }
    }
}

impl<T: Scored> Aggregate for Highest<T> {
    type Input = T;
    type Output = Vec<T>;

    fn add(&mut self, record: T) -> Result<()> {
        self.leaders.retain(|leader| leader.score() >= record.score());
        if self.leaders.first().is_none_or(|leader| leader.score() == record.score()) {
            self.leaders.push(record);
        }
        Ok(())
    }

    fn finish(self, _: &Group) -> Result<Vec<T>> {
        Ok(self.leaders)
    }
}

impl<T: Scored> Merge for Highest<T> {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Self) -> Result<()> {
        later.leaders.into_iter().try_for_each(|leader| self.add(leader))
    }
}
