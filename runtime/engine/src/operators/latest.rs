//! Gives a table one order of rows, in whatever order they arrive.
//!
//! Of two rows from one partition the later offset wins. Between partitions the later time does,
//! and a row's time counts as at least that of its key's earlier rows in its partition:
//!
//! ```text
//! partition 0   a at 9, b at 3      b counts as at 9, and replaces a
//! partition 1   c at 5              c loses to both
//! ```
//!
//! So only the winner's [`Rank`] is kept. A delete's rank is its marker, which keeps older rows out
//! for `delete_retention`. Once it is forgotten, a row that it might have kept out is late.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use brooklet_record::batch::{Batch, Row, Topics};
use brooklet_record::partitioner::murmur2;
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Malformed, Reader, Write, sortable};

use super::table::{each_row, forget_rows, row_key};
use super::{Context, Operator, Stop};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};
use crate::{Progress, Skip};

/// The partition of a result, which has no offset and so goes by its time alone.
const NO_PARTITION: i64 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Rank {
    time: (Time, u32),
    partition: i64,
    /// A hash of its name. State format 1 has none, and counts as of any topic.
    topic: Option<u32>,
    offset: i64,
    row_id: Option<NonZeroU32>,
    /// When, by the wall clock, it was stored as a delete's marker.
    deleted_at: Option<Time>,
}

impl Rank {
    fn of(row: &Row<'_>, topics: &Topics, now: Time) -> Rank {
        let origin = row.stamp.origin;
        Rank {
            time: (row.stamp.time, row.stamp.nanos),
            partition: origin.map_or(NO_PARTITION, |origin| origin.partition.into()),
            topic: Some(origin.map_or(0, |origin| murmur2(topics.name(origin.topic).as_bytes()))),
            offset: origin.map_or(0, |origin| origin.offset),
            row_id: origin.and_then(|origin| origin.row_id),
            deleted_at: row.value.is_none().then_some(now),
        }
    }

    fn shares_partition(&self, other: &Rank) -> bool {
        self.partition == other.partition
            && self.partition != NO_PARTITION
            && self.topic.zip(other.topic).is_none_or(|(one, other)| one == other)
    }

    fn compare(&self, other: &Rank) -> Ordering {
        let across = |rank: &Rank| (rank.time, rank.partition, rank.topic);
        match self.shares_partition(other) {
            true => self.offset.cmp(&other.offset),
            // Format 1 put a result in partition 0, which must not win a tie against a later one.
            false if self.partition == NO_PARTITION => self.time.cmp(&other.time),
            false => across(self).cmp(&across(other)),
        }
    }

    fn is_of_other_row(&self, other: &Rank) -> bool {
        self.row_id.zip(other.row_id).is_some_and(|(one, other)| one != other)
    }

    fn raise_to(&mut self, other: &Rank) {
        (self.time, self.offset) = (self.time.max(other.time), self.offset.max(other.offset));
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = [self.time.0.0, self.partition, self.offset].map(sortable).concat();
        if let Some(topic) = self.topic {
            let numbers = [topic, self.time.1, self.row_id.map_or(0, NonZeroU32::get)];
            numbers.into_iter().for_each(|number| bytes.unsigned(number.into()));
            self.deleted_at.into_iter().for_each(|time| bytes.signed(time.0));
        }
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Rank, Malformed> {
        let mut input = Reader(bytes);
        let (time, partition, offset) =
            (input.sortable_time()?, input.sortable()?, input.sortable()?);
        let mut rank = Rank {
            time: (time, 0),
            partition,
            topic: None,
            offset,
            row_id: None,
            deleted_at: None,
        };
        if !input.0.is_empty() {
            (rank.topic, rank.time.1) = (Some(input.number()?), input.number()?);
            rank.row_id = NonZeroU32::new(input.number()?);
            rank.deleted_at = (!input.0.is_empty()).then(|| input.signed()).transpose()?.map(Time);
        }
        Ok(rank)
    }
}

/// By side, partition and topic: the highest time and offset among the forgotten markers.
type Horizons = BTreeMap<Vec<u8>, Rank>;

/// One horizon for what several tasks have forgotten of a partition.
pub(crate) fn merge_horizons(horizons: &[&[u8]]) -> Result<Vec<u8>, Malformed> {
    let mut merged = Rank::decode(horizons.first().copied().unwrap_or_default())?;
    for horizon in horizons {
        merged.raise_to(&Rank::decode(horizon)?);
    }
    Ok(merged.encode())
}

pub(super) struct Latest {
    space: Space,
    sides: Vec<u16>,
    /// Arrival tells the order within a partition there, even after its topic was made anew.
    ordered_sides: Vec<u16>,
    retention: Span,
    /// As they are in state, once they have been read.
    horizons: Option<Horizons>,
    next_expiry: Option<Time>,
}

impl Latest {
    pub(super) fn new(
        space: Space,
        (sides, ordered_sides): (Vec<u16>, Vec<u16>),
        retention: Span,
    ) -> Latest {
        Latest { space, sides, ordered_sides, retention, horizons: None, next_expiry: None }
    }

