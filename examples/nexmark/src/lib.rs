//! What the Nexmark queries need beyond SQL.

mod highest;
mod novelty;
mod ranking;
mod winner;

use brooklet_sdk::prelude::*;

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
    process mark_bidders = novelty::Seen<true>,
    process mark_auctions = novelty::Seen<false>,
    process winner = winner::Sale,
}
