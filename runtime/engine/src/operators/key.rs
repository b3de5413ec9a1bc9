//! Gives records the key that a step works by, so that later nodes can rely on having one.

use std::borrow::Cow;

use brooklet_plan::definition::Rekey;
use brooklet_plan::{KeyCheck, NullKey};
use brooklet_record::batch::{Batch, Column, Row};
use brooklet_record::fields::{self, Cause, Spelling};
use brooklet_record::limits::KEY_BYTES;

use super::{Context, Operator, Stop};
use crate::Skip;

const NULL_KEY: &str = "the record's key is null; name a field that it has with \"key\", or put all records in one group with global = true";

pub(super) struct Key {
    pub(super) check: KeyCheck,
    pub(super) spelling: Spelling,
}

impl Key {
    /// None for a null key that does not fail its record.
    #[inline]
    fn key_of<'a>(&'a self, row: &Row<'a>) -> Result<Option<Cow<'a, [u8]>>, String> {
        let null_key = self.check.null_key;
        let key = match &self.check.rekey {
            Some(Rekey::Field(field)) => match field.key(row, self.spelling) {
                Ok(key) => key,
                Err(lack) if lack.is_null() && null_key != NullKey::Fails => return Ok(None),
                Err(lack) if lack.cause == Cause::Missing && null_key == NullKey::Passes => {
                    return Ok(None);
                }
                Err(lack) => return Err(format!("the key {lack}")),
            },
            Some(Rekey::Global) => Cow::Borrowed(&b"all"[..]),
            None if row.key.is_none() && null_key != NullKey::Fails => return Ok(None),
            None => Cow::Borrowed(row.key.ok_or(NULL_KEY)?),
        };
        if key.len() > KEY_BYTES.get() {
            return Err(format!(
                "its key has {} bytes, past the limit of {KEY_BYTES} ({}); choose a shorter key",
                key.len(),
                KEY_BYTES.flag()
            ));
        }
        Ok(Some(key))
    }

    /// None if any record has no key. Otherwise the rest of the batch need not be copied.
    fn all_keys(&self, input: &Batch) -> Option<Column> {
        let mut keys = Column::with_room(input.len(), 16 * input.len());
        for row in input.rows() {
            keys.push(Some(&self.key_of(&row).ok()??));
        }
        Some(keys)
    }

    /// This is the last moment at which a row has the key that it came with.
    fn identify_rows(input: &mut Batch) {
        for index in 0..input.len() {
            let id = fields::row_id(input.keys.get(index), input.values.get(index));
            input.stamps[index].origin.iter_mut().for_each(|origin| origin.row_id = id);
        }
    }
}

impl Operator for Key {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let KeyCheck { rekey, skips_nulls, null_key, makes_rows } = &self.check;
        if *makes_rows && rekey.is_some() {
            Key::identify_rows(input);
        }
        let rows = input.len();
        if *null_key == NullKey::Skipped {
            cx.tally.note_search(rows, rows);
        }
        let keys_are_fine =
            || input.keys.iter().all(|key| key.is_some_and(|key| key.len() <= KEY_BYTES.get()));
        let has_skips = *skips_nulls && input.values.iter().any(|value| value.is_none());
        if rekey.is_none() && !has_skips && keys_are_fine() {
            return Ok(cx.pass_on(input));
        }
        if !has_skips && let Some(keys) = self.all_keys(input) {
            input.keys = keys;
            return Ok(cx.pass_on(input));
        }
        cx.given = Batch::sized_like(input);
        for (index, row) in input.rows().enumerate() {
            if *skips_nulls && row.value.is_none() {
                cx.skip(Skip::NullValue, 1);
                continue;
            }
            match self.key_of(&row) {
                Ok(None) if *null_key == NullKey::Skipped => {
                    cx.skip(Skip::NullKey, 1);
                    cx.tally.paired -= 1;
                }
                Ok(key) => cx.given.push(Row { key: key.as_deref(), ..row }),
                // It was a dead letter when it was added, so there is nothing to take back.
                Err(_) if row.stamp.retracted => {}
                Err(reason) => cx.fail(index, &row, reason),
            }
        }
        Ok(rows)
    }
}
