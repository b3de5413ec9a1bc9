//! Records of a restore that has outgrown the cache, on their way to the disk.
//!
//! Nothing is looked up during a restore. A flat buffer holds several times what the cache can, so
//! the disk gets fewer and larger writes to merge.

use std::ops::Range;

#[derive(Default)]
pub(crate) struct Replay {
    bytes: Vec<u8>,
    records: Vec<Record>,
}

struct Record {
    start: usize,
    key_length: u32,
    /// None for a delete.
    value_length: Option<u32>,
}

impl Record {
    fn key(&self) -> Range<usize> {
        self.start..self.start + self.key_length as usize
    }
}

impl Replay {
    /// With the list that [`Self::latest`] will make.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len() + self.records.len() * (size_of::<Record>() + 4 * size_of::<usize>())
    }

    pub(crate) fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.records.push(Record {
            start: self.bytes.len(),
            key_length: key.len() as u32,
            value_length: value.map(|value| value.len() as u32),
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    /// The last value of each key, in key order.
    pub(crate) fn latest(&mut self) -> Vec<(&[u8], Option<&[u8]>)> {
        let bytes = &self.bytes;
        self.records.sort_unstable_by(|a, b| {
            bytes[a.key()].cmp(&bytes[b.key()]).then(b.start.cmp(&a.start))
        });
        self.records.dedup_by(|a, b| bytes[a.key()] == bytes[b.key()]);
        let read = |record: &Record| {
            let rest = &bytes[record.key().end..];
            (&bytes[record.key()], record.value_length.map(|length| &rest[..length as usize]))
        };
        self.records.iter().map(read).collect()
    }
}
