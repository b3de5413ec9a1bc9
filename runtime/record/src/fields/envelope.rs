//! Change events, whose payload is one field of an envelope.
//!
//! With `value = "after"`, `{"before": {"id": 7}, "after": null}` is the delete of row 7.

use super::locator::{Cause, Found, Lack, Locator, find};
use crate::batch::Row;

/// What envelopes call the row as it was, beside the row as it is.
const OLD_ROWS: [&str; 3] = ["before", "old", "OldImage"];

#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub document: &'a [u8],
    /// The path of the payload.
    pub value: &'a str,
}

impl<'a> Envelope<'a> {
    pub fn old_row(self) -> Option<&'a [u8]> {
        let parent = &self.value[..self.value.rfind('.').map_or(0, |dot| dot + 1)];
        OLD_ROWS.iter().find_map(|name| {
            let old = find(self.document, &format!("{parent}{name}")).ok()??;
            old.raw().starts_with(b"{").then(|| old.raw())
        })
    }

    /// A place in the payload, which is the value of `row`, or else in the envelope.
    pub fn look(self, locator: &'a Locator, row: &Row<'a>) -> Result<Found<'a>, Lack<'a>> {
        locator.look(row).or_else(|lack| match locator {
            Locator::Value(path) => locator.look_in(Some(self.document), path).map_err(|_| lack),
            _ => Err(lack),
        })
    }

    /// The same for a part of the key. `is_in_rows` remembers whether payloads have had the field.
    /// If so, an envelope's field of that name is another thing, and would delete another row.
    pub fn look_for_key(
        self,
        locator: &'a Locator,
        row: &Row<'a>,
        is_in_rows: &mut bool,
    ) -> Result<Found<'a>, Lack<'a>> {
        let Locator::Value(path) = locator else { return locator.look(row) };
        let lack = match locator.look(row) {
            Err(lack) if lack.cause != Cause::Null => lack,
            found => {
                *is_in_rows = true;
                return found;
            }
        };
        if row.value.is_none() {
            let in_row = self.path_in_row(path);
            let of_old_row = locator.look_in(self.old_row(), in_row).ok();
            if let Some(found) = of_old_row.or_else(|| locator.look_in_key(row, in_row)) {
                return Ok(found);
            }
        }
        match *is_in_rows {
            true => Err(lack),
            false => locator.look_in(Some(self.document), path).map_err(|_| lack),
        }
    }

    /// A part of the key that a changed row had before. Some envelopes give only what has changed.
    pub fn look_in_old_row(
        self,
        locator: &'a Locator,
        row: &Row<'a>,
    ) -> Result<Found<'a>, Lack<'a>> {
        let Locator::Value(path) = locator else { return locator.look(row) };
        match locator.look_in(self.old_row(), self.path_in_row(path)) {
            Err(lack) if lack.cause != Cause::Null => self.look(locator, row),
            found => found,
        }
    }

    /// `after.id` is the row's `id`.
    fn path_in_row(self, path: &str) -> &str {
        path.strip_prefix(self.value).and_then(|rest| rest.strip_prefix('.')).unwrap_or(path)
    }
}