    fn rank_at(entry: &StateKey, state: &mut dyn State) -> Result<Option<Rank>, StateError> {
        Ok(state.get(entry)?.map(Rank::decode).transpose()?)
    }

    fn horizons(&mut self, state: &mut dyn State) -> Result<&mut Horizons, StateError> {
        if self.horizons.is_none() {
            let stored = self.space.area(Area::Horizon).first(state, usize::MAX)?.into_iter();
            let read = stored.map(|found| Ok((found.rest, Rank::decode(&found.value)?)));
            self.horizons = Some(read.collect::<Result<_, Malformed>>()?);
        }
        Ok(self.horizons.get_or_insert_default())
    }

    fn admit(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Stop> {
        let (side, entry) =
            (row.stamp.side.to_be_bytes(), row_key(self.space, row.stamp.side, row.key));
        let mut rank = Rank::of(&row, cx.topics, cx.now);
        let is_in_order = self.ordered_sides.contains(&row.stamp.side)
            && !row.stamp.origin.is_some_and(|origin| origin.is_redriven);
        let Some(mut held) = Latest::rank_at(&entry, cx.state)? else {
            let horizons = self.horizons(cx.state)?.iter().filter(|(of, _)| of.starts_with(&side));
            let later = horizons.map(|(_, horizon)| *horizon).find(|it| rank.compare(it).is_lt());
            if let Some(horizon) = later.filter(|_| row.value.is_some() && !is_in_order) {
                let reason = format!(
                    "it is older than deletes that the table has forgotten, as it does after its \
                     delete_retention of {}",
                    self.retention
                );
                cx.late(&row, horizon.time.0, &reason);
                return Ok(());
            }
            return self.store(&entry, rank, row, cx);
        };
        let shares_partition = rank.shares_partition(&held);
        if shares_partition {
            rank.time = rank.time.max(held.time);
        }
        if rank.is_of_other_row(&held) {
            match (rank.deleted_at, held.deleted_at) {
                (Some(_), None) => {
                    cx.skip(Skip::OtherRow, 1);
                    return Ok(());
                }
                // That delete would have been skipped, had this row come before it.
                (None, Some(_)) if !shares_partition => return self.store(&entry, rank, row, cx),
                _ => {}
            }
        }
        if (is_in_order && shares_partition) || rank.compare(&held).is_ge() {
            return self.store(&entry, rank, row, cx);
        }
        if shares_partition && rank.time > held.time {
            held.time = rank.time;
            cx.state.put(&entry, &held.encode())?;
        }
        cx.skip(Skip::OlderRow, 1);
        Ok(())
    }

    fn store(
        &self,
        entry: &StateKey,
        rank: Rank,
        row: Row<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        cx.state.put(entry, &rank.encode())?;
        if let Some(deleted_at) = rank.deleted_at {
            let by_age = self.space.area(Area::MarkerByAge).time(deleted_at);
            let side = row.stamp.side.to_be_bytes();
            cx.state.put(&by_age.raw(&side).raw(row.key.unwrap_or_default()), &[])?;
        }
        cx.given.push(row);
        Ok(())
    }

    /// `name` is the marker's side and key. A row or a later marker may have taken its place.
    fn forget_marker(
        &mut self,
        name: &[u8],
        deleted_at: Time,
        state: &mut dyn State,
    ) -> Result<(), Stop> {
        let entry = self.space.area(Area::Row).raw(name);
        let marker = Latest::rank_at(&entry, state)?;
        let Some(marker) = marker.filter(|it| it.deleted_at == Some(deleted_at)) else {
            return Ok(());
        };
        let (side, topic) = (Reader(name).take(2)?, marker.topic.unwrap_or_default());
        let of = [side, &sortable(marker.partition), &topic.to_be_bytes()].concat();
        let stored_at = self.space.area(Area::Horizon).raw(&of);
        let horizon = self.horizons(state)?.entry(of).or_insert(marker);
        horizon.raise_to(&marker);
        state.put(&stored_at, &horizon.encode())?;
        Ok(state.delete(&entry)?)
    }
}

impl Operator for Latest {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        each_row(input, cx, |_, row, cx| {
            if self.sides.contains(&row.stamp.side) {
                return self.admit(row, cx);
            }
            cx.given.push(row);
            Ok(())
        })
    }

    fn advance(&mut self, _: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        if cx.is_frozen {
            return Ok(0);
        }
        let by_age = self.space.area(Area::MarkerByAge);
        let expired = i64::MIN..=(cx.now - self.retention).0;
        let markers = by_age.range(cx.state, expired, cx.limit.min(256))?;
        for (deleted_at, found) in &markers {
            self.forget_marker(&found.rest, Time(*deleted_at), cx.state)?;
            cx.state.delete(&by_age.clone().number(*deleted_at).raw(&found.rest))?;
        }
        self.next_expiry = by_age.first_time(cx.state)?.map(|time| time + self.retention);
        Ok(markers.len())
    }

    fn forget(&mut self, key: &[u8], _: Time, cx: &mut Context<'_>) -> Result<bool, Stop> {
        forget_rows(self.space, &self.sides, key, cx)
    }

    fn deadline(&self) -> Option<Time> {
        self.next_expiry
    }
}
