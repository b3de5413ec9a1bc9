//! What a node tells its workers to run.

use std::sync::Arc;

use brooklet_crew::Cores;
use brooklet_engine::function::Function;
use brooklet_kafka::Cluster;
use brooklet_store::Stores;

use crate::Revision;

/// Makes one instance of each of a plan's functions.
pub type Functions = Box<dyn Fn() -> Result<Vec<Box<dyn Function>>, String> + Send + Sync>;

/// One revision of a pipeline, and where to run it.
pub struct Job {
    pub revision: Arc<Revision>,
    pub functions: Functions,
    pub cluster: Cluster,
    /// Stable for a data directory, so that a restart at once ends the transactions of a crash.
    pub node_id: String,
    pub stores: Stores,
    pub cores: Arc<Cores>,
}
