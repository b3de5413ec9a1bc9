//! What the markers in a fetch say about its transactions.
//!
//! A broker lists the aborted transactions among the records that it gives, but its list can be
//! short. A replica that catches up appends many batches at once, and notes each abort among them as
//! if all up to another producer's next transaction were settled. Once it leads, its search stops
//! at that abort, and misses later ones before the other transaction. So markers count too, and a
//! transaction whose marker has not been fetched waits for it, or until the list can be trusted.

use std::collections::BTreeMap;

use crate::records::{Damage, Header, Records};

/// The most that a replica appends at once, by Kafka's default. A fetch that goes so far beyond the
/// start of a transaction lists it if it was aborted.
const REPLICA_APPEND_BYTES: usize = 1 << 20;
/// A marker's key is a version and a type, and this type is an abort's.
const ABORT: [u8; 2] = [0, 0];

/// A producer's batches since its last marker.
struct Unended {
    first_byte: usize,
    first_offset: i64,
    next_offset: i64,
}

/// Whether the control batch that `records` has open is an abort's marker.
pub(super) fn is_abort(records: &mut Records) -> Result<bool, Damage> {
    let key = if records.left() > 0 { records.next()?.1.key } else { None };
    Ok(key.and_then(|key| key.get(2..4)) == Some(&ABORT))
}

/// Adds to `aborts` the first offset and the producer of each transaction that a marker in `stored`
/// aborts. Gives the byte and the offset from which it is too early to tell, if there is one.
pub(super) fn find(stored: &[u8], aborts: &mut Vec<(i64, i64)>) -> Option<(usize, i64)> {
    let (mut unended, mut last_markers) = (BTreeMap::<i64, Unended>::new(), BTreeMap::new());
    let (mut at, mut records, listed) = (0, Records::default(), aborts.len());
    while let Ok(Some(header)) = Header::read(&stored[at..]) {
        let Header { producer, first_offset, next_offset, .. } = header;
        if header.is_control() {
            last_markers.insert(producer, first_offset);
            // A damaged marker is reported when the reader comes to it.
            if let Some(ended) = unended.remove(&producer)
                && records
                    .open(header, &stored[at..])
                    .and_then(|()| is_abort(&mut records))
                    .unwrap_or(false)
            {
                aborts.push((ended.first_offset, producer));
            }
        } else if header.is_transactional() {
            let begun = Unended { first_byte: at, first_offset, next_offset };
            unended.entry(producer).or_insert(begun).next_offset = next_offset;
        }
        at += header.bytes;
    }
    let is_in_doubt = |(producer, batches): &(i64, Unended)| {
        let since = last_markers.get(producer).copied().unwrap_or(i64::MIN);
        let is_this = |(first, of): &(i64, i64)| {
            of == producer && (since..batches.next_offset).contains(first)
        };
        at - batches.first_byte < REPLICA_APPEND_BYTES && !aborts[..listed].iter().any(is_this)
    };
    unended.into_iter().filter(is_in_doubt).map(|(_, it)| (it.first_byte, it.first_offset)).min()
}
