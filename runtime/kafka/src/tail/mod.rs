//! Reading a topic's committed records, outside any pipeline.

mod backwards;
mod latest;
mod newest;

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_record::Record;
use brooklet_record::batch::{Row, WindowStamp, headers};
use brooklet_record::time::Time;

use crate::Mark;
use crate::{Cluster, Error, Fetched, Partition, Reader, Result};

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
        Ok(self.runs(wait)?.iter().flat_map(records_of).collect())
    }

    fn runs(&mut self, wait: Duration) -> Result<Vec<Fetched>> {
        let runs = match self.reader.read(wait, 4096) {
            Err(Error::OutOfRange { topic, partition }) => {
                return self.catch_up((topic, partition)).map(|()| Vec::new());
            }
            runs => runs?,
        };
        let reached = runs.iter().map(|run| ((run.topic.clone(), run.partition), run.next.offset));
        self.positions.extend(reached);
        Ok(runs)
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

fn records_of(run: &Fetched) -> impl Iterator<Item = StoredRecord> {
    run.batch.rows().map(|row| StoredRecord {
        topic: run.topic.to_string(),
        partition: run.partition,
        offset: row.stamp.origin.map_or(0, |origin| origin.offset),
        record: with_window(&row),
    })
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
