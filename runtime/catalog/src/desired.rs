//! What operators want of a pipeline, beside its revision.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// These are levels, not events, so a node that hears them late, or twice, does the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// Rises with every change, so that a node can say which orders it has heard.
    pub serial: u64,
    pub paused: bool,
    /// Input below these offsets, by topic and partition, is given up as lost.
    pub skip_to: BTreeMap<String, BTreeMap<u32, i64>>,
    /// The id of each source topic, and its partitions' leader epochs, when `skip_to` was given.
    pub skip_in: BTreeMap<String, (Option<String>, Vec<i32>)>,
    /// When that was.
    pub skipped_at: Option<i64>,
    /// Dead letters below these offsets, by partition, are put back in.
    pub redrive_to: BTreeMap<u32, i64>,
    /// The id of the dead-letter topic that those offsets are in.
    pub redrive_in: Option<String>,
    /// How many of the offsets that the last redrive was to look at had been deleted.
    pub redrive_gone: u64,
    /// Each time that this rises, nodes start the pipeline again if it has failed.
    pub retries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving: Option<Move>,
    /// Until the next deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_move: Option<FailedMove>,
}

/// The current revision's state is being moved. Until that is done it has the earlier layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The id of the revision that runs meanwhile. It is the current one if only the layout changes.
    pub from: i64,
    /// The sources and steps whose offsets or state are given up.
    pub dropped: BTreeSet<String>,
    /// The steps that may be changed as they are only while they hold nothing.
    pub found_empty: Vec<String>,
    /// The id of the node that is doing it.
    pub mover: Option<String>,
    /// The layout that this node is filling.
    pub target: Option<serde_json::Value>,
    /// The serial of the orders that told the tasks to stop.
    pub seal: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedMove {
    /// The number of the revision that it was for.
    pub revision: u64,
    pub cause: String,
}

/// All that a follower must know to tell whether a pipeline has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DesiredState {
    pub revision_id: i64,
    pub orders: Orders,
}

impl DesiredState {
    /// The id of the revision that nodes should be running.
    pub fn running_id(&self) -> i64 {
        self.orders.moving.as_ref().map_or(self.revision_id, |moving| moving.from)
    }
}
