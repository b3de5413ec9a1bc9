//! What the routes that look into a pipeline answer.

use brooklet_record::RecordLine;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// A record, as a line of the `records` format. It has one of `value`, `text` and `base64`.
#[derive(ToSchema)]
#[schema(as = Record)]
pub struct RecordSchema {
    /// Text, null, or `{"base64": …}` where it is not UTF-8.
    pub key: Value,
    pub time: Option<i64>,
    /// A payload that is JSON. Null is a delete.
    #[schema(required = false)]
    pub value: Value,
    pub text: Option<String>,
    pub base64: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub headers: Option<Value>,
    pub window: Option<WindowSchema>,
    pub sink: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = RecordWindow)]
pub struct WindowSchema {
    pub start: i64,
    pub end: i64,
    pub r#final: bool,
}

/// What a step holds as of its last commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct StepState {
    pub step: String,
    /// The step whose state this is. A table's rows are kept by the step that reads them.
    pub kept_by: String,
    pub entries: Vec<StateEntry>,
    /// There may be more entries than these.
    pub truncated: bool,
    /// The tasks that answered.
    pub tasks: Vec<AnsweringTask>,
    /// Which tasks did not, and why. Unless it is empty, entries may be missing.
    pub unanswered: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AnsweringTask {
    pub stage: String,
    pub task: u32,
    pub node: String,
    /// Null while it waits for a first record.
    pub watermark: Option<i64>,
    /// What holds the watermark back, in words.
    pub held_by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StateEntry {
    pub kind: StateKind,
    pub stage: String,
    pub task: u32,
    /// The source or step that a row or a waiting record came from.
    pub input: Option<String>,
    /// At a join: `left` or `right`.
    #[serde(default)]
    pub side: Option<String>,
    /// The key and what is stored under it; with the bounds of a window or pane, and the time of
    /// a record, timer or clock. MessagePack is shown as JSON.
    #[schema(value_type = RecordSchema)]
    pub record: RecordLine,
    /// The watermark at which a window closes, a wait ends, a timer fires or a key is forgotten.
    /// For a pane, that of the next window that holds it.
    pub due_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StateKind {
    /// Of an aggregate with no window.
    Accumulator,
    /// An open window's accumulator.
    Window,
    /// The accumulator of a stretch of time that hopping or sliding windows share.
    Pane,
    Row,
    /// A record that waits for partners in a join of streams.
    Waiting,
    /// A record that an ordered step holds back.
    Held,
    Process,
    Timer,
    WallTimer,
    /// Under `clock = "key"`, the clock that stands in for the watermark.
    KeyClock,
    /// When `ttl` forgets the key.
    Expiry,
}

impl StateKind {
    pub fn name(self) -> &'static str {
        match self {
            StateKind::Accumulator => "accumulator",
            StateKind::Window => "window",
            StateKind::Pane => "pane",
            StateKind::Row => "row",
            StateKind::Waiting => "waiting",
            StateKind::Held => "held",
            StateKind::Process => "process",
            StateKind::Timer => "timer",
            StateKind::WallTimer => "wall-timer",
            StateKind::KeyClock => "key-clock",
            StateKind::Expiry => "expiry",
        }
    }

    /// Whether an entry of this kind is more than a key and a time.
    pub fn has_payload(self) -> bool {
        use StateKind::*;
        !matches!(self, Timer | WallTimer | KeyClock | Expiry)
    }
}

/// One server-sent event of a tail.
#[derive(Clone, Debug)]
pub enum TailEvent {
    /// Every node that can be reached is listening.
    Ready,
    Record(Box<RecordLine>),
    /// So many records were left out since the last such event.
    Dropped(u64),
    /// A node's records are missing, for this reason.
    Notice(String),
    /// Why no more will come.
    End(String),
}

impl TailEvent {
    pub fn name(&self) -> &'static str {
        match self {
            TailEvent::Ready => "ready",
            TailEvent::Record(_) => "record",
            TailEvent::Dropped(_) => "dropped",
            TailEvent::Notice(_) => "notice",
            TailEvent::End(_) => "end",
        }
    }

    /// JSON, on one line.
    pub fn data(&self) -> String {
        match self {
            TailEvent::Ready => "{}".into(),
            TailEvent::Record(line) => serde_json::to_string(line).expect("a record is plain data"),
            TailEvent::Dropped(count) => serde_json::json!({ "dropped": count }).to_string(),
            TailEvent::Notice(text) | TailEvent::End(text) => {
                serde_json::json!({ "message": text }).to_string()
            }
        }
    }

    /// None for an event that this release does not know.
    pub fn parse(name: &str, data: &str) -> Option<TailEvent> {
        let field = |name| serde_json::from_str::<Value>(data).ok()?.get(name).cloned();
        let message = || Some(field("message")?.as_str()?.to_owned());
        match name {
            "ready" => Some(TailEvent::Ready),
            "record" => serde_json::from_str(data).ok().map(TailEvent::Record),
            "dropped" => field("dropped")?.as_u64().map(TailEvent::Dropped),
            "notice" => message().map(TailEvent::Notice),
            "end" => message().map(TailEvent::End),
            _ => None,
        }
    }

    /// Reads a tail's body. A keep-alive, or an unknown event, gives None.
    pub fn read_all(
        body: impl std::io::BufRead,
    ) -> impl Iterator<Item = std::io::Result<Option<TailEvent>>> {
        let mut name = String::new();
        body.lines().map(move |line| {
            Ok(match line?.split_once(": ") {
                Some(("event", given)) => {
                    given.clone_into(&mut name);
                    None
                }
                Some(("data", data)) => TailEvent::parse(&name, data),
                _ => None,
            })
        })
    }
}

