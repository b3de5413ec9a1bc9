//! Follows a database's rows through a table that has another key than their primary key.
//!
//! ```text
//! Kafka key    change                       the table, with key = "email", gets
//! {"id": 1}    after: {id: 1, email: a}     a → the row
//! {"id": 1}    after: {id: 1, email: b}     a deleted, b → the row
//! {"id": 1}    before: {id: 1}              b deleted
//! ```
//!
//! A change seldom says what the row was, so each Kafka key's last key is remembered. Its changes
//! may be in several partitions, so this is done by the task that owns the Kafka key.

use std::borrow::Cow;

use brooklet_plan::definition::Source;
use brooklet_record::batch::{Batch, Row};
use brooklet_record::fields;
use brooklet_record::time::Time;

use super::envelope::{KeyFinder, unwrap};
use super::row_keys::{RowKey, forget_deletes};
use crate::operators::table::each_row;
use crate::operators::{Context, Operator, Stop};
use crate::state::space::Space;
use crate::{Progress, Skip};

pub(crate) struct KeyChanges {
    pub(crate) space: Space,
    pub(crate) source: usize,
    pub(crate) next_expiry: Option<Time>,
}

impl KeyChanges {
    /// Gives the reason why it fails, if it does.
    fn take<'r>(
        &self,
        mut row: Row<'r>,
        (source, keys): (&'r Source, &mut KeyFinder),
        cx: &mut Context<'_>,
    ) -> Result<Option<String>, Stop> {
        let Some(field) = &source.key else { return Ok(None) };
        let (rules, envelope) = match unwrap(source, &mut row) {
            Ok(envelope) => (cx.setup.plan.keys, envelope),
            Err(reason) => return Ok(Some(reason)),
        };
        // Debezium's key is a row's identity, even where it is spelled otherwise, as MongoDB's is.
        let proof =
            row.value.or_else(|| envelope?.old_row()).filter(|_| !source.formats.is_debezium);
        let row_id = fields::row_id(row.key, proof);
        row.stamp.origin.iter_mut().for_each(|origin| origin.row_id = row_id);
        let known = RowKey::of(&row, (field, rules.spelling), self.space, cx)?;
        if known.as_ref().is_some_and(|known| known.is_newer_than(&row)) {
            cx.skip(Skip::OlderRow, 1);
            return Ok(None);
        }
        // Only a primary key is sure to stand for one row. A tombstone has nothing else.
        let is_one_row = known.is_some() && (row_id.is_some() || envelope.is_none());
        let last = known.as_ref().and_then(RowKey::last).filter(|_| is_one_row).map(Cow::Borrowed);
        let own = keys.find((field, rules.spelling), &row, envelope);
        let of_old_row = || {
            let envelope = envelope.filter(|it| it.old_row().is_some())?;
            field.key_by(rules.spelling, |_, locator| envelope.look_in_old_row(locator, &row)).ok()
        };
        let (key, vacated) = match (row.value, last, own) {
            (Some(_), last, Ok(key)) => {
                let vacated = last.or_else(of_old_row).filter(|was| *was != key);
                (Some(key), vacated)
            }
            (None, Some(last), _) => (Some(last), None),
            // A tombstone follows each delete, and outlasts it in a compacted topic.
            (None, None, _) if is_one_row && envelope.is_none() => (None, None),
            (None, None, Ok(key)) => (Some(key), None),
            // Release 0.1.0 may have put the row there, and remembered nothing of it.
            (None, None, Err(_)) if is_one_row && !rules.has_joined_tuples => (None, None),
            (_, _, Err(lack)) => return Ok(Some(format!("the key {lack}"))),
        };
        if let Some(vacated) = vacated {
            cx.given.push(Row { key: Some(&vacated), value: None, ..row });
        }
        match &key {
            Some(key) => cx.given.push(Row { key: Some(key), ..row }),
            None => cx.skip(Skip::NullValue, 1),
        }
        let present = row.value.and(key.as_deref());
        known.iter().try_for_each(|known| known.follow(&row, present, self.space, cx))?;
        Ok(None)
    }
}

impl Operator for KeyChanges {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let source = &cx.setup.plan.pipeline.sources[self.source];
        let mut keys = KeyFinder::load(source, self.space, cx.state)?;
        let handled = each_row(input, cx, |index, row, cx| {
            if let Some(reason) = self.take(row, (source, &mut keys), cx)? {
                cx.fail(index, &row, reason);
            }
            Ok(())
        })?;
        keys.save(cx.state)?;
        Ok(handled)
    }

    fn advance(&mut self, _: Progress, cx: &mut Context<'_>) -> Result<usize, Stop> {
        if cx.is_frozen {
            return Ok(0);
        }
        let forgotten;
        (forgotten, self.next_expiry) = forget_deletes(self.space, cx)?;
        Ok(forgotten)
    }

    fn deadline(&self) -> Option<Time> {
        self.next_expiry
    }
}
