//! Carries out what workers ask for, with real clients, threads and the clock.

#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "this is where they belong"
)]

mod clients;
mod helpers;
mod job;
mod lookups;
mod pool;
mod probe;
mod shared;
mod state_move;
mod store;
mod tap;
mod thread;

pub use job::{Functions, Job};
pub use pool::WorkerPool;
pub use probe::Probe;
pub use state_move::{MoveError, StateMove};
pub use tap::Tap;
