//! What a node's requests and background tasks share.

use std::sync::Arc;

use brooklet_catalog::Catalog;
use brooklet_crew::Cores;
use brooklet_kafka::Cluster;

use crate::data_dir::DataDir;
use crate::inspect::Inspection;
use crate::library::Library;
use crate::node_pass::NodePasses;
use crate::schemas::Schemas;
use crate::status::LastKnown;
use crate::supervisor::Pools;

pub struct Control {
    pub catalog: Catalog,
    pub cluster: Cluster,
    pub schemas: Schemas,
    pub library: Library,
    pub pools: Pools,
    pub inspection: Inspection,
    pub last_known: LastKnown,
    pub data_dir: DataDir,
    /// `HOST:PORT`, where other nodes reach this one.
    pub address: String,
    /// The SHA-256 of the certificate that it serves HTTPS with.
    pub certificate: Option<String>,
    /// None if it has no token.
    pub node_passes: Option<NodePasses>,
    pub cores: Arc<Cores>,
    /// Begins the name of every group, transactional id and topic that Brooklet invents.
    pub prefix: String,
    pub started_at: i64,
}

impl Control {
    pub fn scheme(&self) -> &'static str {
        if self.certificate.is_some() { "https" } else { "http" }
    }

    /// Calls Kafka from a thread that may block.
    pub async fn kafka<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Cluster) -> T + Send + 'static,
    ) -> T {
        let cluster = self.cluster.clone();
        crate::blocking::blocking(move || call(&cluster)).await
    }
}
