//! The records that were last written to a topic.
//!
//! A result's timestamp is its event time, which a redrive or a backfill puts in the past. What
//! tells when it was written is the broker's marker at the end of its transaction.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use brooklet_record::time::Time;

use super::{StoredRecord, Tail, records_of};
use crate::{Cluster, Fetched, Mark, Result};

/// Older records make way beyond this, however many were asked for.
const HELD_BYTES: usize = 32 << 20;
/// An open transaction hides what follows it, so the end may not be reached.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct PartitionEnd {
    records: VecDeque<StoredRecord>,
    bytes: usize,
    markers: BTreeMap<i64, Time>,
}

impl PartitionEnd {
    fn add(&mut self, run: &Fetched, most: usize) {
        self.markers.extend(run.markers.iter().copied());
        for stored in records_of(run) {
            self.bytes += stored.record.row().bytes();
            self.records.push_back(stored);
        }
        while self.records.len() > most {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        self.bytes -= self.records.pop_front().map_or(0, |it| it.record.row().bytes());
    }

    /// Each with a time of writing that is no earlier than that of those before it.
    fn timed(self) -> impl Iterator<Item = (Time, StoredRecord)> {
        let (PartitionEnd { records, markers, .. }, mut written) = (self, Time::NONE);
        records.into_iter().map(move |stored| {
            let committed = markers.range(stored.offset..).next().map(|(_, time)| *time);
            written = written.max(committed.unwrap_or(stored.record.time));
            (written, stored)
        })
    }
}

impl Cluster {
    /// About the last `count` committed records of a topic, in the order of their writing.
    pub fn latest(&self, topic: &str, count: usize) -> Result<Vec<StoredRecord>> {
        let partitions = self.partitions(topic)?;
        let (ends, mut starts) =
            (self.offsets(&partitions, Mark::End)?, self.offsets(&partitions, Mark::Beginning)?);
        for (partition, start) in &mut starts {
            // A transaction's marker takes an offset too, at worst one for each record.
            *start = (ends[partition] - 2 * count as i64 - 8).max(*start);
        }
        let (mut tail, began) = (Tail::new(self, starts, ends)?, Instant::now());
        let mut held = BTreeMap::<u32, PartitionEnd>::new();
        while !tail.is_at_end() && began.elapsed() < PATIENCE {
            for run in tail.runs(Duration::from_millis(50))? {
                held.entry(run.partition).or_default().add(&run, count);
            }
            while held.values().map(|end| end.bytes).sum::<usize>() > HELD_BYTES {
                held.values_mut()
                    .max_by_key(|end| end.bytes)
                    .into_iter()
                    .for_each(PartitionEnd::drop_oldest);
            }
        }
        let mut records = Vec::from_iter(held.into_values().flat_map(PartitionEnd::timed));
        records.sort_by_key(|(written, _)| *written);
        let older = records.len().saturating_sub(count);
        Ok(records.into_iter().skip(older).map(|(_, stored)| stored).collect())
    }
}
