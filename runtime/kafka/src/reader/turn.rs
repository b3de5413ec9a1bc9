//! What has come from one partition, and waits to be decoded.

use std::collections::VecDeque;
use std::sync::Arc;

use brooklet_record::batch::Batch;
use brooklet_record::time::Time;

use super::state::{Arrival, unreadable};
use crate::records::Records;
use crate::{Error, Partition, Position, Result};

/// Consecutive records of one partition. It has none if only the position moved.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    pub topic: Arc<str>,
    pub partition: u32,
    pub batch: Batch,
    /// Where reading goes on.
    pub next: Position,
    /// Compaction has removed records from among these, or from near them.
    pub has_holes: bool,
    /// The partition had nothing more to give just then.
    pub reaches_end: bool,
    /// Where the partition ended just then, committed or not.
    pub high_watermark: i64,
    /// The offset of each transaction's end among these, and the broker's time then.
    pub markers: Vec<(i64, Time)>,
}

pub(super) struct Turn {
    pub(super) partition: Partition,
    pub(super) arrivals: VecDeque<Result<Arrival>>,
    /// Lent while it is decoded, and for as long as it has an open batch.
    pub(super) records: Option<Records>,
}

impl Turn {
    pub(super) fn new(partition: Partition, arrival: Result<Arrival>) -> Turn {
        Turn { partition, arrivals: [arrival].into(), records: None }
    }

    fn next(&self) -> Option<&Arrival> {
        self.arrivals.front()?.as_ref().ok()
    }

    pub(super) fn error(&self) -> Option<&Error> {
        self.arrivals.front()?.as_ref().err()
    }

    pub(super) fn stored_bytes(&self) -> usize {
        self.next().map_or(0, |arrival| arrival.chunk.stored_bytes())
    }

    /// Whether it keeps its place before the others.
    pub(super) fn must_go_on(&self) -> bool {
        self.error().is_some() || self.next().is_some_and(|it| it.chunk.has_open_batch())
    }

    /// Gives up to `most` records. None if it has met an error.
    pub(super) fn take(&mut self, most: usize) -> Option<Fetched> {
        let Arrival { chunk, reaches_end, high_watermark, topic_id, .. } =
            self.arrivals.front_mut()?.as_mut().ok()?;
        let batch = match chunk.read(self.records.as_mut()?, most) {
            Ok(batch) => batch,
            Err(damage) => {
                self.arrivals[0] = Err(unreadable(&self.partition, chunk.next_offset, &damage));
                return None;
            }
        };
        let (offset, leader_epoch) = (chunk.next_offset, chunk.leader_epoch);
        let (topic, partition) = self.partition.clone();
        let run = Fetched {
            topic,
            partition,
            batch,
            next: Position { offset, topic_id: *topic_id, leader_epoch },
            has_holes: chunk.has_holes,
            reaches_end: *reaches_end,
            high_watermark: *high_watermark,
            markers: std::mem::take(&mut chunk.markers),
        };
        if chunk.is_finished() {
            self.arrivals.pop_front();
        }
        // What has arrived since is more to give.
        Some(Fetched { reaches_end: run.reaches_end && self.arrivals.is_empty(), ..run })
    }
}
