//! How far a task is behind its input, and how fast it goes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brooklet_kafka::{Partition, Position};
use brooklet_record::time::Time;

use super::hold::HoldWatch;
use super::protocol::{Now, Offsets};
use super::task::ActiveTask;
use crate::{Lag, TaskReport};

/// Rates are taken over this long, which is several commits.
const RATE_WINDOW: Duration = Duration::from_secs(5);

/// One task's figures. They outlive a failed task, whose lag goes on growing.
pub(super) struct TaskFigures {
    /// Stands in where nothing has been read yet.
    began: Time,
    /// Its committed offset in each input, and a time up to which it has read all that was written.
    pub(super) positions: BTreeMap<Partition, (i64, Time)>,
    /// Where its source's `end` has those inputs end.
    source_ends: Offsets,
    /// Records before those offsets that it had yet to handle.
    waiting: u64,
    history: VecDeque<(Duration, Totals)>,
    pub(super) hold: HoldWatch,
    pub(super) report: TaskReport,
}

struct Totals {
    read: u64,
    written: u64,
    given: BTreeMap<String, u64>,
}

impl TaskFigures {
    pub(super) fn new(report: TaskReport, now: Now) -> TaskFigures {
        TaskFigures {
            began: now.wall,
            positions: BTreeMap::new(),
            source_ends: Offsets::new(),
            waiting: 0,
            history: VecDeque::new(),
            hold: HoldWatch::default(),
            report,
        }
    }

    pub(super) fn follow(&mut self, active: &ActiveTask, now: Now) {
        for (partition, Position { offset, .. }) in active.committed.positions() {
            let Some(input) = active.inputs.get(&partition).filter(|it| !it.is_closed()) else {
                self.positions.remove(&partition);
                continue;
            };
            let position = self.positions.entry(partition).or_default();
            *position = (offset, position.1.max(input.last_read.min(now.wall)));
        }
        let ends = active.inputs.iter().filter_map(|(it, input)| Some((it.clone(), input.end?)));
        self.source_ends = ends.collect();
        let checkpoint = &active.committed.task;
        self.waiting = checkpoint.waiting as u64;
        let given = checkpoint.steps.iter().map(|(step, it)| (step.clone(), it.given)).collect();
        let (read, written) = (checkpoint.counters.read, checkpoint.counters.written);
        self.history.retain(|(then, _)| now.uptime - *then <= RATE_WINDOW);
        self.history.push_back((now.uptime, Totals { read, written, given }));
        let (then, earlier) = &self.history[0];
        let seconds = (now.uptime - *then).as_secs_f64().max(1.0);
        let rate = |total: u64, earlier: u64| total.saturating_sub(earlier) as f64 / seconds;
        let step_rates = checkpoint.steps.iter().map(|(step, counters)| {
            (step.clone(), rate(counters.given, earlier.given.get(step).copied().unwrap_or(0)))
        });
        self.report = TaskReport {
            finished: active.committed.finished,
            entries: active.committed.entries,
            counters: checkpoint.counters,
            steps: checkpoint.steps.clone(),
            findings: checkpoint.findings.clone(),
            read_per_second: rate(read, earlier.read),
            written_per_second: rate(written, earlier.written),
            given_per_second: step_rates.collect(),
            watermark: active.task.watermark().finite(),
            ..std::mem::take(&mut self.report)
        };
    }

    /// Sets the report's lag, by where the partitions are known to end.
    pub(super) fn measure(&mut self, ends: &Offsets, now: Time) {
        let (mut offsets, mut oldest) = (self.waiting, now);
        for (partition, (offset, read_up_to)) in &mut self.positions {
            let last = self.source_ends.get(partition).copied().unwrap_or(i64::MAX);
            match ends.get(partition).map(|end| last.min(*end) - *offset) {
                Some(behind @ 0..) if behind > 0 || self.waiting > 0 => {
                    offsets += behind.unsigned_abs();
                    oldest = oldest.min(read_up_to.finite().map_or(self.began, Time));
                }
                Some(0) => *read_up_to = now,
                _ => {}
            }
        }
        let seconds = (now - oldest).to_duration().as_secs_f64();
        let is_known = self.report.finished
            || self.positions.keys().all(|partition| ends.contains_key(partition));
        self.report.lag = is_known.then_some(Lag { records: offsets, seconds });
    }
}
