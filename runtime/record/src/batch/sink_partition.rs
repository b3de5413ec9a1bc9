//! The header that says which partition of its sink a record goes to.
//!
//! As a header, a function's choice passes through later steps, repartitions and dead letters. It
//! is taken off before the record is written.

use super::{Batch, headers};
use crate::text::quote;

const NAME: &str = "brooklet-sink-partition";

pub fn push(packed: &mut Vec<u8>, partition: u32) {
    headers::push(packed, NAME.as_bytes(), Some(partition.to_string().as_bytes()));
}

pub fn read(packed: &[u8]) -> Result<Option<u32>, String> {
    let number = |text: &[u8]| {
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| {
            format!("its header {NAME} holds {}, not a partition's number", quote(text))
        })
    };
    headers::last(packed, NAME).map(number).transpose()
}

pub fn is_in(batch: &Batch) -> bool {
    !batch.headers.data().is_empty()
        && batch.headers.iter().flatten().any(|packed| headers::last(packed, NAME).is_some())
}

/// Makes `rest` all other headers.
pub fn strip(packed: &[u8], rest: &mut Vec<u8>) {
    headers::copy_unless(packed, |name| name == NAME.as_bytes(), rest);
}
