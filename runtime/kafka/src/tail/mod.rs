//! Reading a topic's committed records, outside any pipeline.

mod backwards;
mod newest;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brooklet_record::Record;
use brooklet_record::batch::{Row, WindowStamp, headers};
use brooklet_record::time::Time;

use crate::Mark;
use crate::{Cluster, Error, Partition, Reader, Result};

pub use self::backwards::Backwards;
pub use self::newest::LastRecords;

#[derive(Clone, Debug)]
pub struct StoredRecord {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
    pub record: Record,
}

/// Follows some topics.
pub struct Tail {
    cluster: Cluster,
    reader: Reader,
    positions: BTreeMap<Partition, i64>,
    /// Where each partition ended when reading began.
    ends: BTreeMap<Partition, i64>,
}

impl Cluster {
    pub fn tail(&self, topics: &[String], from_beginning: bool) -> Result<Tail> {
        let mut partitions = Vec::new();
        for topic in topics {
            partitions.extend(self.partitions(topic)?);
        }
        let ends = self.offsets(&partitions, Mark::End)?;
        let starts =
            if from_beginning { self.offsets(&partitions, Mark::Beginning)? } else { ends.clone() };
        Tail::new(self, starts, ends)
    }

    /// About the last `count` committed records of a topic, oldest first.
    pub fn latest(&self, topic: &str, count: usize) -> Result<Vec<StoredRecord>> {
        /// Older records make way beyond this, however many were asked for.
        const HELD_BYTES: usize = 32 << 20;
        let partitions = self.partitions(topic)?;
        let (ends, mut starts) =
            (self.offsets(&partitions, Mark::End)?, self.offsets(&partitions, Mark::Beginning)?);
        for (partition, start) in &mut starts {
            // A transaction's marker takes an offset too, at worst one for each record.
            *start = (ends[partition] - 2 * count as i64 - 8).max(*start);
        }
        let mut tail = Tail::new(self, starts, ends)?;
        // An open transaction hides what follows it, so the end may not be reached.
        let deadline = Instant::now() + Duration::from_secs(3);
        let mut records: Vec<StoredRecord> = Vec::new();
        while !tail.is_at_end() && Instant::now() < deadline {
            records.extend(tail.poll(Duration::from_millis(50))?);
            records.sort_by_key(|stored| (stored.record.time, stored.partition, stored.offset));
            let mut bytes = 0;
            let newest = records.iter().rev().take(count).take_while(|stored| {
                bytes += stored.record.row().bytes();
                bytes <= HELD_BYTES
            });
            records.drain(..records.len() - newest.count());
        }
        Ok(records)
    }
}

impl Tail {
    fn new(
        cluster: &Cluster,
        positions: BTreeMap<Partition, i64>,
        ends: BTreeMap<Partition, i64>,
    ) -> Result<Tail> {
        let mut reader = cluster.reader()?;
        reader.start(&positions);
        Ok(Tail { cluster: cluster.clone(), reader, positions, ends })
    }

    /// Whether all that was there at the start has been read.
    pub fn is_at_end(&self) -> bool {
        self.ends.iter().all(|(partition, end)| self.positions[partition] >= *end)
    }

    pub fn poll(&mut self, wait: Duration) -> Result<Vec<StoredRecord>> {
        let fetched = match self.reader.read(wait, 4096) {
            Err(Error::OutOfRange { topic, partition }) => {
                return self.catch_up((topic, partition)).map(|()| Vec::new());
            }
            fetched => fetched?,
        };
        let mut records = Vec::new();
        for run in fetched {
            records.extend(run.batch.rows().map(|row| StoredRecord {
                topic: run.topic.to_string(),
                partition: run.partition,
                offset: row.stamp.origin.map_or(0, |origin| origin.offset),
                record: with_window(&row),
            }));
            self.positions.insert((run.topic, run.partition), run.next.offset);
        }
        Ok(records)
    }

    /// Goes on at the oldest record that retention has left.
    fn catch_up(&mut self, partition: Partition) -> Result<()> {
        let oldest =
            self.cluster.offsets(std::slice::from_ref(&partition), Mark::Beginning)?[&partition];
        let gone = oldest - self.positions[&partition];
        tracing::warn!(
            "{} offsets of partition {} of {:?} were removed before they were read",
            gone.max(0),
            partition.1,
            partition.0
        );
        self.positions.insert(partition, oldest);
        *self = Tail::new(&self.cluster, self.positions.clone(), self.ends.clone())?;
        Ok(())
    }
}

/// The record, with the window that its headers tell in place of those headers.
fn with_window(row: &Row<'_>) -> Record {
    let text = |name| str::from_utf8(headers::last(row.headers, name)?).ok();
    let time = |name| text(name)?.parse().ok().map(Time);
    let window = || {
        Some(WindowStamp {
            start: time("window-start")?,
            end: time("window-end")?,
            is_final: text("window-final")?.parse().ok()?,
        })
    };
    let mut record = Record { window: window(), ..Record::from_row(row) };
    if record.window.is_some() {
        record.headers.clear();
        let others = headers::iter(row.headers).filter(|(name, _)| {
            !matches!(*name, b"window-start" | b"window-end" | b"window-final")
        });
        others.for_each(|(name, value)| headers::push(&mut record.headers, name, value));
    }
    record
}
