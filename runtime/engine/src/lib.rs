//! Brooklet's engine: what a plan means, apart from where its records come from.
//!
//! Each stage of a plan runs as [`Task`]s: synchronous state machines that are handed records and
//! the time of day, and hand back [`Output`]. A task runs its stage's nodes, and each node has an
//! operator, such as a window or a join. Nothing here does I/O or reads a clock, so Kafka workers,
//! `brooklet run` and `brooklet test` all drive the same code.

mod clocks;
mod findings;
pub mod function;
pub mod inspect;
pub mod local;
mod operators;
mod output;
mod rejected;
mod repartition;
mod setup;
mod skips;
pub mod state;
mod task;
mod transfer;

pub use clocks::{Activity, Holder};
use clocks::{Clocks, Progress};
pub use findings::Findings;
use findings::Tally;
pub use output::{Counters, Output, StepCounters};
pub use rejected::{ReadAt, RedrivePoint, Rejected, RejectedBy};
use repartition::Envelope;
pub use repartition::{Announcer, MESSAGE_FORMAT, Message};
pub use setup::{Setup, SinkRules};
pub use skips::{Skip, Skips};
pub use task::{Checkpoint, Resources, Task, TaskError};
pub use transfer::{Division, Transfer, WriteEntry};
