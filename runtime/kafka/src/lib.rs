//! All that talks to Kafka. Every call blocks.
//!
//! Consumer groups are librdkafka's. Records are not: it allocates, locks and queues for each one,
//! which costs more than all else that a simple job does with it. So the [`Reader`] and the
//! [`Producer`] take whole batches from the wire to columns and back. Look-ups and the administration
//! of topics share their connection code, and `kafka-protocol` encodes the requests.

mod access;
mod address;
mod brokers;
mod cluster;
mod connection;
mod directory;
mod embedded;
mod error;
mod group;
mod lookups;
pub mod neighbours;
mod position;
mod producer;
mod reader;
mod records;
mod settings;
#[cfg(test)]
mod several_brokers;
mod tail;
mod topics;
mod writer;

pub use access::Access;
pub use cluster::{Cluster, Replication};
pub use error::{Error, Result};
pub use group::{GroupMember, Rebalanced};
pub use lookups::{Mark, TopicInfo};
pub use position::{Position, TopicUuid};
pub use producer::{GroupOffset, Member, Producer, Transactions};
#[doc(hidden)]
pub use reader::read_stored;
pub use reader::{Fetched, Reader, Waker};
pub use settings::{Settings, parse_properties};
pub use tail::{Backwards, LastRecords, StoredRecord, Tail};
pub use topics::{NewTopic, TopicConfig};
pub use writer::Writer;

/// A topic's name and a partition's number.
pub type Partition = (std::sync::Arc<str>, u32);

/// The wall clock.
pub fn now() -> brooklet_record::time::Time {
    brooklet_record::time::Time(rdkafka::util::current_time_millis())
}

/// Locks a mutex whose contents stay meaningful even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
