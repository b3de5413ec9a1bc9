//! librdkafka's in-process cluster, for `brooklet dev`.
//!
//! It speaks Kafka's protocol on loopback, but keeps only 5 MiB a partition, compacts nothing and
//! enforces no transaction.

use std::sync::mpsc::{SyncSender, sync_channel};

use rdkafka::mocking::MockCluster;

use crate::{Error, Result};

/// A topic to create, with its partition count, and where to send the outcome.
type Request = (String, u32, SyncSender<Result<()>>);

/// The cluster cannot move between threads, so it lives on one until this is dropped.
pub(crate) struct Embedded {
    requests: SyncSender<Request>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("the embedded broker failed: {error}"))
}

impl Embedded {
    /// Starts it, and returns its address too.
    pub(crate) fn start() -> Result<(Embedded, String)> {
        let (requests, requested) = sync_channel::<Request>(0);
        let (started, address) = sync_channel(1);
        let serve =
            move || match MockCluster::new(1) {
                Err(error) => drop(started.send(Err(failed(error)))),
                Ok(cluster) => {
                    drop(started.send(Ok(cluster.bootstrap_servers())));
                    for (topic, partitions, reply) in requested {
                        drop(reply.send(
                            cluster.create_topic(&topic, partitions as i32, 1).map_err(failed),
                        ));
                    }
                }
            };
        std::thread::Builder::new().name("embedded-broker".into()).spawn(serve).map_err(failed)?;
        Ok((Embedded { requests }, address.recv().map_err(failed)??))
    }

    pub(crate) fn create_topic(&self, topic: &str, partitions: u32) -> Result<()> {
        let (reply, outcome) = sync_channel(1);
        self.requests.send((topic.into(), partitions, reply)).map_err(failed)?;
        outcome.recv().map_err(failed)?
    }
}
