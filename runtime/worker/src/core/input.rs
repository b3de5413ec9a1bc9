//! One partition that a task reads: its place there, and what has been fetched ahead of that.

use std::collections::VecDeque;
use std::time::Duration;

use brooklet_kafka::{Fetched, Position, TopicUuid};
use brooklet_record::batch::{Batch, Stamp};
use brooklet_record::time::Time;

/// How long others wait for a partition that should have more. Its leader may be down.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Input {
    /// After the last record that the task was given.
    pub(super) position: Position,
    /// It is the task's repartition topic, and no source.
    pub(super) is_inbox: bool,
    pub(super) is_fetching: bool,
    /// It has been deleted, and the pipeline can do without it. It counts as at its end.
    pub(super) has_vanished: bool,
    /// The offset before which its source ends.
    pub(super) end: Option<i64>,
    /// The task has been given all that it will ever get.
    pub(super) has_ended: bool,
    /// For now it is neither fetched nor given to the task.
    pub(super) is_suspended: bool,
    /// It is ahead of a partition that has a backlog, and waits for that one.
    pub(super) is_held: bool,
    /// Its highest time before the records that the task was last given.
    pub(super) time_before_last_run: Time,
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
    /// How many records of the first run the task has been given.
    taken: usize,
    queued_bytes: usize,
    /// How much longer more is waited for; zero once the partition is seen at its end.
    patience: Duration,
}

fn size(run: &Fetched) -> usize {
    run.batch.bytes() + run.batch.len() * size_of::<Stamp>()
}

impl Input {
    pub(super) fn at(position: Position, is_inbox: bool) -> Input {
        Input { position, is_inbox, ..Input::default() }
    }

    /// Drops what has been fetched, and has fetching begin again.
    pub(super) fn move_to(&mut self, position: Position) {
        // An end means nothing in a log that has been replaced or truncated.
        let is_same_log = !TopicUuid::differ(self.position.topic_id, position.topic_id)
            && position.offset >= self.position.offset;
        *self =
            Input { end: self.end.filter(|_| is_same_log), ..Input::at(position, self.is_inbox) };
    }

    pub(super) fn close(&mut self) {
        *self = Input { end: self.end, has_ended: true, ..Input::at(self.position, self.is_inbox) };
    }

    /// Whether nothing more is to be fetched.
    pub(super) fn is_closed(&self) -> bool {
        self.has_vanished || self.has_ended
    }

    /// Whether it has just been read to its end, and has yet to be closed.
    pub(super) fn is_at_end(&self) -> bool {
        !self.has_ended
            && !self.is_suspended
            && self.end.is_some_and(|end| self.position.offset >= end)
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// Where fetching goes on.
    pub(super) fn fetch_position(&self) -> Position {
        self.queue.back().map_or(self.position, |run| run.next)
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

    /// More than the one run that a partition which keeps up may have waiting.
    pub(super) fn has_long_backlog(&self) -> bool {
        self.queue.len() > 1 || !self.patience.is_zero()
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.is_held && !self.is_suspended && !self.queue.is_empty()
    }

    /// Adds the part of `run` that is new. Where two tasks read one partition, it is fetched from
    /// the earlier of their places.
    pub(super) fn push(&mut self, mut run: Fetched) {
        if TopicUuid::differ(self.position.topic_id, run.next.topic_id) {
            return;
        }
        self.position.topic_id = self.position.topic_id.or(run.next.topic_id);
        // Where it reaches the end, the rest is another's open transaction.
        let unfetched = if run.reaches_end { 0 } else { run.high_watermark - run.next.offset };
        let record_bytes = size(&run) / run.batch.len().max(1);
        self.unfetched_bytes = usize::try_from(unfetched).unwrap_or(0).saturating_mul(record_bytes);
        self.known_end = Some(run.high_watermark);
        self.patience = if run.reaches_end { Duration::ZERO } else { PATIENCE };
        let end = self.fetch_position().offset;
        let is_new = |stamp: &Stamp| stamp.origin.is_some_and(|origin| origin.offset >= end);
        if !run.batch.stamps().first().is_none_or(is_new) {
            run.batch = run.batch.rows().filter(|row| is_new(&row.stamp)).collect();
        }
        if run.next.offset > end {
            self.queued_bytes += size(&run);
            self.queue.push_back(run);
        }
    }

    /// The next records for the task, which moves its position past them. It is given as many as
    /// fit in `most_bytes`, and at least one unless its end comes first.
    pub(super) fn pop(&mut self, most_bytes: usize) -> Option<Batch> {
        let (Fetched { batch: whole, next, .. }, first) = (self.queue.front()?, self.taken);
        let full_at = whole.bytes_before(first).saturating_add(most_bytes);
        let end = match whole.bytes() <= full_at {
            true => whole.len(),
            false => (first + 1..whole.len())
                .find(|end| whole.bytes_before(end + 1) > full_at)
                .unwrap_or(whole.len()),
        };
        let is_before_end = |stamp: &Stamp| {
            stamp.origin.zip(self.end).is_none_or(|(origin, end)| origin.offset < end)
        };
        let end = first + whole.stamps()[first..end].partition_point(is_before_end);
        let rest = whole.stamps().get(end).and_then(|stamp| stamp.origin);
        self.position = rest.map_or(*next, |rest| Position {
            offset: rest.offset,
            leader_epoch: None,
            ..*next
        });
        let mut part = Batch::default();
        let is_whole = first == 0 && rest.is_none();
        if !is_whole {
            part.extend(whole, first..end);
        }
        self.taken = end;
        if let Some(run) = self.queue.pop_front_if(|_| rest.is_none()) {
            (self.taken, self.queued_bytes) = (0, self.queued_bytes - size(&run));
            part = if is_whole { run.batch } else { part };
        }
        self.last_read = part.stamps().last().map_or(self.last_read, |stamp| stamp.time);
        Some(part)
    }
}
