//! Runs a pipeline's tasks on Kafka, exactly once.
//!
//! Kafka is the distributed engine: a consumer group hands out the tasks, a transaction commits a
//! worker's outputs together with its state, and a compacted changelog topic holds that state.
//!
//! A worker is one thread with some tasks of one pipeline. Its `core` has all the rules, and neither
//! a client nor a clock. Its `driver` has the clients and the clock, and no rule.

mod beginning;
pub mod changelog;
mod core;
mod driver;
mod layout;
mod mover;
mod orders;
mod report;
#[cfg(test)]
mod simulation;

pub use crate::beginning::Beginning;
pub use crate::core::{Revision, TaskId};
pub use crate::driver::{Functions, Job, MoveError, Probe, StateMove, Tap, WorkerPool};
pub use crate::layout::{Layout, internal_message_bytes, is_internal, pipeline_rejecting_to};
pub use crate::mover::{MoveOrder, MoveProgress};
pub use crate::orders::{Orders, WrittenOff};
pub use crate::report::{Conduct, Hold, Lag, Report, SourceClock, TaskReport};
