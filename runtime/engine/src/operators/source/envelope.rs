//! Taking a payload out of its envelope, and finding its key in either.

use std::borrow::Cow;

use brooklet_plan::definition;
use brooklet_record::batch::Row;
use brooklet_record::fields::{self, Envelope, Field, Lack, Locator, Spelling};

use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Puts the payload in place of the record's value, and returns the envelope that it was in.
#[inline(always)]
pub(super) fn unwrap<'a>(
    source: &'a definition::Source,
    row: &mut Row<'a>,
) -> Result<Option<Envelope<'a>>, String> {
    // Some producers mark every text, and JSON's readers refuse that.
    if let Some(json) = row.value.and_then(|value| value.strip_prefix(BYTE_ORDER_MARK))
        && matches!(json.trim_ascii_start(), [b'{' | b'[', ..])
    {
        row.value = Some(json);
    }
    let (Some(value), Some(document)) = (&source.value, row.value) else { return Ok(None) };
    match fields::find(document, value) {
        Ok(Some(found)) => row.value = (!found.is_null()).then(|| found.raw()),
        _ => {
            let locator = Locator::Value(value.clone());
            let lack = locator.look(row).err().map(|lack| lack.to_string());
            return Err(format!("the value {}", lack.unwrap_or_default()));
        }
    }
    Ok(Some(Envelope { document, value }))
}

/// A delete must not take a field of its envelope for one that rows have themselves.
pub(super) struct KeyFinder {
    entry: StateKey,
    /// For each part of the key: whether a payload has had it.
    is_in_rows: Vec<bool>,
    stored: Vec<bool>,
}

impl KeyFinder {
    pub(super) fn load(
        source: &definition::Source,
        space: Space,
        state: &mut dyn State,
    ) -> Result<KeyFinder, StateError> {
        let parts = source.value.as_ref().and(source.key.as_ref()).map_or(0, Field::part_count);
        let entry = space.area(Area::KeyInRows);
        let stored = if parts > 0 { entry.get(state)?.unwrap_or_default() } else { Vec::new() };
        let stored = Vec::from_iter((0..parts).map(|part| stored.get(part) == Some(&1)));
        Ok(KeyFinder { entry, is_in_rows: stored.clone(), stored })
    }

    #[inline(always)]
    pub(super) fn find<'r>(
        &mut self,
        (field, spelling): (&'r Field, Spelling),
        row: &Row<'r>,
        envelope: Option<Envelope<'r>>,
    ) -> Result<Cow<'r, [u8]>, Lack<'r>> {
        match envelope {
            None => field.key(row, spelling),
            Some(envelope) => field.key_by(spelling, |index, locator| {
                envelope.look_for_key(locator, row, &mut self.is_in_rows[index])
            }),
        }
    }

    pub(super) fn save(self, state: &mut dyn State) -> Result<(), StateError> {
        match self.is_in_rows == self.stored {
            true => Ok(()),
            false => {
                state.put(&self.entry, &Vec::from_iter(self.is_in_rows.into_iter().map(u8::from)))
            }
        }
    }
}
