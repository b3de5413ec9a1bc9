//! What the REST API answers, for its clients too. Times are milliseconds since 1970 UTC.

mod access;
pub mod inspect;
mod status;

use std::collections::BTreeMap;

use brooklet_plan::FunctionInfo;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::access::*;
pub use self::status::*;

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
    /// What a reset could not read again, unless it is forced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<String>,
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

/// A version of a module, and the pipelines whose current revisions pin it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsedVersion {
    pub version: u32,
    pub sha256: String,
    pub size_bytes: u64,
    pub uploaded_at: i64,
    pub used_by: Vec<String>,
}

/// A registered topic, as Kafka had it when it was last registered.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Topic {
    pub name: String,
    pub partitions: u32,
    pub replication: Option<u32>,
    /// Kafka's values of the settings that were named.
    pub config: BTreeMap<String, String>,
    /// In the answer to a PUT: what was asked for and is not so, since the topic existed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_applied: Vec<String>,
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

/// One of a pipeline's revisions. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevisionDescription {
    pub revision: u64,
    pub deployed_at: i64,
    /// The name of the token that made it. Null if release 0.1.0 did, or a node by itself.
    #[serde(default)]
    pub author: Option<String>,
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
    /// For a preview: modules in base64, to stand in for the uploaded ones of these names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modules: BTreeMap<String, String>,
}

impl Bundle {
    pub const MEDIA_TYPE: &str = "application/vnd.brooklet.bundle+json";
}
