//! Reads and writes Kafka's records a batch at a time.
//!
//! librdkafka allocates, locks and queues for each record, which costs more than all else that a
//! simple job does with it. So records take this path, from the wire to columns and back. Groups,
//! topics and offsets remain librdkafka's. Requests are encoded by `kafka-protocol`. Every call blocks.

mod access;
mod brokers;
mod connection;
mod error;
mod producer;
mod reader;
mod records;

pub use access::Access;
pub use error::{Error, Result};
pub use producer::{GroupOffset, Member, Producer, Transactions};
#[doc(hidden)]
pub use reader::read_stored;
pub use reader::{Fetched, Reader};

/// A topic's name and a partition's number.
pub type Partition = (std::sync::Arc<str>, u32);

/// Locks a mutex whose contents stay meaningful even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
