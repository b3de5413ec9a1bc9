//! Runs a pipeline's tasks on Kafka, exactly once.
//!
//! Kafka is the distributed engine: a consumer group hands out the tasks, a transaction commits a
//! worker's outputs together with its state, and a compacted changelog topic holds that state.
//! Every call here blocks.

mod changelog;
mod cluster;
mod embedded;
mod job;
mod layout;
mod link;
mod probe;
mod report;
mod runner;
pub mod state_copy;
mod tail;
mod tap;
mod topics;
mod worker;
mod writer;

pub use brooklet_client::{Error, Fetched, Reader, Result};
pub use changelog::CHANGELOG_FORMAT;
pub use cluster::Cluster;
pub use job::{Functions, Job, Orders};
pub use layout::{Layout, internal_topics};
pub use probe::Probe;
pub use report::{Report, TaskReport};
pub use runner::Runner;
pub use tail::{StoredRecord, Tail};
pub use tap::Tap;
pub use writer::Writer;

use brooklet_client::Partition;
use brooklet_record::time::Time;

/// A stage's index in its plan, and a task's number.
pub type TaskId = (usize, u32);

fn now() -> Time {
    Time(rdkafka::util::current_time_millis())
}

/// Locks a mutex whose contents stay meaningful even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
