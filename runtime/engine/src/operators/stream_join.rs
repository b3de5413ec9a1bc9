//! Pairs the records of two streams that have one key and are close in time.
//!
//! With `before` 1 s and `after` 5 s, a left record at 10 s meets right ones from 9 s to 15 s, and
//! waits until the watermark passes 15 s. A right record at 10 s waits until it passes 11 s.

use std::ops::RangeInclusive;

use brooklet_plan::definition::JoinKind;
use brooklet_record::batch::codec::{Cursor, decode_row};
use brooklet_record::batch::{Batch, Column, Row, Stamp};
use brooklet_record::limits::{OUTPUT_BYTES_PER_INPUT, OUTPUTS_PER_INPUT};
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::sortable;

use super::discards::Discards;
use super::schedule::Schedule;
use super::{Context, Operator, Stop};
use crate::state::space::{Area, Space, StateKey, reserve_sequence};
use crate::state::{State, StateError};
use crate::{Progress, Skip};

pub(super) struct StreamJoin {
    space: Space,
    /// The waits that may end with an unmatched record.
    schedule: Schedule,
    kind: JoinKind,
    /// How long a record of each side waits.
    waits: [Span; 2],
}

/// What one piece of work uses again for each record.
#[derive(Default)]
struct Scratch {
    discards: Discards,
    /// The time, the rest of the entry's name and the encoded row of each partner.
    partners: (Vec<i64>, Column, Column),
    encoded: Vec<u8>,
}

impl StreamJoin {
    pub(super) fn new(space: Space, kind: JoinKind, before: Span, after: Span) -> StreamJoin {
        let schedule = Schedule { space, area: Area::DueByTime };
        StreamJoin { space, schedule, kind, waits: [after, before] }
    }

    /// Entries under this go on with a time and a sequence number.
    fn prefix(&self, area: Area, key: &[u8], side: u16) -> StateKey {
        self.space.area(area).key(key).raw(&[side as u8])
    }

    /// Pairs one record, and keeps it if it has to wait. Returns its time in the schedule.
    fn arrive(
        &self,
        index: usize,
        row: Row<'_>,
        sequence: i64,
        Scratch { discards, partners, encoded }: &mut Scratch,
        cx: &mut Context<'_>,
    ) -> Result<Option<Time>, Stop> {
        let (key, Stamp { time, watermark, .. }) = (row.key.unwrap_or_default(), row.stamp);
        let (side, other) = if row.stamp.side == 0 { (0, 1) } else { (1, 0) };
        let wait_ends = time + self.waits[usize::from(side)];
        let earliest = time.max(watermark) - self.waits[usize::from(other)];
        let waiting = row.key.map(|key| self.prefix(Area::Waiting, key, other));
        if !find_partners(waiting, earliest.0..=wait_ends.0, row.bytes(), partners, cx.state)? {
            let reason = format!(
                "its pairs pass the limit of {OUTPUTS_PER_INPUT} records or {OUTPUT_BYTES_PER_INPUT}; \
                 narrow the join's window or key, or raise {} or {}",
                OUTPUTS_PER_INPUT.flag(),
                OUTPUT_BYTES_PER_INPUT.flag()
            );
            cx.fail(index, &row, reason);
            return Ok(None);
        }
        let (partners, rests, rows) = &*partners;
        cx.tally.note_search(0, 2 * partners.len());
        for (partner_time, (rest, stored)) in
            partners.iter().zip(rests.iter().flatten().zip(rows.iter().flatten()))
        {
            let partner = decode_row(stored, cx.topics)?;
            let (left, right) = if side == 0 { (row, partner) } else { (partner, row) };
            let stamp = Stamp { time: time.max(Time(*partner_time)), window: None, ..row.stamp };
            cx.given.push(Row { partner: right.value, stamp, ..left });
            if self.kind.keeps(other) {
                cx.state.put(
                    &self.prefix(Area::Matched, key, other).number(*partner_time).raw(rest),
                    &[],
                )?;
            }
        }
        if wait_ends >= watermark && row.key.is_some() {
            let entry = self.prefix(Area::Waiting, key, side).time(time).number(sequence);
            encoded.clear();
            Cursor::at_start().write(encoded, &row, cx.topics);
            cx.state.put(&entry, encoded)?;
            if !self.kind.keeps(side) {
                discards.add(&entry, wait_ends);
                return Ok(None);
            }
            if !partners.is_empty() {
                cx.state
                    .put(&self.prefix(Area::Matched, key, side).time(time).number(sequence), &[])?;
            }
            self.schedule.add(cx.state, key, wait_ends)?;
            return Ok(Some(wait_ends));
        }
        cx.tally.note_search(1, 0);
        match (partners.is_empty(), self.kind.keeps(side)) {
            (true, true) => self.give_unmatched(
                row,
                side,
                Stamp { time: wait_ends, window: None, ..row.stamp },
                cx,
            ),
            (true, false) => cx.late(&row, row.stamp.clock, "its wait for a partner had ended"),
            (false, _) => {}
        }
        Ok(None)
    }

