//! What a worker needs of a task's local store. The simulation keeps one in memory.

use std::time::Duration;

use brooklet_engine::state::State;
use brooklet_store::Error;

use super::error::Result;

pub(crate) type VisitChange<'a> = dyn FnMut(&[u8], Option<&[u8]>) -> Result + 'a;

/// How much of its changelog a store holds.
pub(crate) struct SavedPosition {
    pub(crate) offset: i64,
    pub(crate) checkpoint: Vec<u8>,
    pub(crate) age: Duration,
}

/// Each method is that of `brooklet_store::TaskStore`.
pub(crate) trait LocalStore: State + Send {
    fn position(&self) -> Option<SavedPosition>;
    fn for_each_change(&self, visit: &mut VisitChange<'_>) -> Result;
    fn changed_bytes(&self) -> usize;
    fn entry_count(&self) -> u64;
    fn count_entries(&self) -> Result<u64, Error>;
    fn commit(&mut self, offset: i64, checkpoint: &[u8]) -> Result<(), Error>;
    fn roll_back(&mut self);
    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error>;
    fn finish_restore(&mut self, offset: i64, checkpoint: &[u8], entries: u64)
    -> Result<(), Error>;
    fn wipe(&mut self) -> Result<(), Error>;
    fn close(self: Box<Self>);
}
