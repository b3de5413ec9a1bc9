//! `ordered = true`: holds records until the watermark has passed them, then gives them by time.

use super::{Context, Operator, Stop};
use crate::batch::Batch;
use crate::batch::codec::{decode_row, encode_row};
use crate::state::space::{Area, Space, reserve_sequence};
use crate::task::Progress;
use crate::time::{Span, Time};

pub(super) struct Order {
    pub(super) space: Space,
    pub(super) table_sides: Vec<u16>,
}

impl Operator for Order {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let first = reserve_sequence(self.space, cx.state, input.len())?;
        for (sequence, row) in (first..).zip(input.rows()) {
            let stamp = row.stamp;
            if stamp.time < stamp.clock {
                cx.late(&row, stamp.clock, "later records may have been handed over already");
                continue;
            }
            let mut key = self
                .space
                .area(Area::Held)
                .time(stamp.time)
                .raw(&[!self.table_sides.contains(&stamp.side) as u8]);
            key = match stamp.origin {
                Some(at) => key
                    .raw(&at.source.to_be_bytes())
                    .raw(&at.partition.to_be_bytes())
                    .number(at.offset),
                None => key.raw(&[0xff; 2]).key(row.key.unwrap_or_default()),
            };
            cx.state.put(&key.number(sequence), &encode_row(&row, cx.topics))?;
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
            cx.state.delete(&held.clone().number(*time).raw(&found.rest))?;
        }
        Ok(released.len())
    }
}
