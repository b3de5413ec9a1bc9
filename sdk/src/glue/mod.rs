//! Runs typed functions over the columns of the guest interface. Only `export!` should name this.

pub mod bindings;
mod column;
mod declined;
mod events;
mod extras;
mod flat;
mod fold;
pub(crate) mod headers;
mod host;
mod module;
mod payload;
mod scope;
mod shape;
mod spellings;
mod state;
#[cfg(test)]
mod tests;
mod transform;
mod writer;

pub use bindings::Level;
pub use events::process;
pub use fold::{PickMerge, PickRetract, aggregate, aggregate_returns};
pub use host::log;
pub use module::{Export, Module, is_listed_once};
pub(crate) use scope::{Scope, Setup};
pub use shape::{PickShape, Probe};
pub use transform::{filter, join, join_returns, map, map_returns};
