//! Making sure that a table's source sees every delete.
//!
//! Compaction drops a delete `delete.retention.ms` after it was written, at the earliest. A task
//! that has read a row, and then stays behind for longer than that, may never learn that the row is
//! gone. So each notes a time by which it had read all there was, and fails if it meets compacted
//! records too long after that.

use std::collections::BTreeMap;

use brooklet_kafka::Fetched;
use brooklet_record::time::{Span, Time};

use super::error::{Result, WorkerError};
use super::interval::Interval;
use super::protocol::{Now, Offsets, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::tasks::Tasks;

/// A task that keeps up is known to have done so within this.
const PRECISION: Span = Span::seconds(30);

#[derive(Default)]
pub(super) struct Tombstones {
    interval: Interval<10_000>,
    asked_at: Time,
    /// Where each task's partitions ended at some time.
    goals: BTreeMap<TaskId, (Time, Offsets)>,
}

impl Tombstones {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        if let Some(answer) = requests.take_answer(Purpose::Tombstones)? {
            for active in tasks.of_tables() {
                let ends = active.sources().filter_map(|(it, _)| answer.ends.get_key_value(it));
                let ends = Offsets::from_iter(ends.map(|(it, end)| (it.clone(), *end)));
                if !ends.is_empty() {
                    self.goals.entry(active.id).or_insert((self.asked_at, ends));
                }
            }
        }
        self.goals.retain(|id, (time, ends)| {
            let Some(active) = tasks.active.get_mut(id) else { return false };
            let mut inputs =
                ends.iter().filter_map(|(it, end)| Some((active.inputs.get(it)?, end)));
            if inputs.any(|(input, end)| input.position.offset < *end && !input.is_closed()) {
                return true;
            }
            // Each move costs a commit, so an idle table makes few.
            let kept = ends.keys().map(|(topic, _)| tasks.configs.of(topic).deletes_kept).min();
            let step = Span(kept.map_or(0, |kept| kept.0 / 8));
            if let Some(level_at) = active.level_at.as_mut().filter(|it| *time - **it > step) {
                (*level_at, tasks.is_dirty) = (*time, true);
            }
            false
        });
        if !requests.is_asking(Purpose::Tombstones) && self.interval.is_due(now) {
            let ends = tasks.of_tables().flat_map(|it| it.sources().map(|(it, _)| it.clone()));
            requests.ask(Purpose::Tombstones, Query { ends: ends.collect(), ..Query::default() });
            self.asked_at = now.wall;
        }
        Ok(())
    }
}

/// Fails if deletes may be missing from `run`, for a task that has rows from before it.
pub(super) fn check(run: &Fetched, tasks: &Tasks, now: Time) -> Result {
    if !run.has_holes {
        return Ok(());
    }
    let (partition, kept) =
        ((run.topic.clone(), run.partition), tasks.configs.of(&run.topic).deletes_kept);
    let readers = tasks.of_tables().filter(|it| it.sources().any(|(read, _)| *read == partition));
    let unforgiven =
        readers.filter_map(|it| it.level_at).filter(|it| *it > tasks.orders.written_off_at);
    match unforgiven.min().filter(|level_at| now - *level_at > kept.max(PRECISION)) {
        None => Ok(()),
        Some(level_at) => Err(WorkerError::Fatal(format!(
            "partition {} of the table {:?} has not been read to its end since {level_at}, which is longer \
             than its delete.retention.ms of {kept}, so deleted rows may stay in the table; reset the \
             pipeline, or keep such rows with `brooklet resume --skip-lost`",
            run.partition, run.topic
        ))),
    }
}
