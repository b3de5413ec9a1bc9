//! Each auction's winning bid, given as the auction expires.

use brooklet_sdk::json::from_str;
use brooklet_sdk::prelude::*;
use serde::de::DeserializeOwned;

use crate::{Auction, Bid};

/// As much of a bid as a query needs.
pub trait Offer: Serialize + DeserializeOwned + 'static {
    fn beats(&self, other: &Self) -> bool;
}

impl Offer for Bid {
    fn beats(&self, other: &Bid) -> bool {
        self.standing() < other.standing()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Price {
    price: u64,
}

impl Offer for Price {
    fn beats(&self, other: &Price) -> bool {
        self.price > other.price
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sale<T> {
    auction: Option<Auction>,
    bid: Option<T>,
}

impl<T> Default for Sale<T> {
    fn default() -> Self {
        Sale { auction: None, bid: None }
    }
}

/// The step is `ordered`, so a bid that finds no auction is too early or too late.
impl<T: Offer> Process for Sale<T> {
    type Input = String;
    type Output = Self;

    fn on_record(&mut self, text: String, context: &mut Context<Self>) -> Result<()> {
        if context.input() == "auctions" {
            let auction: Auction = from_str(&text)?;
            context.set_timer(Timer::Event(auction.expires));
            self.auction = Some(auction);
        } else if self.auction.is_some() {
            let bid: T = from_str(&text)?;
            if self.bid.as_ref().is_none_or(|best| bid.beats(best)) {
                self.bid = Some(bid);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<Self>) -> Result<()> {
        let sale = std::mem::take(self);
        if sale.bid.is_some() {
            context.emit(sale);
        }
        Ok(())
    }
}
