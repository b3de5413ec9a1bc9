//! Reading partitions from their ends towards their beginnings, which Kafka has no request for.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use brooklet_record::Record;

use crate::Mark;
use crate::{Cluster, Error, Partition, Reader, Result};

/// How long Kafka gets to deliver one stretch.
const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_STRETCH: i64 = 1 << 16;
/// What a record costs beside its bytes.
const OVERHEAD_BYTES: usize = 128;

/// Committed records with their offsets, oldest first.
pub(super) type Stretch = VecDeque<(i64, Record)>;

pub(super) fn weight(record: &Record) -> usize {
    record.row().bytes() + OVERHEAD_BYTES
}

/// Reads a stretch of each partition at a time, each longer than the last and just before it.
pub struct Backwards {
    reader: Reader,
    /// Only partitions that have offsets left.
    unread: BTreeMap<Partition, Range<i64>>,
    offsets_per_stretch: i64,
}

impl Backwards {
    /// A partition that is in `before` is read from below that offset.
    pub fn new(
        cluster: &Cluster,
        partitions: &[Partition],
        before: &BTreeMap<Partition, i64>,
        first_stretch: usize,
    ) -> Result<Backwards> {
        let ends = cluster.offsets(partitions, Mark::End)?;
        let mut unread = BTreeMap::new();
        for (partition, beginning) in cluster.offsets(partitions, Mark::Beginning)? {
            let end = ends[&partition].min(before.get(&partition).copied().unwrap_or(i64::MAX));
            if beginning < end {
                unread.insert(partition, beginning..end);
            }
        }
        let offsets_per_stretch = (first_stretch as i64).clamp(1, LONGEST_STRETCH);
        Ok(Backwards { reader: cluster.reader()?, unread, offsets_per_stretch })
    }

    /// The partitions that have more, each with the offset below which that is.
    pub fn unread(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.unread.iter().map(|(partition, offsets)| (partition, offsets.end))
    }

    pub fn is_finished(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn leave(&mut self, partition: &Partition) {
        self.unread.remove(partition);
    }

    /// The next stretch of each partition. Together they have about `bytes` at most, though one
    /// record of each always fits.
    pub fn next_stretches(&mut self, bytes: usize) -> Result<BTreeMap<Partition, Stretch>> {
        let share = bytes / self.unread.len().max(1);
        let start =
            |offsets: &Range<i64>| offsets.start.max(offsets.end - self.offsets_per_stretch);
        let mut starts: BTreeMap<_, _> =
            self.unread.iter().map(|(partition, it)| (partition.clone(), start(it))).collect();
        self.reader.start(&starts);
        let mut open: BTreeMap<_, _> = starts.keys().map(|it| (it.clone(), 0)).collect();
        let mut stretches: BTreeMap<Partition, Stretch> = BTreeMap::new();
        let (deadline, mut overflowed) = (Instant::now() + PATIENCE, false);
        while let Some(((topic, number), _)) = open.first_key_value() {
            if Instant::now() > deadline {
                return Err(Error::Unavailable(format!(
                    "Kafka did not deliver partition {number} of {topic:?} within {} s",
                    PATIENCE.as_secs()
                )));
            }
            for run in self.reader.read(Duration::from_millis(50), 4096)? {
                let partition = (run.topic, run.partition);
                let Some(held) = open.get_mut(&partition) else { continue };
                let end = self.unread[&partition].end;
                let stretch = stretches.entry(partition.clone()).or_default();
                for row in run.batch.rows() {
                    let offset = row.stamp.origin.map_or(0, |origin| origin.offset);
                    if offset < end {
                        let record = Record::from_row(&row);
                        *held += weight(&record);
                        stretch.push_back((offset, record));
                    }
                }
                while *held > share
                    && stretch.len() > 1
                    && let Some((offset, oldest)) = stretch.pop_front()
                {
                    *held -= weight(&oldest);
                    starts.insert(partition.clone(), offset + 1);
                    overflowed = true;
                }
                // An open transaction hides what follows it, and so ends the partition for now.
                if run.reaches_end || run.next.offset >= end {
                    open.remove(&partition);
                    self.reader.stop([&partition]);
                }
            }
        }
        for (partition, offsets) in &mut self.unread {
            offsets.end = starts[partition];
        }
        self.unread.retain(|_, offsets| !offsets.is_empty());
        self.offsets_per_stretch = match overflowed {
            true => (self.offsets_per_stretch / 2).max(2),
            false => (self.offsets_per_stretch * 8).min(LONGEST_STRETCH),
        };
        Ok(stretches)
    }
}
