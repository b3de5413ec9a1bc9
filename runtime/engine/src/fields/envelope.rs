//! Change events, whose payload is one field of an envelope.
//!
//! With `value = "after"`, `{"before": {"id": 7}, "after": null}` is the delete of row 7.

use super::place::{Cause, Found, Lack, Place, find};
use crate::batch::Row;

/// What envelopes call the row as it was, beside the row as it is.
const OLD_ROWS: [&str; 3] = ["before", "old", "OldImage"];

#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub(crate) document: &'a [u8],
    /// The path of the payload.
    pub(crate) value: &'a str,
}

impl<'a> Envelope<'a> {
    pub(crate) fn old_row(self) -> Option<&'a [u8]> {
        let parent = &self.value[..self.value.rfind('.').map_or(0, |dot| dot + 1)];
        OLD_ROWS.iter().find_map(|name| {
            let old = find(self.document, &format!("{parent}{name}")).ok()??;
            old.raw().starts_with(b"{").then(|| old.raw())
        })
    }

    /// A place in the payload, which is the value of `row`, or else in the envelope.
    pub(crate) fn look(self, place: &'a Place, row: &Row<'a>) -> Result<Found<'a>, Lack<'a>> {
        place.look(row).or_else(|lack| match place {
            Place::Value(path) => place.look_in(Some(self.document), path).map_err(|_| lack),
            _ => Err(lack),
        })
    }

    /// The same for a part of the key. `is_in_rows` remembers whether payloads have had the field.
    /// If so, an envelope's field of that name is another thing, and would delete another row.
    pub(crate) fn look_for_key(
        self,
        place: &'a Place,
        row: &Row<'a>,
        is_in_rows: &mut bool,
    ) -> Result<Found<'a>, Lack<'a>> {
        let Place::Value(path) = place else { return place.look(row) };
        let lack = match place.look(row) {
            Err(lack) if lack.cause != Cause::Null => lack,
            found => {
                *is_in_rows = true;
                return found;
            }
        };
        if row.value.is_none() {
            let in_row = self.path_in_row(path);
            let of_old_row = place.look_in(self.old_row(), in_row).ok();
            if let Some(found) = of_old_row.or_else(|| place.look_in_key(row, in_row)) {
                return Ok(found);
            }
        }
        match *is_in_rows {
            true => Err(lack),
            false => place.look_in(Some(self.document), path).map_err(|_| lack),
        }
    }

    /// `after.id` is the row's `id`.
    fn path_in_row(self, path: &str) -> &str {
        path.strip_prefix(self.value).and_then(|rest| rest.strip_prefix('.')).unwrap_or(path)
    }
}
