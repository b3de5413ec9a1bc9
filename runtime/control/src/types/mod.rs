//! What the REST API answers, for its clients too. Times are milliseconds since 1970 UTC.

pub mod inspect;

use std::collections::BTreeMap;
use std::fmt;

use brooklet_plan::FunctionInfo;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An error, as RFC 9457 describes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetails {
    pub title: String,
    pub status: u16,
    /// What is wrong, and what to do about it.
    pub detail: String,
    /// Each mistake in the request's body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<LineError>,
    /// Why a changed pipeline cannot keep its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// The steps whose state, were it dropped, would end those conflicts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drop_state: Vec<String>,
    /// The pipelines that use what was to be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LineError {
    pub line: u32,
    pub message: String,
}

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<String>,
}

/// One version of a module.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ModuleVersion {
    pub name: String,
    pub version: u32,
    pub sha256: String,
    pub size_bytes: u64,
    /// It comes with Brooklet, and cannot be replaced or deleted.
    pub stock: bool,
    pub uploaded_at: i64,
    pub functions: Vec<FunctionDescription>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FunctionDescription {
    pub name: String,
    pub module: String,
    pub version: u32,
    /// `map`, `filter`, `aggregate`, `join` or `process`.
    pub kind: String,
    pub parameters: Vec<String>,
    /// Those that decide what its state means.
    #[serde(default)]
    pub state_parameters: Vec<String>,
    pub outputs: Vec<String>,
    pub changes_keys: bool,
    pub merges: bool,
    pub retracts: bool,
}

/// A registered topic.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Topic {
    pub name: String,
    /// How many it had when it was last registered.
    pub partitions: u32,
    pub replication: Option<u32>,
    /// As registered. It is applied only to a topic that Brooklet creates.
    pub config: BTreeMap<String, String>,
}

/// The answer to posted records.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Written {
    pub written: u64,
}

/// A topic's latest records, oldest first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Records {
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<brooklet_record::RecordLine>,
}

/// A registered window.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NamedWindow {
    pub name: String,
    /// As it was put, such as `{"tumbling": "1s"}`.
    #[schema(value_type = Object)]
    pub definition: serde_json::Value,
}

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
    /// Records not yet read or not yet handled, over all tasks.
    pub lag: u64,
    /// How far the task that is furthest behind is from the end of its input.
    pub lag_seconds: f64,
    /// The most offsets of the dead-letter topic that a task has still to look at for a redrive.
    pub redrive_remaining: u64,
    /// Offsets of that topic which had been deleted when the last redrive came to them.
    pub redrive_gone: u64,
    pub rates: Rates,
    pub counters: Counters,
    /// By the name of each source, step and sink.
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
    pub given_per_second: f64,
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
    /// Null while it waits for a first record.
    pub watermark: Option<i64>,
    /// The partition that holds it back, in words.
    pub held_by: Option<String>,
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
    pub lag: u64,
    pub lag_seconds: f64,
    pub rates: Rates,
    pub counters: Counters,
    pub watermark: Option<i64>,
    pub held_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SinkTopic {
    pub name: String,
    pub topic: String,
}

/// One of a pipeline's revisions. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevisionDescription {
    pub revision: u64,
    pub deployed_at: i64,
    pub action: RevisionAction,
    /// For a rollback: the revision whose code and settings it took.
    pub rollback_to: Option<u64>,
    /// It threw away the state of the one before, and read the input again.
    pub reset: bool,
    /// For a reset: where reading began, if not at each source's own `start`.
    pub reset_to: Option<String>,
    /// The pipeline file as it was sent.
    pub text: String,
    /// What overrode the file's `[vars]`.
    pub vars: BTreeMap<String, String>,
    /// The module versions that it pins, as `NAME@VERSION`.
    pub modules: Vec<String>,
    /// A unified diff from the revision before: of the file, and of the modules, variables and
    /// registered windows that it pins. Empty if they are the same, and null for the first.
    pub diff: Option<String>,
}

/// What made a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RevisionAction {
    Deploy,
    Rollback,
    Reset,
}

impl RevisionDescription {
    /// Why it was made, in a few words, such as `rollback to 2`.
    pub fn reason(&self) -> String {
        let action = match (self.action, self.rollback_to, &self.reset_to) {
            (RevisionAction::Reset, _, Some(time)) => return format!("reset to {time}"),
            (RevisionAction::Reset, _, None) => return "reset".into(),
            (_, Some(revision), _) => format!("rollback to {revision}"),
            (_, None, _) => "deploy".into(),
        };
        if self.reset { format!("{action}, with reset") } else { action }
    }
}

/// A node whose heartbeat is recent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeStatus {
    pub id: String,
    pub address: String,
    pub version: String,
    pub started_at: i64,
    /// How many tasks it runs, by pipeline.
    pub tasks: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    pub status: String,
}

impl From<brooklet_catalog::ModuleVersion> for ModuleVersion {
    fn from(module: brooklet_catalog::ModuleVersion) -> ModuleVersion {
        let describe = |info: FunctionInfo| FunctionDescription {
            name: info.name,
            module: module.name.clone(),
            version: module.version,
            kind: info.kind.name().into(),
            parameters: info.parameters,
            state_parameters: info.state_parameters,
            outputs: info.outputs,
            changes_keys: info.changes_keys,
            merges: info.merges,
            retracts: info.retracts,
        };
        ModuleVersion {
            functions: module.functions.into_iter().map(describe).collect(),
            name: module.name,
            version: module.version,
            sha256: module.sha256,
            size_bytes: module.size_bytes,
            stock: module.stock,
            uploaded_at: module.uploaded_at,
        }
    }
}

/// A pipeline file together with the schema files that it names.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// The file's text, as TOML or JSON.
    pub pipeline: String,
    /// The text of each, by its path from the pipeline file's folder.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

impl Bundle {
    pub const MEDIA_TYPE: &str = "application/vnd.brooklet.bundle+json";
}
