//! Runs users' modules on wasmtime, within limits.
//!
//! A [`Sandbox`] compiles bytes into a [`Module`]. A module makes an [`Instance`] for each step of
//! each task, and the engine calls that as a [`Function`](brooklet_engine::function::Function).
//!
//! Compiling, instantiating and calling all run a guest on the calling thread. That thread needs
//! 1 MiB of free stack, and must be allowed to block: from async code, use `spawn_blocking`.

mod bindings;
mod columns;
mod declarations;
mod error;
mod guest;
mod instance;
mod limits;
mod log;
mod module;
pub mod stock;
mod ticker;
mod wasi;

pub use error::Error;
pub use instance::{Instance, Setup};
pub use log::LOG_TARGET;
pub use module::{Module, Sandbox, sha256};
