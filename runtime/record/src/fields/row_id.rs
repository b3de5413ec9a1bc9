//! Which row of a database a change is about.
//!
//! A table that is keyed by `email` can hold only one of two customers with the same address. The
//! delete of the other must leave it alone. Their Kafka keys, such as `{"id": 7}`, tell them apart.

use std::num::NonZeroU32;

use brooklet_json::Json;

use super::locator::find;
use crate::partitioner::murmur2;

/// A hash of the Kafka key, if that is an object of the row's own fields. A tombstone has no row.
pub fn row_id(kafka_key: Option<&[u8]>, row: Option<&[u8]>) -> Option<NonZeroU32> {
    let key = kafka_key.filter(|key| key.starts_with(b"{"))?;
    // Kafka Connect may wrap it.
    let key = match [find(key, "schema").ok()?, find(key, "payload").ok()?] {
        [Some(_), Some(payload)] => payload,
        _ => Json::parse(key).ok()?,
    };
    if let Some(row) = row {
        for (name, value) in key.members().ok()? {
            let own = find(row, str::from_utf8(&name.text().ok()?).ok()?).ok()??;
            if own.canonical_text().ok()? != value.canonical_text().ok()? {
                return None;
            }
        }
    }
    NonZeroU32::new(murmur2(&key.canonical_text().ok()?))
}
