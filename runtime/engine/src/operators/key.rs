//! Gives records the key that a step works by, so that later nodes can rely on having one.

use std::borrow::Cow;

use super::{Context, Operator, Stop};
use crate::batch::{Batch, Column, Row};
use crate::definition::Rekey;
use crate::limits::KEY_BYTES;

pub(super) struct Key {
    pub(super) rekey: Option<Rekey>,
    pub(super) skips_nulls: bool,
}

impl Key {
    #[inline]
    fn key_of<'a>(&self, row: &Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        let key = match &self.rekey {
            Some(Rekey::Field(field)) => field.text(row).map_err(|problem| format!("the key {problem}"))?,
            Some(Rekey::Global) => Cow::Borrowed(&b"all"[..]),
            None => Cow::Borrowed(row.key.ok_or(
                "the record's key is null; name a field with \"key\", or put all records in one group with global = true",
            )?),
        };
        if key.len() > KEY_BYTES.get() {
            return Err(format!(
                "its key has {} bytes, past the limit of {KEY_BYTES} ({}); choose a shorter key",
                key.len(),
                KEY_BYTES.flag()
            ));
        }
        Ok(key)
    }

    /// None if any record has no key. Otherwise the rest of the batch need not be copied.
    fn all_keys(&self, input: &Batch) -> Option<Column> {
        let mut keys = Column::with_room(input.len(), 16 * input.len());
        for row in input.rows() {
            keys.push(Some(&self.key_of(&row).ok()?));
        }
        Some(keys)
    }
}

impl Operator for Key {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let keys_are_fine =
            || input.keys.iter().all(|key| key.is_some_and(|key| key.len() <= KEY_BYTES.get()));
        let has_skips = self.skips_nulls && input.values.iter().any(|value| value.is_none());
        if self.rekey.is_none() && !has_skips && keys_are_fine() {
            return Ok(cx.pass_on(input));
        }
        if !has_skips && let Some(keys) = self.all_keys(input) {
            input.keys = keys;
            return Ok(cx.pass_on(input));
        }
        cx.given = Batch::sized_like(input);
        for (index, row) in input.rows().enumerate() {
            match self.key_of(&row) {
                _ if self.skips_nulls && row.value.is_none() => cx.counters.skipped += 1,
                Ok(key) => cx.given.push(Row { key: Some(&key), ..row }),
                // It was a dead letter when it was added, so there is nothing to take back.
                Err(_) if row.stamp.retracted => {}
                Err(reason) => cx.fail(index, &row, reason),
            }
        }
        Ok(input.len())
    }
}
