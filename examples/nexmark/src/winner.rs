//! Each auction's winning bid, given as the auction expires.

use brooklet_sdk::json::from_str;
use brooklet_sdk::prelude::*;

use crate::Bid;

#[derive(Serialize, Deserialize)]
struct Auction {
    id: u64,
    item_name: String,
    description: String,
    initial_bid: u64,
    reserve: u64,
    date_time: i64,
    expires: i64,
    seller: u64,
    category: u64,
    extra: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sale {
    auction: Option<Auction>,
    bid: Option<Bid>,
}

/// The step is `ordered`, so a bid that finds no auction is too early or too late.
impl Process for Sale {
    type Input = String;
    type Output = Sale;

    fn on_record(&mut self, text: String, context: &mut Context<Sale>) -> Result<()> {
        if context.input() == "auctions" {
            let auction: Auction = from_str(&text)?;
            context.set_timer(Timer::Event(auction.expires));
            self.auction = Some(auction);
        } else if self.auction.is_some() {
            let bid: Bid = from_str(&text)?;
            if self.bid.as_ref().is_none_or(|best| bid.standing() < best.standing()) {
                self.bid = Some(bid);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<Sale>) -> Result<()> {
        let sale = std::mem::take(self);
        if sale.bid.is_some() {
            context.emit(sale);
        }
        Ok(())
    }
}
