//! One partition that a task reads: its place there, and what has been fetched ahead of that.

use std::collections::VecDeque;
use std::time::Duration;

use brooklet_kafka::Fetched;
use brooklet_record::batch::Stamp;
use brooklet_record::time::Time;

/// How long others wait for a partition that should have more. Its leader may be down.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Input {
    /// The offset after the last record that the task was given.
    pub(super) position: i64,
    /// It is the task's repartition topic, and no source.
    pub(super) is_inbox: bool,
    pub(super) is_fetching: bool,
    /// Its topic, which a pattern matched, has been deleted. It counts as at its end.
    pub(super) has_vanished: bool,
    /// It is ahead of a partition that has a backlog, and waits for that one.
    pub(super) is_held: bool,
    /// Its highest time at each of the last reviews of the pace.
    pub(super) recent_times: VecDeque<Time>,
    /// It has long been ahead of a partition with a backlog that another worker reads.
    pub(super) outruns_others: bool,
    /// The timestamp of the last record that the task was given.
    pub(super) last_read: Time,
    /// The partition's end at its last fetch, committed or not.
    pub(super) known_end: Option<i64>,
    /// About how much it held beyond its last fetch.
    pub(super) unfetched_bytes: usize,
    queue: VecDeque<Fetched>,
    queued_bytes: usize,
    /// How much longer more is waited for; zero once the partition is seen at its end.
    patience: Duration,
}

fn size(run: &Fetched) -> usize {
    run.batch.bytes() + run.batch.len() * size_of::<Stamp>()
}

impl Input {
    pub(super) fn at(position: i64, is_inbox: bool) -> Input {
        Input { position, is_inbox, ..Input::default() }
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// Where fetching goes on.
    pub(super) fn fetch_offset(&self) -> i64 {
        self.queue.back().map_or(self.position, |run| run.next_offset)
    }

    pub(super) fn expect_more(&mut self) {
        self.patience = PATIENCE;
    }

    pub(super) fn note_wait(&mut self, waited: Duration) {
        self.patience = self.patience.saturating_sub(waited);
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.queue.is_empty() || !self.patience.is_zero()
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.is_held && !self.queue.is_empty()
    }

    /// Adds the part of `run` that is new. Where two tasks read one partition, it is fetched from
    /// the earlier of their places.
    pub(super) fn push(&mut self, mut run: Fetched) {
        // Where it reaches the end, the rest is another's open transaction.
        let unfetched = if run.reaches_end { 0 } else { run.high_watermark - run.next_offset };
        let record_bytes = size(&run) / run.batch.len().max(1);
        self.unfetched_bytes = usize::try_from(unfetched).unwrap_or(0).saturating_mul(record_bytes);
        self.known_end = Some(run.high_watermark);
        self.patience = if run.reaches_end { Duration::ZERO } else { PATIENCE };
        let end = self.fetch_offset();
        let is_new = |stamp: &Stamp| stamp.origin.is_some_and(|origin| origin.offset >= end);
        if !run.batch.stamps().first().is_none_or(is_new) {
            run.batch = run.batch.rows().filter(|row| is_new(&row.stamp)).collect();
        }
        if run.next_offset > end {
            self.queued_bytes += size(&run);
            self.queue.push_back(run);
        }
    }

    /// The next records for the task, which moves its position past them.
    pub(super) fn pop(&mut self) -> Option<Fetched> {
        let run = self.queue.pop_front()?;
        self.queued_bytes -= size(&run);
        self.last_read = run.batch.stamps().last().map_or(self.last_read, |stamp| stamp.time);
        self.position = run.next_offset;
        Some(run)
    }
}
