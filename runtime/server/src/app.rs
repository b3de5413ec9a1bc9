//! What a node's handlers and background tasks share.

use std::net::SocketAddr;

use brooklet_catalog::Catalog;
use brooklet_kafka::Cluster;

use crate::data_dir::DataDir;
use crate::inspect::Inspection;
use crate::library::Library;
use crate::supervisor::Runners;

pub(crate) struct App {
    pub(crate) catalog: Catalog,
    pub(crate) cluster: Cluster,
    pub(crate) library: Library,
    pub(crate) runners: Runners,
    pub(crate) dashboard: crate::dashboard::Memory,
    pub(crate) inspection: Inspection,
    pub(crate) data_dir: DataDir,
    pub(crate) address: SocketAddr,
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
