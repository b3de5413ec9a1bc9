//! What the Nexmark queries need beyond SQL.

mod expansion;
mod highest;
mod ranking;
mod winner;

use brooklet_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
pub struct Auction {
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

#[derive(Serialize, Deserialize)]
pub struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: String,
    url: String,
    date_time: i64,
    extra: String,
}

impl Bid {
    /// The better bid is the lesser. Its last part settles bids of one millisecond.
    fn standing(&self) -> impl Ord {
        (std::cmp::Reverse(self.price), self.date_time, &self.extra)
    }
}

export! {
    aggregate hottest = highest::Highest<highest::Tally>,
    aggregate highest_bids = highest::Highest<Bid>,
    aggregate latest_bid = ranking::Latest,
    aggregate top_ten = ranking::TopTen,
    process expand = expansion::Lot,
    process winning_bid = winner::Sale<Bid>,
    process winning_price = winner::Sale<winner::Price>,
}
