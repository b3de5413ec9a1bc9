//! What a node tells its workers to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_plan::Plan;
use brooklet_store::Stores;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Layout, Partition};

/// Makes one instance of each of a plan's functions.
pub type Functions = Arc<dyn Fn() -> Result<Vec<Box<dyn Function>>, String> + Send + Sync>;

/// One revision of a pipeline, and where to run it.
pub struct Job {
    pub cluster: Cluster,
    pub plan: Arc<Plan>,
    pub layout: Layout,
    pub revision: u64,
    /// Stable for a data directory, so that a restart at once ends the transactions of a crash.
    pub node_id: String,
    pub stores: Stores,
    pub max_workers: usize,
    pub functions: Functions,
    /// `NAME@VERSION` for each of the plan's functions, which dead letters name.
    pub modules: Vec<String>,
}

/// What an operator has asked of a pipeline. Giving the same orders again does nothing more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// Workers keep their tasks and state, and read nothing.
    pub paused: bool,
    /// By topic and partition: input below this offset, if it is gone, may be passed over.
    pub skip_to: BTreeMap<String, BTreeMap<u32, i64>>,
    /// By partition of the dead-letter topic: letters below this offset go back in, each once.
    pub redrive_to: BTreeMap<u32, i64>,
}

impl Orders {
    pub(crate) fn may_skip_to(&self, (topic, number): &Partition) -> i64 {
        self.skip_to.get(&**topic).and_then(|offsets| offsets.get(number)).copied().unwrap_or(0)
    }
}
