//! What a node's workers say about themselves.

use std::collections::BTreeMap;

use brooklet_engine::{Counters, Findings, StepCounters};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Why the pipeline has stopped, and will not go on by itself.
    pub failure: Option<String>,
    /// Why a worker has long had work and committed nothing.
    pub stall: Option<String>,
    /// What an operator should know, such as that Kafka is being retried.
    pub notices: Vec<String>,
    /// The lowest that any worker runs.
    pub revision: u64,
    /// Every worker has paused.
    pub paused: bool,
    /// Every worker has taken up the latest revision and orders, and reported since.
    pub settled: bool,
    /// What this node's workers have committed since they started. It never falls.
    pub committed_here: Counters,
    /// The same for dead letters, which leaves out what `on_error = "skip"` drops.
    pub dead_letters_here: u64,
    /// Records that were read by another worker than their key's, and so copied through Kafka.
    pub strays: u64,
    pub tasks: Vec<TaskReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskReport {
    pub stage: String,
    pub task: u32,
    /// While it restores: how many changelog offsets are left.
    pub restore_remaining: Option<u64>,
    /// Every source has ended, and it has committed its last results.
    pub finished: bool,
    /// Offsets of its input that it has not committed, and records that it has yet to handle.
    pub lag: u64,
    /// How long ago it was last level with its input.
    pub lag_seconds: f64,
    /// Offsets of the dead-letter topic that it has yet to look at.
    pub redrive_remaining: u64,
    /// How many entries its state has.
    pub entries: u64,
    /// Committed totals since the pipeline was first deployed, or reset.
    pub counters: Counters,
    /// The same by source, step and sink.
    pub steps: BTreeMap<String, StepCounters>,
    pub findings: Findings,
    pub given_per_second: BTreeMap<String, f64>,
    pub read_per_second: f64,
    pub written_per_second: f64,
    pub watermark: Option<i64>,
    /// What holds the watermark back.
    pub held_by: Option<String>,
}

impl Report {
    pub fn has_finished(&self) -> bool {
        !self.tasks.is_empty() && self.tasks.iter().all(|task| task.finished)
    }

    pub(crate) fn and(mut self, other: Report) -> Report {
        self.failure = self.failure.or(other.failure);
        self.stall = self.stall.or(other.stall);
        self.revision = self.revision.min(other.revision);
        self.paused &= other.paused;
        self.committed_here += other.committed_here;
        self.dead_letters_here += other.dead_letters_here;
        self.strays += other.strays;
        self.notices.extend(other.notices);
        self.notices.sort_unstable();
        self.notices.dedup();
        // A failed worker goes on reporting tasks that another has since taken further.
        self.tasks.extend(other.tasks);
        let given = |task: &TaskReport| task.steps.values().map(|step| step.given).sum::<u64>();
        self.tasks.sort_by(|a, b| (&a.stage, a.task, given(b)).cmp(&(&b.stage, b.task, given(a))));
        self.tasks.dedup_by(|a, b| (&a.stage, a.task) == (&b.stage, b.task));
        self
    }
}
