//! Each bid with its auction, in one category. A join of streams would keep every bid for ever;
//! here a bid waits only until its auction has come.

use brooklet_sdk::json::from_str;
use brooklet_sdk::prelude::*;

use crate::{Auction, Bid};

#[derive(Deserialize)]
pub struct Wanted {
    category: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Lot {
    /// With the bids that have come before it.
    Awaited(Vec<String>),
    Wanted(Auction),
    Unwanted,
}

impl Default for Lot {
    fn default() -> Lot {
        Lot::Awaited(Vec::new())
    }
}

#[derive(Serialize)]
pub struct Expanded {
    #[serde(flatten)]
    bid: Bid,
    item_name: String,
    description: String,
    initial_bid: u64,
    reserve: u64,
    auction_date_time: i64,
    expires: i64,
    seller: u64,
    category: u64,
    auction_extra: String,
}

fn expand(bid: &str, auction: &Auction) -> Result<Expanded> {
    Ok(Expanded {
        bid: from_str(bid)?,
        item_name: auction.item_name.clone(),
        description: auction.description.clone(),
        initial_bid: auction.initial_bid,
        reserve: auction.reserve,
        auction_date_time: auction.date_time,
        expires: auction.expires,
        seller: auction.seller,
        category: auction.category,
        auction_extra: auction.extra.clone(),
    })
}

impl Process for Lot {
    type Input = (String, Params<Wanted>);
    type Output = Expanded;

    fn on_record(&mut self, input: Self::Input, context: &mut Context<Expanded>) -> Result<()> {
        let (text, wanted) = input;
        let bids = if context.input() == "auctions" {
            let auction: Auction = from_str(&text)?;
            let is_wanted = auction.category == wanted.category;
            let known = if is_wanted { Lot::Wanted(auction) } else { Lot::Unwanted };
            let Lot::Awaited(early) = std::mem::replace(self, known) else { return Ok(()) };
            early
        } else {
            vec![text]
        };
        match self {
            Lot::Awaited(early) => early.extend(bids),
            Lot::Wanted(auction) => {
                for bid in bids {
                    context.emit(expand(&bid, auction)?);
                }
            }
            Lot::Unwanted => {}
        }
        Ok(())
    }
}
