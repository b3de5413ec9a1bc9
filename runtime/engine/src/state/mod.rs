//! A task's state: byte strings in key order.
//!
//! Everything that a task must remember, beyond its small checkpoint, is here. Whoever drives the
//! task can therefore save it, roll it back or move it elsewhere without knowing what is in it.

pub(crate) mod entry;
mod memory;
pub(crate) mod space;

pub use memory::MemoryState;

use brooklet_record::wire::Malformed;

/// State could not be read or written. The task must be dropped, and restored from its changelog.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("the state store failed: {0}")]
    Store(String),
    #[error("stored state is unreadable: {0}")]
    Malformed(#[from] Malformed),
}

/// An ordered map from bytes to bytes.
pub trait State {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError>;

    /// A hint that these keys are about to be read. In a large state, looking for many at once
    /// overlaps their waits for memory.
    fn anticipate(&mut self, _keys: &[&[u8]]) {}

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError>;

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError>;

    /// Visits the entries from `start` on, in key order, for as long as `visit` returns true.
    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError>;
}
