//! What operators want of a pipeline, beside its revision.

use std::collections::BTreeMap;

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
}

/// All that a follower must know to tell whether a pipeline has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DesiredState {
    pub revision_id: i64,
    pub orders: Orders,
}
