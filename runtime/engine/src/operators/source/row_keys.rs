//! What is remembered of the database row behind each Kafka key.
//!
//! A delete is remembered for `delete_retention`, since earlier changes of its row may still come
//! from another partition.

use brooklet_record::batch::Row;
use brooklet_record::fields::{Field, Spelling};
use brooklet_record::limits::KEY_BYTES;
use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader, Write};

use crate::operators::Context;
use crate::state::StateError;
use crate::state::space::{Area, Space};

pub(super) struct RowKey {
    /// The Kafka key and its topic.
    name: Vec<u8>,
    last: Option<Change>,
}

struct Change {
    time: (Time, u32),
    partition: u32,
    offset: i64,
    outcome: Outcome,
}

#[derive(PartialEq)]
enum Outcome {
    Key(Vec<u8>),
    /// By the wall clock.
    DeletedAt(Time),
}

impl Change {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        [self.time.0.0, self.offset].into_iter().for_each(|number| bytes.signed(number));
        [self.time.1, self.partition].into_iter().for_each(|number| bytes.unsigned(number.into()));
        match &self.outcome {
            Outcome::Key(key) => bytes.bytes(Some(key)),
            Outcome::DeletedAt(time) => {
                bytes.bytes(None);
                bytes.signed(time.0);
            }
        }
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Change, Malformed> {
        let mut input = Reader(bytes);
        let (time, offset) = (Time(input.signed()?), input.signed()?);
        let (time, partition) = ((time, input.number()?), input.number()?);
        let outcome = match input.bytes()? {
            Some(key) => Outcome::Key(key.into()),
            None => Outcome::DeletedAt(Time(input.signed()?)),
        };
        Ok(Change { time, partition, offset, outcome })
    }

    fn of(name: &[u8], space: Space, cx: &mut Context<'_>) -> Result<Option<Change>, StateError> {
        Ok(cx.state.get(&space.area(Area::KeyOfRow).raw(name))?.map(Change::decode).transpose()?)
    }
}

impl RowKey {
    /// None where there is no Kafka key, or where it holds the table's key itself.
    pub(super) fn of(
        row: &Row<'_>,
        (field, spelling): (&Field, Spelling),
        space: Space,
        cx: &mut Context<'_>,
    ) -> Result<Option<RowKey>, StateError> {
        let kafka_key = row.key.filter(|key| key.len() <= KEY_BYTES.get());
        let Some((kafka_key, origin)) = kafka_key.zip(row.stamp.origin) else { return Ok(None) };
        if field.key(&Row { value: None, ..*row }, spelling).is_ok() {
            return Ok(None);
        }
        let mut name = Vec::new();
        name.bytes(Some(kafka_key));
        name.extend_from_slice(cx.topics.name(origin.topic).as_bytes());
        Ok(Some(RowKey { last: Change::of(&name, space, cx)?, name }))
    }

    /// The key that it has in the table.
    pub(super) fn last(&self) -> Option<&[u8]> {
        match &self.last.as_ref()?.outcome {
            Outcome::Key(key) => Some(key),
            Outcome::DeletedAt(_) => None,
        }
    }

    /// Whether it has had a later change than `row`, by the rule of tables.
    pub(super) fn is_newer_than(&self, Row { stamp, .. }: &Row<'_>) -> bool {
        let Some((last, origin)) = self.last.as_ref().zip(stamp.origin) else { return false };
        if last.partition == origin.partition {
            return origin.is_redriven && last.offset > origin.offset;
        }
        let rank = ((stamp.time, stamp.nanos), origin.partition);
        origin.row_id.is_some() && (last.time, last.partition) > rank
    }

    /// Notes a change, and the key that the row has after it.
    pub(super) fn follow(
        &self,
        Row { stamp, .. }: &Row<'_>,
        key: Option<&[u8]>,
        space: Space,
        cx: &mut Context<'_>,
    ) -> Result<(), StateError> {
        let Some(origin) = stamp.origin else { return Ok(()) };
        let earlier = self.last.as_ref().map_or((Time::NONE, 0), |last| last.time);
        let change = Change {
            time: earlier.max((stamp.time, stamp.nanos)),
            partition: origin.partition,
            offset: origin.offset,
            outcome: key.map_or(Outcome::DeletedAt(cx.now), |key| Outcome::Key(key.into())),
        };
        if key.is_none() {
            cx.state.put(&space.area(Area::DeletedRowByAge).time(cx.now).raw(&self.name), &[])?;
        }
        cx.state.put(&space.area(Area::KeyOfRow).raw(&self.name), &change.encode())
    }
}

/// Forgets some of the deletes that are due. Gives how many, and when the next is.
pub(super) fn forget_deletes(
    space: Space,
    cx: &mut Context<'_>,
) -> Result<(usize, Option<Time>), StateError> {
    let (by_age, retention) =
        (space.area(Area::DeletedRowByAge), cx.setup.plan.pipeline.delete_retention);
    let due = by_age.range(cx.state, i64::MIN..=(cx.now - retention).0, cx.limit.min(256))?;
    for (deleted_at, found) in &due {
        // The row may have come back, or been deleted again.
        let last = Change::of(&found.rest, space, cx)?;
        if last.is_some_and(|last| last.outcome == Outcome::DeletedAt(Time(*deleted_at))) {
            cx.state.delete(&space.area(Area::KeyOfRow).raw(&found.rest))?;
        }
        cx.state.delete(&by_age.clone().number(*deleted_at).raw(&found.rest))?;
    }
    Ok((due.len(), by_age.first_time(cx.state)?.map(|time| time + retention)))
}
