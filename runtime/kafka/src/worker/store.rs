//! What a worker needs of a task's local store. The simulation keeps one in memory instead.

use std::time::{Duration, Instant};

use brooklet_engine::state::State;
use brooklet_store::{Error, Position, Stores, TaskStore};

use super::Outcome;
use crate::Partition;

pub(super) type VisitChange<'a> = dyn FnMut(&[u8], Option<&[u8]>) -> Outcome + 'a;

/// Each method is that of [`TaskStore`].
pub(super) trait Store: State {
    fn position(&self) -> Option<&Position>;
    fn for_each_change(&self, visit: &mut VisitChange<'_>) -> Outcome;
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

/// Another worker of this node may have just given the task up, and still be closing its store.
pub(super) fn open(stores: &Stores, (topic, number): &Partition) -> Outcome<Box<dyn Store>> {
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        match stores.task(&format!("{topic}/{number}")) {
            Err(Error::InUse { .. }) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10))
            }
            opened => return Ok(Box::new(opened?)),
        }
    }
}

impl Store for TaskStore {
    fn position(&self) -> Option<&Position> {
        TaskStore::position(self)
    }

    fn for_each_change(&self, visit: &mut VisitChange<'_>) -> Outcome {
        TaskStore::for_each_change(self, visit)
    }

    fn changed_bytes(&self) -> usize {
        TaskStore::changed_bytes(self)
    }

    fn entry_count(&self) -> u64 {
        TaskStore::entry_count(self)
    }

    fn count_entries(&self) -> Result<u64, Error> {
        TaskStore::count_entries(self)
    }

    fn commit(&mut self, offset: i64, checkpoint: &[u8]) -> Result<(), Error> {
        TaskStore::commit(self, offset, checkpoint)
    }

    fn roll_back(&mut self) {
        TaskStore::roll_back(self);
    }

    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        TaskStore::restore(self, key, value)
    }

    fn finish_restore(
        &mut self,
        offset: i64,
        checkpoint: &[u8],
        entries: u64,
    ) -> Result<(), Error> {
        TaskStore::finish_restore(self, offset, checkpoint, entries)
    }

    fn wipe(&mut self) -> Result<(), Error> {
        TaskStore::wipe(self)
    }

    fn close(self: Box<Self>) {
        TaskStore::close(*self);
    }
}
