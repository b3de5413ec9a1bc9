//! What a node's requests and background tasks share.

use brooklet_catalog::Catalog;
use brooklet_kafka::Cluster;

use crate::data_dir::DataDir;
use crate::inspect::Inspection;
use crate::library::Library;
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
    /// The `Authorization` header for a call to another node.
    pub peer_authorization: Option<String>,
    /// The most workers that one pipeline gets on this node.
    pub threads: usize,
    /// Begins the name of every group, transactional id and topic that Brooklet invents.
    pub prefix: String,
    pub started_at: i64,
}

impl Control {
    /// Calls Kafka from a thread that may block.
    pub async fn kafka<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Cluster) -> T + Send + 'static,
    ) -> T {
        let cluster = self.cluster.clone();
        crate::blocking::blocking(move || call(&cluster)).await
    }
}
