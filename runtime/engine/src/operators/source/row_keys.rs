//! Follows a database's rows through a table that has another key than their primary key.
//!
//! ```text
//! Kafka key    change                       the table, with key = "email", gets
//! {"id": 1}    after: {id: 1, email: a}     a → the row
//! {"id": 1}    after: {id: 1, email: b}     a deleted, b → the row
//! {"id": 1}    before: {id: 1}              b deleted
//! ```
//!
//! A change seldom says what the row was, so each Kafka key's last key is remembered.

use brooklet_record::batch::{Origin, Row, Topics};
use brooklet_record::fields::{Field, Spelling};
use brooklet_record::limits::KEY_BYTES;
use brooklet_record::wire::{Reader, Write};

use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

/// What is known of the row behind one Kafka key.
pub(super) struct RowKey {
    entry: StateKey,
    /// The key that its last change gave it, and that change's offset.
    last: Option<(Vec<u8>, i64)>,
}

impl RowKey {
    /// None where there is no Kafka key, or where it holds the table's key itself.
    pub(super) fn of(
        row: &Row<'_>,
        (field, spelling): (&Field, Spelling),
        space: Space,
        topics: &Topics,
        state: &mut dyn State,
    ) -> Result<Option<RowKey>, StateError> {
        let kafka_key = row.key.filter(|key| key.len() <= KEY_BYTES.get());
        let Some((kafka_key, origin)) = kafka_key.zip(row.stamp.origin) else { return Ok(None) };
        if field.key(&Row { value: None, ..*row }, spelling).is_ok() {
            return Ok(None);
        }
        let of_topic = space.area(Area::KeyOfRow).key(topics.name(origin.topic).as_bytes());
        let entry = of_topic.raw(&origin.partition.to_be_bytes()).raw(kafka_key);
        let mut stored = state.get(&entry)?.map(Reader);
        let offset = stored.as_mut().map(Reader::signed).transpose()?;
        Ok(Some(RowKey { last: stored.map(|rest| rest.0.to_vec()).zip(offset), entry }))
    }

    pub(super) fn last(&self) -> Option<&[u8]> {
        self.last.as_ref().map(|(key, _)| &key[..])
    }

    /// Whether the row has changed since a dead letter of it was first read.
    pub(super) fn is_newer_than(&self, origin: Origin) -> bool {
        origin.is_redriven && self.last.as_ref().is_some_and(|(_, last)| *last > origin.offset)
    }

    /// Notes a change that has its table's key.
    pub(super) fn follow(&self, row: &Row<'_>, state: &mut dyn State) -> Result<(), StateError> {
        match (row.value.and(row.key), row.stamp.origin) {
            (Some(key), Some(origin)) => {
                let mut stored = Vec::new();
                stored.signed(origin.offset);
                stored.extend_from_slice(key);
                state.put(&self.entry, &stored)
            }
            _ if self.last.is_some() => state.delete(&self.entry),
            _ => Ok(()),
        }
    }
}
