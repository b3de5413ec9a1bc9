//! How many workers a pipeline has on one node: one, and on a large node more while it stays behind.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Report;

/// A worker does some things without its crew, such as committing, and so keeps only about this
/// many cores busy.
const CORES_A_WORKER: usize = 8;
/// A worker is added once the lag has been more than this much work, for [`BEHIND_FOR`].
const BEHIND_SECONDS: f64 = 20.0;
const BEHIND_FOR: Duration = Duration::from_secs(10);
/// One is retired after this long without lag, for its clients cost threads and connections.
const CAUGHT_UP_FOR: Duration = Duration::from_secs(600);

/// The uptimes at which the pipeline was last seen so.
#[derive(Default)]
pub(crate) struct Scaling {
    keeping_up_at: Duration,
    behind_at: Duration,
}

pub(crate) enum Step {
    AddWorker,
    RetireWorker,
}

impl Scaling {
    pub(crate) fn review(
        &mut self,
        report: &Report,
        workers: usize,
        cores: usize,
        uptime: Duration,
    ) -> Option<Step> {
        let Report { failure, paused, tasks, .. } = report;
        let slots = BTreeSet::from_iter(tasks.iter().map(|task| task.task));
        let lags = || tasks.iter().filter_map(|task| task.lag);
        let lag: u64 = lags().map(|lag| lag.records).sum();
        let rate: f64 = tasks.iter().map(|task| task.read_per_second).sum();
        let is_working =
            failure.is_none() && !paused && tasks.iter().all(|it| it.restore_remaining.is_none());
        let is_behind = is_working
            && lag as f64 > rate * BEHIND_SECONDS
            && lags().any(|lag| lag.seconds > BEHIND_FOR.as_secs_f64());
        *(if is_behind { &mut self.behind_at } else { &mut self.keeping_up_at }) = uptime;
        if uptime > self.keeping_up_at + BEHIND_FOR
            && workers < cores.div_ceil(CORES_A_WORKER).min(slots.len())
        {
            self.keeping_up_at = uptime;
            Some(Step::AddWorker)
        } else if uptime > self.behind_at + CAUGHT_UP_FOR && workers > 1 {
            self.behind_at = uptime;
            Some(Step::RetireWorker)
        } else {
            None
        }
    }
}