/// What a pipeline's functions have logged lately, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Logs {
    pub items: Vec<LogLine>,
    /// Lines past the rate limit, which no node kept.
    pub dropped: u64,
    /// Which nodes' lines are missing, and why.
    pub unanswered: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogLine {
    pub time: i64,
    /// `debug`, `info`, `warn` or `error`.
    pub level: String,
    pub step: String,
    pub node: String,
    pub text: String,
}

/// A record that failed or was late, and why.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    /// Null, like the rest, for a record that Brooklet did not write to the topic.
    pub step: Option<String>,
    pub function: Option<String>,
    pub message: String,
    /// The guest's frames, innermost first, if it panicked or trapped.
    pub backtrace: Vec<String>,
    /// Null for a result, which has many.
    pub origin: Option<Origin>,
    /// As it reached the step.
    #[schema(value_type = RecordSchema)]
    pub record: RecordLine,
    /// At a join, the right side of the pair.
    #[schema(value_type = Option<RecordSchema>)]
    pub partner: Option<RecordLine>,
    /// Its size in bytes, if it had to be cut short.
    pub truncated_from: Option<u64>,
}

/// Where a record was first read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
}

/// A record of the dead-letter or late topic.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Letter {
    /// With `offset`, its place in that topic, by which `replay` names it.
    pub partition: u32,
    pub offset: i64,
    pub written_at: Option<i64>,
    /// `NAME@VERSION` of the step's module at the time.
    pub module: Option<String>,
    pub revision: Option<u64>,
    /// The pipeline has been reset, or deleted and deployed again, since it was written.
    #[serde(default)]
    pub before_reset: bool,
    /// Null for a late record.
    pub redrive: Option<Redrive>,
    /// Why it cannot be redriven.
    pub obstacle: Option<String>,
    pub rejection: Rejection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Redrive {
    Possible,
    /// A redrive is to take it, and is not known to have yet.
    Ordered,
    Done,
    Impossible,
}

/// What one run on a local engine gave. Nothing of it was written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub written: u64,
    pub late: u64,
    pub failed: u64,
    /// The first records that reached sinks.
    #[schema(value_type = Vec<RecordSchema>)]
    pub outputs: Vec<RecordLine>,
    /// The first failures.
    pub failures: Vec<Rejection>,
    /// Why it stopped before the end of its input.
    pub halted: Option<String>,
    pub logs: Vec<LogLine>,
}

/// One dead letter, run again on empty state.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replay {
    pub letter: Letter,
    /// The revision that it ran through.
    pub revision: u64,
    /// The watermarks were known, so `trial.late` tells whether a redrive would make it late.
    #[serde(default)]
    pub knows_lateness: bool,
    /// The first records that the letter's step gave.
    #[schema(value_type = Vec<RecordSchema>)]
    pub given: Vec<RecordLine>,
    pub trial: Trial,
}

