//! `ordered = true`: holds records until the watermark has passed them, then gives them by time.

use brooklet_record::batch::codec::{decode_row, encode_row};
use brooklet_record::batch::{Batch, Row, Stamp, Topics};
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::sortable;

use super::{Context, Operator, Stop};
use crate::Progress;
use crate::state::space::{Area, Space, StateKey, reserve_sequence};

pub(super) struct Order {
    pub(super) space: Space,
    pub(super) table_sides: Vec<u16>,
    pub(super) ranked_sides: Vec<u16>,
}

impl Order {
    /// The entry that says where the last held row of a key is; none for a stream's record. Rows
    /// that are ranked later need to keep their order only within a partition.
    fn last_held(&self, row: &Row<'_>, topics: &Topics) -> Option<StateKey> {
        let Stamp { side, origin, .. } = row.stamp;
        let entry = self.table_sides.contains(&side).then(|| {
            self.space
                .area(Area::LastHeld)
                .raw(&side.to_be_bytes())
                .key(row.key.unwrap_or_default())
        })?;
        Some(match origin.filter(|_| self.ranked_sides.contains(&side)) {
            Some(at) => {
                entry.raw(&at.partition.to_be_bytes()).raw(topics.name(at.topic).as_bytes())
            }
            None => entry,
        })
    }
}

impl Operator for Order {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let first = reserve_sequence(self.space, cx.state, input.len())?;
        for (sequence, row) in (first..).zip(input.rows()) {
            let (stamp, last_held) = (row.stamp, self.last_held(&row, cx.topics));
            // A row that is behind still changes its table, as soon as it can.
            if stamp.time < stamp.clock && last_held.is_none() {
                cx.late(&row, stamp.clock, "later records may have been handed over already");
                continue;
            }
            let held = self.space.area(Area::Held).time(stamp.time.max(stamp.clock));
            let held = held.raw(&[last_held.is_none().into()]);
            let mut place = match stamp.origin {
                Some(at) => (held.raw(&at.source.to_be_bytes()))
                    .raw(&at.partition.to_be_bytes())
                    .number(at.offset),
                None => held.raw(&[0xff; 2]).key(row.key.unwrap_or_default()),
            }
            .to_vec();
            if let Some(last_held) = &last_held {
                // A row never overtakes the one before it, though its time may be earlier.
                let before = last_held.get(cx.state)?.unwrap_or_default();
                place = place.max(before[..before.len().saturating_sub(8)].to_vec());
            }
            place.extend(sortable(sequence));
            last_held.iter().try_for_each(|last_held| cx.state.put(last_held, &place))?;
            cx.state.put(&place, &encode_row(&row, cx.topics))?;
        }
        Ok(input.len())
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        // With all input idle the watermark rises no further, so reaching a record must be enough.
        let last =
            if progress.idle { progress.watermark } else { progress.watermark - Span::MILLISECOND };
        let held = self.space.area(Area::Held);
        let released = held.range(cx.state, i64::MIN..=last.0, cx.limit.min(256))?;
        for (done, (time, found)) in released.iter().enumerate() {
            if cx.is_full() {
                return Ok(done);
            }
            let mut row = decode_row(&found.value, cx.topics)?;
            (row.stamp.clock, row.stamp.watermark) = (Time(*time), Time(*time));
            cx.given.push(row);
            let place = held.clone().number(*time).raw(&found.rest);
            if let Some(last_held) = self.last_held(&row, cx.topics)
                && cx.state.get(&last_held)? == Some(&place)
            {
                cx.state.delete(&last_held)?;
            }
            cx.state.delete(&place)?;
        }
        Ok(released.len())
    }
}
