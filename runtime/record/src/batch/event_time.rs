//! The header that holds a record's time where its Kafka timestamp cannot.
//!
//! A broker deletes records by their timestamps, so a result with an old time could be gone within
//! minutes of being written. A sink raises such a timestamp, and a source takes the time back.

use super::{Batch, Column, headers};
use crate::time::Time;

const NAME: &str = "brooklet-event-time";

pub fn push(packed: &mut Vec<u8>, time: Time) {
    headers::push(packed, NAME.as_bytes(), Some(time.0.to_string().as_bytes()));
}

fn read(packed: &[u8]) -> Option<Time> {
    str::from_utf8(headers::last(packed, NAME)?).ok()?.parse().ok().map(Time)
}

/// Gives each record that has the header its time, and takes the header away.
pub fn restore(batch: &mut Batch) {
    let has_header = |packed: &[u8]| headers::last(packed, NAME).is_some();
    if batch.headers.data().is_empty() || !batch.headers.iter().flatten().any(has_header) {
        return;
    }
    let (mut stripped, mut rest) = (Column::default(), Vec::new());
    for (packed, stamp) in batch.headers.iter().zip(&mut batch.stamps) {
        let packed = packed.unwrap_or_default();
        stamp.time = read(packed).unwrap_or(stamp.time);
        headers::copy_unless(packed, |name| name == NAME.as_bytes(), &mut rest);
        stripped.push(Some(&rest));
    }
    batch.headers = stripped;
}
