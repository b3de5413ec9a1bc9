//! Marks the first bid of a bidder or an auction on each channel, so that counting the marks
//! counts distinct values.

use std::collections::BTreeMap;

use brooklet_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
pub struct Visit {
    channel: String,
    day: String,
    minute: String,
    auction: u64,
    /// Of price: 0, 1 or 2.
    band: u8,
    #[serde(default)]
    new_bidder: Novelty,
    #[serde(default)]
    new_auction: Novelty,
}

/// 2 for the first on its channel, 1 for the first in its band there, and otherwise 0.
type Novelty = u8;

/// For each channel, a bit for each band in which this key has been seen.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen<const OF_BIDDER: bool> {
    bands: BTreeMap<String, u8>,
}

impl<const OF_BIDDER: bool> Process for Seen<OF_BIDDER> {
    type Input = Visit;
    type Output = Visit;

    fn on_record(&mut self, mut visit: Visit, context: &mut Context<Visit>) -> Result<()> {
        let (bands, band) = (self.bands.entry(visit.channel.clone()).or_default(), 1 << visit.band);
        let mark = if OF_BIDDER { &mut visit.new_bidder } else { &mut visit.new_auction };
        *mark = u8::from(*bands == 0) + u8::from(*bands & band == 0);
        *bands |= band;
        context.emit(visit);
        Ok(())
    }
}
