//! A record that stands for several, which were folded before a repartition.
//!
//! It is the last of them, as it was. Its partner holds which step they were folded for, how many
//! they were, and their accumulator. So it travels, waits and is redriven as any record is.

use brooklet_plan::id_of;
use brooklet_record::wire::{Reader, Write};

#[derive(Clone, Copy)]
pub(super) struct Partial<'a> {
    pub(super) records: u32,
    pub(super) accumulator: &'a [u8],
}

/// The step whose partials are meant. A later revision may show one to a step that is new, and to
/// that it is only a record.
#[derive(Clone, Copy)]
pub(super) struct Partials([u8; 4]);

impl Partials {
    pub(super) fn of(step: &str) -> Partials {
        Partials(id_of(step).to_be_bytes())
    }

    pub(super) fn write(self, partial: Partial<'_>, partner: &mut Vec<u8>) {
        self.0[..].clone_into(partner);
        partner.unsigned(partial.records.into());
        partner.extend_from_slice(partial.accumulator);
    }

    pub(super) fn read(self, partner: Option<&[u8]>) -> Option<Partial<'_>> {
        let mut rest = Reader(partner?.strip_prefix(&self.0)?);
        let records = rest.number().ok().filter(|records| *records > 0)?;
        Some(Partial { records, accumulator: rest.0 })
    }
}
