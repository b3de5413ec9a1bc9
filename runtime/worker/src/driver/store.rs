//! A task's store on the node's disk.

use std::time::{Duration, Instant};

use brooklet_kafka::Partition;
use brooklet_store::{Error, Stores, TaskStore};

use crate::core::{LocalStore, SavedPosition, VisitChange, WorkerError};

/// Another worker of this node may have just given the task up, and still be closing its store.
pub(super) fn open(
    stores: &Stores,
    (topic, number): &Partition,
) -> Result<Box<dyn LocalStore>, WorkerError> {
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

impl LocalStore for TaskStore {
    fn position(&self) -> Option<SavedPosition> {
        TaskStore::position(self).map(|it| SavedPosition {
            offset: it.offset,
            checkpoint: it.checkpoint.clone(),
            age: it.saved_at.elapsed().unwrap_or(Duration::MAX),
        })
    }

    fn for_each_change(&self, visit: &mut VisitChange<'_>) -> Result<(), WorkerError> {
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
