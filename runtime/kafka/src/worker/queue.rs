//! What has been fetched from one partition for one task, and not yet given to it.

use std::collections::VecDeque;
use std::time::Duration;

use brooklet_record::batch::Stamp;
use brooklet_record::time::Time;

use crate::Fetched;

/// How long others wait for a partition that should have more. Its leader may be down.
const PATIENCE: Duration = Duration::from_secs(2);

/// News of other workers is up to a commit and a review old, which this many reviews cover.
const REVIEWS_OF_LEAD: usize = 6;

#[derive(Default)]
pub(super) struct Queue {
    runs: VecDeque<Fetched>,
    bytes: usize,
    /// How much longer the reader waits for more; zero once the partition is seen at its end.
    patience: Duration,
    /// The partition's highest time at each of the last reviews.
    history: VecDeque<Time>,
    /// It has long been ahead of a partition with a backlog that another worker reads.
    pub(super) outruns_others: bool,
    /// It is ahead of a partition that has a backlog, and waits for that one.
    pub(super) is_held: bool,
    /// The timestamp of the last record that the task was given.
    pub(super) last_read: Time,
}

pub(super) fn size(run: &Fetched) -> usize {
    run.batch.bytes() + run.batch.len() * size_of::<Stamp>()
}

impl Queue {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where fetching goes on, given the task's `position`.
    pub(super) fn end(&self, position: i64) -> i64 {
        self.runs.back().map_or(position, |run| run.next_offset)
    }

    pub(super) fn expect_more(&mut self) {
        self.patience = PATIENCE;
    }

    pub(super) fn note_wait(&mut self, waited: Duration) {
        self.patience = self.patience.saturating_sub(waited);
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.runs.is_empty() || !self.patience.is_zero()
    }

    /// `slowest` is the lowest time among other workers' partitions with a backlog.
    pub(super) fn review(&mut self, highest: Time, slowest: Time) {
        self.history.push_back(highest);
        let earlier = (self.history.len() > REVIEWS_OF_LEAD).then(|| self.history.pop_front());
        self.outruns_others = earlier.flatten().is_some_and(|earlier| earlier > slowest);
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.is_held && !self.runs.is_empty()
    }

    /// Adds the part of `run` that is new. Where two tasks read one partition, the reader fetches
    /// from the earlier of their places.
    pub(super) fn push(&mut self, mut run: Fetched, position: i64) {
        if run.reaches_end {
            self.patience = Duration::ZERO;
        } else {
            self.expect_more();
        }
        let end = self.end(position);
        let is_new = |stamp: &Stamp| stamp.origin.is_some_and(|origin| origin.offset >= end);
        if !run.batch.stamps().first().is_none_or(is_new) {
            run.batch = run.batch.rows().filter(|row| is_new(&row.stamp)).collect();
        }
        if run.next_offset > end {
            self.bytes += size(&run);
            self.runs.push_back(run);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Fetched> {
        let run = self.runs.pop_front()?;
        self.bytes -= size(&run);
        self.last_read = run.batch.stamps().last().map_or(self.last_read, |stamp| stamp.time);
        Some(run)
    }
}
