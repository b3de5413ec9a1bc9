//! A pipeline's status. A figure that is not known is null.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PipelineState {
    /// Some task has no owner yet.
    Starting,
    /// Some task is reading its state back from Kafka.
    Restoring,
    Running,
    /// Its state is being moved to other tasks or stages.
    Moving,
    /// Some task has had work, and committed nothing, for a minute. It keeps trying.
    Stalled,
    /// Every task has committed, and reads nothing.
    Paused,
    /// Every source has reached its `end`, and every result is committed.
    Finished,
    Failed,
}

impl fmt::Display for PipelineState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            PipelineState::Starting => "starting",
            PipelineState::Restoring => "restoring",
            PipelineState::Running => "running",
            PipelineState::Moving => "moving",
            PipelineState::Stalled => "stalled",
            PipelineState::Paused => "paused",
            PipelineState::Finished => "finished",
            PipelineState::Failed => "failed",
        })
    }
}

/// A pipeline's current revision, and what all live nodes report about it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PipelineStatus {
    pub name: String,
    pub state: PipelineState,
    /// Why it is not running.
    pub cause: Option<String>,
    /// The step whose failed records have stopped it. Those that it stopped at are not counted.
    #[serde(default)]
    pub failed_step: Option<String>,
    pub notices: Vec<String>,
    pub revision: u64,
    pub deployed_at: i64,
    /// The lowest revision that a task runs: behind `revision` during a swap, and null with no task.
    pub running_revision: Option<u64>,
    /// Null unless `state` is `moving`.
    #[serde(default)]
    pub moving: Option<MoveStatus>,
    /// Why the last move was called off. It stays until the next deployment.
    #[serde(default)]
    pub failed_move: Option<FailedMove>,
    /// It has been told to pause, and not yet to resume. `state` says whether it has paused.
    pub pause_ordered: bool,
    /// Every task runs `revision`, and these figures follow the last pause, resume or redrive.
    pub settled: bool,
    /// Records not yet read or not yet handled, over all tasks. Null unless every task knows its own.
    pub lag: Option<u64>,
    /// How far the task that is furthest behind is from the end of its input.
    pub lag_seconds: Option<f64>,
    /// The most offsets of the dead-letter topic that a task has still to look at for a redrive.
    pub redrive_remaining: u64,
    /// Offsets of that topic which had been deleted when the last redrive came to them.
    pub redrive_gone: u64,
    /// Null while some task has no owner.
    pub rates: Option<Rates>,
    /// Null until this node has heard from every task.
    pub counters: Option<Counters>,
    /// False while the last known totals stand in for a task that is not reporting.
    #[serde(default)]
    pub counters_are_current: bool,
    /// By the name of each source, step and sink. Empty while `counters` is null.
    pub steps: BTreeMap<String, StepStatus>,
    pub watermarks: Vec<StageWatermark>,
    pub tasks: Vec<TaskStatus>,
    /// The module versions that the revision pins, as `NAME@VERSION`.
    pub modules: Vec<String>,
    pub sinks: Vec<SinkTopic>,
    pub dead_letter_topic: String,
    pub late_topic: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MoveStatus {
    pub phase: MovePhase,
    /// Changelog offsets while copying, tasks while draining, and entries while writing.
    pub done: u64,
    pub total: u64,
    /// Why it is being tried again.
    pub trouble: Option<String>,
}

/// Output is paused from `draining` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MovePhase {
    #[default]
    Preparing,
    Copying,
    Draining,
    Writing,
}

impl fmt::Display for MoveStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let MoveStatus { phase, done, total, trouble } = self;
        match phase {
            MovePhase::Preparing => write!(f, "preparing to move its state"),
            MovePhase::Copying => {
                write!(f, "copying its state while it runs on; {done} of {total} offsets")
            }
            MovePhase::Draining => {
                write!(f, "waiting for records on their way; {done} of {total} tasks have stopped")
            }
            MovePhase::Writing => {
                write!(f, "writing its state to the new tasks; {done} of {total} entries")
            }
        }?;
        trouble.iter().try_for_each(|cause| write!(f, "; retrying: {cause}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedMove {
    /// The revision that it was for.
    pub revision: u64,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Rates {
    pub read_per_second: f64,
    pub written_per_second: f64,
}

/// Committed records since the first deployment or the last reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counters {
    pub read: u64,
    pub written: u64,
    pub late: u64,
    pub failed: u64,
    /// Passed over on purpose. Each step gives these by their reason.
    pub skipped: u64,
    /// Records that found no row in a table.
    pub missed: u64,
    /// Offsets that were deleted before they were read, and passed over.
    pub lost: u64,
}

/// Committed records at one source, step or sink, over all tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepStatus {
    /// What it handed on. For a sink, what it wrote.
    pub given: u64,
    pub given_per_second: Option<f64>,
    pub late: u64,
    pub failed: u64,
    /// By reason: `null_value`, `null_key`, `no_value`, `older_row`, `other_row`, `past_end` or
    /// `before_step`.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub skipped: brooklet_engine::Skips,
    /// Results that a sink gave a later timestamp than their time, so that their topic keeps them.
    pub raised_timestamps: u64,
}

/// The lowest watermark among a stage's tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StageWatermark {
    pub stage: String,
    /// Null while it waits for a first record, or one of its tasks is not running.
    pub watermark: Option<i64>,
    /// The source partition that holds it back, in words. Null if all are idle.
    pub held_by: Option<String>,
    /// Why it is no further. Null if no step depends on it, or the input has ended.
    #[serde(default)]
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Wait {
    pub cause: WaitCause,
    pub explanation: String,
    /// Null if it will pass by itself. Settings are between backquotes.
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitCause {
    NotRunning,
    TableLoading,
    OpenTransaction,
    Backlog,
    NoRecordYet,
    /// All is well: the next record may move it.
    Grace,
    ClockStands,
    QuietPartition,
    InputStopped,
    /// All is well: it moves with the wall clock.
    WallClock,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskStatus {
    pub stage: String,
    pub task: u32,
    /// The id of the node that runs it.
    pub node: String,
    /// While it restores: the changelog records still to read.
    pub restore_remaining: Option<u64>,
    /// The revision that it runs.
    pub revision: u64,
    pub lag: Option<u64>,
    pub lag_seconds: Option<f64>,
    pub rates: Rates,
    /// Null while it restores.
    pub counters: Option<Counters>,
    pub watermark: Option<i64>,
    pub held_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SinkTopic {
    pub name: String,
    pub topic: String,
}

impl PipelineStatus {
    /// Whether someone must look at it.
    pub fn is_in_trouble(&self) -> bool {
        matches!(self.state, PipelineState::Failed | PipelineState::Stalled)
    }

    pub fn read(&self) -> Option<u64> {
        self.counters.map(|counters| counters.read)
    }
}
