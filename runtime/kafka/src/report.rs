//! What a node's workers say about themselves.

use brooklet_engine::task::Counters;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Why the pipeline has stopped, and will not go on by itself.
    pub failure: Option<String>,
    /// What an operator should know, such as that Kafka is being retried.
    pub notices: Vec<String>,
    pub tasks: Vec<TaskReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskReport {
    pub stage: String,
    pub task: u32,
    /// While it restores: how many changelog offsets are left.
    pub restore_remaining: Option<u64>,
    /// Offsets of its input that it has not committed.
    pub lag: u64,
    /// Committed totals since the pipeline was first deployed, or reset.
    pub counters: Counters,
    pub read_per_second: f64,
    pub written_per_second: f64,
    pub watermark: Option<i64>,
    /// What holds the watermark back.
    pub held_by: Option<String>,
}
