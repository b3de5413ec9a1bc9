//! What a node's handlers and background tasks share.

use brooklet_catalog::Catalog;
use brooklet_kafka::Cluster;

use crate::access::Access;
use crate::api::Readiness;
use crate::data_dir::DataDir;
use crate::inspect::Inspection;
use crate::library::Library;
use crate::supervisor::Runners;

pub(crate) struct App {
    pub(crate) access: Access,
    pub(crate) catalog: Catalog,
    pub(crate) cluster: Cluster,
    pub(crate) library: Library,
    pub(crate) runners: Runners,
    pub(crate) dashboard: crate::dashboard::Memory,
    pub(crate) inspection: Inspection,
    pub(crate) readiness: Readiness,
    pub(crate) data_dir: DataDir,
    /// `HOST:PORT`, where other nodes reach this one.
    pub(crate) address: String,
    pub(crate) threads: usize,
    pub(crate) prefix: String,
    pub(crate) started_at: i64,
}

impl App {
    /// Calls Kafka from a thread that may block.
    pub(crate) async fn kafka<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Cluster) -> T + Send + 'static,
    ) -> T {
        let cluster = self.cluster.clone();
        crate::blocking::blocking(move || call(&cluster)).await
    }
}
