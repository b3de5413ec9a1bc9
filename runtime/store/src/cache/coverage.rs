use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

/// What a range costs beyond its two keys.
const RANGE_BYTES: usize = 96;

/// The key before which a range ends; none if it has no end.
type End = Option<Box<[u8]>>;

/// The ranges of keys in which the cache knows of everything that is on disk.
///
/// Inside them a miss or a scan needs no disk. That also steps over the disk's tombstones, such as
/// those at the head of a queue, which would otherwise be read again by every scan.
#[derive(Default)]
pub(crate) struct Coverage {
    everything: bool,
    /// By first key. No two touch.
    ranges: BTreeMap<Box<[u8]>, End>,
    bytes: usize,
}

impl Coverage {
    pub(crate) fn everything() -> Coverage {
        Coverage { everything: true, ..Coverage::default() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The end of the range that holds `key`, if one does.
    pub(crate) fn end(&self, key: &[u8]) -> Option<Bound<&[u8]>> {
        if self.everything {
            return Some(Unbounded);
        }
        match self.ranges.range::<[u8], _>((Unbounded, Included(key))).next_back()?.1 {
            None => Some(Unbounded),
            Some(end) => (key < &**end).then_some(Excluded(&**end)),
        }
    }

    pub(crate) fn add(&mut self, start: &[u8], mut end: End) {
        let mut start = Box::<[u8]>::from(start);
        while let Some((other_start, other_end)) = self.take_touching(&start, end.as_deref()) {
            start = start.min(other_start);
            end = end.zip(other_end).map(|(one, other)| one.max(other));
        }
        if start.is_empty() && end.is_none() {
            *self = Coverage::everything();
        } else {
            self.bytes += range_bytes(&start, &end);
            self.ranges.insert(start, end);
        }
    }

    fn take_touching(&mut self, start: &[u8], end: Option<&[u8]>) -> Option<(Box<[u8]>, End)> {
        let up_to_end = (Unbounded, end.map_or(Unbounded, Included));
        let (last_start, last_end) = self.ranges.range::<[u8], _>(up_to_end).next_back()?;
        if last_end.as_deref().is_some_and(|last_end| last_end < start) {
            return None;
        }
        self.bytes -= range_bytes(last_start, last_end);
        self.ranges.remove_entry(&last_start.clone())
    }
}

fn range_bytes(start: &[u8], end: &End) -> usize {
    RANGE_BYTES + start.len() + end.as_ref().map_or(0, |end| end.len())
}
