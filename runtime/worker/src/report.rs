//! What a node's workers say about themselves.

use std::collections::BTreeMap;

use brooklet_engine::{Counters, Findings, StepCounters};
use brooklet_plan::definition::OnIdle;
use brooklet_record::time::{Span, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Why the pipeline has stopped, and will not go on by itself.
    pub failure: Option<String>,
    /// The step whose failed records are the cause of that.
    pub failed_step: Option<String>,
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
    /// None while it is not known where its input ends.
    pub lag: Option<Lag>,
    /// Offsets of the dead-letter topic that it has yet to look at.
    pub redrive_remaining: u64,
    /// By partition of that topic: it has taken back its letters below this offset.
    pub redriven: BTreeMap<u32, i64>,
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
    /// The stages whose watermarks its own waits for.
    pub awaited_stages: Vec<String>,
    /// The partition of its own on which the watermark rests.
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lag {
    /// Offsets of its input that it has not committed, and records that it has yet to handle.
    pub records: u64,
    /// How long ago it was last level with its input.
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub topic: String,
    pub partition: u32,
    pub conduct: Conduct,
    /// None for a repartition topic.
    pub source: Option<SourceClock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceClock {
    /// The highest time that the partition has given.
    pub highest: Time,
    pub grace: Span,
    pub idle: Span,
    pub on_idle: OnIdle,
    /// The watermark goes on without it, as far as other partitions take it.
    pub is_idle: bool,
    /// Some step depends on the source's watermark.
    pub is_awaited: bool,
}

/// What a partition is doing, as far as that keeps its clock from moving on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Conduct {
    WaitsForTable,
    /// At this offset.
    OpenTransaction(i64),
    Backlog,
    NoRecordYet,
    Flowing,
    /// It gives records, and none moves its clock.
    Standing,
    /// It gives none, and is not yet idle.
    Quiet,
    Idle,
}

impl TaskReport {
    /// Rises with all that it commits, so of two reports on one task the later has no less.
    pub fn progress(&self) -> u64 {
        self.counters.read
            + self.steps.values().map(|it| it.given + it.late + it.failed).sum::<u64>()
    }
}

impl Report {
    pub fn has_finished(&self) -> bool {
        !self.tasks.is_empty() && self.tasks.iter().all(|task| task.finished)
    }

    pub(crate) fn and(mut self, other: Report) -> Report {
        if self.failure.is_none() {
            (self.failure, self.failed_step) = (other.failure, other.failed_step);
        }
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
        self.tasks.sort_by(|a, b| {
            (&a.stage, a.task, b.progress()).cmp(&(&b.stage, b.task, a.progress()))
        });
        self.tasks.dedup_by(|a, b| (&a.stage, a.task) == (&b.stage, b.task));
        self
    }
}