/// What deploying a candidate would do, and what it gives beside the current revision.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// The current revision. Null if the pipeline is not deployed.
    pub revision: Option<u64>,
    /// Stands for the modules, windows and schemas that it pins. A deployment takes it as `previewed`.
    #[serde(default)]
    pub fingerprint: String,
    /// Why a deployment would be refused.
    pub conflicts: Vec<String>,
    /// The steps whose state, were it dropped, would end those conflicts. The plan and the runs then
    /// take it for dropped. Empty if only a reset would.
    #[serde(default)]
    pub drop_state: Vec<String>,
    /// Null if it would begin with no state.
    #[serde(default)]
    pub plan: Option<ChangePlan>,
    pub state_entries: u64,
    /// A bound cut the copy of state, the input or a run short. The notes say which.
    pub partial: bool,
    pub notes: Vec<String>,
    /// This and the next three are of the runs on recent input, from empty state.
    pub input_records: u64,
    pub current: Option<Trial>,
    pub candidate: Trial,
    pub sinks: Vec<SinkComparison>,
    /// From a copy of the state, on input that is still unread. Null if no state would be kept.
    #[serde(default)]
    pub onward: Option<Runs>,
}

/// The current revision and a candidate on the same input. Each record counts once.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Runs {
    pub input_records: u64,
    pub current: Option<Trial>,
    pub candidate: Trial,
    /// Empty if there is nothing to compare with.
    pub sinks: Vec<SinkComparison>,
}

impl Preview {
    /// Serde cannot read a flattened struct that holds raw JSON, so its fields are spelt out.
    pub fn recent(&self) -> Runs {
        let (current, candidate) = (self.current.clone(), self.candidate.clone());
        Runs { input_records: self.input_records, current, candidate, sinks: self.sinks.clone() }
    }

    /// Why the candidate stopped before the end of its input, in either run.
    pub fn candidate_halt(&self) -> Option<&str> {
        let onward = self.onward.as_ref().and_then(|runs| runs.candidate.halted.as_deref());
        onward.or(self.candidate.halted.as_deref())
    }
}

/// What a deployment would do with the offsets and the state that there are.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangePlan {
    /// The state would be moved, which pauses the output. Otherwise the revision is swapped in.
    pub moves: bool,
    /// Each source, and each step that has state or had some.
    pub parts: Vec<PlannedPart>,
    pub stages: Vec<PlannedStage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlannedPart {
    pub name: String,
    pub is_source: bool,
    /// Its name now, if that is another.
    pub was: Option<String>,
    pub fate: PartFate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PartFate {
    Kept,
    Moved,
    New,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlannedStage {
    pub stage: String,
    /// Null if there is no stage of this name now.
    pub tasks_now: Option<u32>,
    pub tasks: u32,
}

impl PlannedPart {
    /// Its kind, its name, its fate, and what that means for it.
    pub fn words(&self) -> [String; 4] {
        let (fate, meaning) = match (self.fate, self.is_source) {
            (PartFate::Kept, true) => ("kept", "reads on where it is"),
            (PartFate::Kept, false) => ("kept", "keeps its state"),
            (PartFate::Moved, _) => ("moved", "keeps its state"),
            (PartFate::New, true) => ("new", "reads from its start"),
            (PartFate::New, false) => ("new", "begins empty"),
            (PartFate::Dropped, true) => ("dropped", "its offsets are forgotten"),
            (PartFate::Dropped, false) => ("dropped", "its state is thrown away"),
        };
        let was = self.was.as_ref().map(|was| format!("was {was}, and ")).unwrap_or_default();
        let kind = if self.is_source { "source" } else { "step" };
        [kind.into(), self.name.clone(), fate.into(), format!("{was}{meaning}")]
    }
}

impl PlannedStage {
    /// Such as `2 → 8`.
    pub fn change(&self) -> String {
        let before = self.tasks_now.filter(|now| *now != self.tasks).map(|now| format!("{now} → "));
        format!("{}{}", before.unwrap_or_default(), self.tasks)
    }
}

/// How the candidate's records for one sink differ from the current revision's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SinkComparison {
    pub sink: String,
    pub same: u64,
    pub changed: u64,
    pub added: u64,
    pub removed: u64,
    /// The first of them.
    pub differences: Vec<Difference>,
}

/// Two records for the same input, or the same key and window. One is null if it was not given.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    #[schema(value_type = Option<RecordSchema>)]
    pub current: Option<RecordLine>,
    #[schema(value_type = Option<RecordSchema>)]
    pub candidate: Option<RecordLine>,
}
