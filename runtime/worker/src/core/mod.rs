//! Every rule of a worker, with no client and no clock.
//!
//! A [`Worker`] says what is to be done next, and is told what came of it:
//!
//! ```text
//! loop {
//!     match worker.poll(now) {              a Request: read, work, produce, commit, …
//!         request => carry it out, and worker.handle(event, now) for whatever came of it
//!     }
//! }
//! ```
//!
//! The driver does that with Kafka and the real time, and the simulation with a model of both.
//! [`protocol`] has the contract, and `session` the order in which the rules take their turns.

mod backpressure;
mod barrier;
mod cadence;
mod commit;
mod configs;
mod discovery;
mod ending;
mod error;
mod exchange;
mod finishing;
mod gaps;
mod hold;
mod idleness;
mod input;
mod interval;
mod lag;
mod loading;
mod notes;
mod outbox;
mod ownership;
mod pacing;
pub(crate) mod protocol;
mod redrive;
mod requests;
mod restore;
mod revision;
mod scaling;
mod sealing;
mod session;
mod sizing;
mod stall;
mod status;
mod store;
mod task;
mod tasks;
mod tombstones;
mod worker;

pub(crate) use error::WorkerError;
pub use revision::{Revision, TaskId};
pub(crate) use scaling::{Scaling, Step};
pub(crate) use store::{LocalStore, SavedPosition, VisitChange};
pub(crate) use worker::Worker;