    fn give_unmatched(&self, row: Row<'_>, side: u16, stamp: Stamp, cx: &mut Context<'_>) {
        let earliest_partner = row.stamp.time - self.waits[usize::from(1 - side)];
        match side {
            _ if earliest_partner <= cx.missed_through => cx.skip(Skip::BeforeStep, 1),
            0 => cx.given.push(Row { stamp, ..row }),
            _ => cx.given.push(Row { value: None, partner: row.value, stamp, ..row }),
        }
    }

    /// Ends the waits that `watermark` has passed, until this piece is full. Returns how many keys.
    fn end_waits(&self, watermark: Time, order: u32, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let mut ended = 0;
        while ended < cx.limit && !cx.is_full() {
            let Some((wait_ends, keys)) = self.schedule.due(cx.state, watermark, 256)? else {
                break;
            };
            for key in &keys {
                for side in [0, 1].into_iter().filter(|side| self.kind.keeps(*side)) {
                    let time = wait_ends - self.waits[usize::from(side)];
                    let waiting = self.prefix(Area::Waiting, key, side).time(time);
                    for found in waiting.first(cx.state, usize::MAX)? {
                        if cx.is_full() {
                            return Ok(ended + 1);
                        }
                        cx.state.delete(&waiting.clone().raw(&found.rest))?;
                        cx.tally.note_search(1, 0);
                        let matched =
                            self.prefix(Area::Matched, key, side).time(time).raw(&found.rest);
                        if cx.state.get(&matched)?.is_none() {
                            let row = decode_row(&found.value, cx.topics)?;
                            let stamp = Stamp {
                                origin: row.stamp.origin,
                                order,
                                ..Stamp::released(wait_ends, watermark)
                            };
                            self.give_unmatched(row, side, stamp, cx);
                        }
                        cx.state.delete(&matched)?;
                    }
                }
                self.schedule.remove(cx.state, key, wait_ends)?;
            }
            ended += keys.len();
        }
        Ok(ended)
    }
}

/// Finds the waiting records whose times are in `times`. False if their pairs would pass a limit.
fn find_partners(
    waiting: Option<StateKey>,
    times: RangeInclusive<i64>,
    own_bytes: usize,
    (found, rests, rows): &mut (Vec<i64>, Column, Column),
    state: &mut dyn State,
) -> Result<bool, StateError> {
    found.clear();
    rests.clear();
    rows.clear();
    let (Some(waiting), mut is_within_limits) = (waiting, true) else { return Ok(true) };
    waiting.scan(state, &sortable(*times.start()), |mut rest, value| {
        let time = rest.sortable()?;
        if time > *times.end() {
            return Ok(false);
        }
        found.push(time);
        rests.push(Some(rest.0));
        rows.push(Some(value));
        is_within_limits = found.len() <= OUTPUTS_PER_INPUT.get()
            && rows.data().len() + found.len() * own_bytes <= OUTPUT_BYTES_PER_INPUT.get();
        Ok(is_within_limits)
    })?;
    Ok(is_within_limits)
}

impl Operator for StreamJoin {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let first = reserve_sequence(self.space, cx.state, input.len())?;
        let mut earliest = self.schedule.earliest(cx.state)?;
        let (mut scratch, mut handled) = (Scratch::default(), 0);
        for (index, mut row) in input.rows().enumerate() {
            row.stamp.is_superseded = false;
            // An unmatched record must leave before any pair that carries a later watermark.
            let is_owed =
                |earliest: Option<Time>| earliest.is_some_and(|end| end < row.stamp.watermark);
            if is_owed(earliest) {
                self.end_waits(row.stamp.watermark, row.stamp.order, cx)?;
                earliest = self.schedule.earliest(cx.state)?;
            }
            // A record that fails has been through as many partners as one may have, and gave nothing.
            if index > 0 && (is_owed(earliest) || cx.is_full() || !cx.failures.is_empty()) {
                break;
            }
            let waits_until = self.arrive(index, row, first + index as i64, &mut scratch, cx)?;
            earliest = earliest.into_iter().chain(waits_until).min();
            handled += 1;
        }
        scratch.discards.store(self.space, cx.state)?;
        Ok(handled)
    }

    fn advance(&mut self, progress: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        match self.end_waits(progress.watermark, 0, cx)? {
            0 => {
                let ended =
                    Discards::delete_due(self.space, cx.state, progress.watermark, cx.limit)?;
                cx.tally.note_search(ended, 0);
                Ok(ended)
            }
            ended => Ok(ended),
        }
    }
}
