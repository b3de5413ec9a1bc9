//! Runs users' modules on wasmtime, within limits.
//!
//! A [`Sandbox`] compiles bytes into a [`Module`]. A module makes an [`Instance`] for each step of
//! each task, and the engine calls that as a [`Function`](brooklet_engine::function::Function).
//!
//! Compiling, instantiating and calling all run a guest on the calling thread. That thread needs
//! 1 MiB of free stack, and must be allowed to block: from async code, use `spawn_blocking`.

mod bindings;
mod budget;
mod columns;
mod compiler;
mod crash;
mod error;
mod guest;
mod instance;
mod journal;
mod limits;
mod log;
mod machine;
mod mask;
mod module;
pub mod stock;
mod stop;
mod ticker;
mod wasi;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use compiler::{enable_child_compiler, user_cache};
pub use error::Error;
pub use instance::{Instance, Setup};
pub use journal::{Journal, LOG_TARGET, LogLevel, LogLine, RecentLines};
pub use module::{Module, Sandbox, sha256};

/// Locks a mutex whose contents stay meaningful even if a holder panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
