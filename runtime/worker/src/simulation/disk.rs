//! A local store that, like the real one, reaches its disk only now and then.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use brooklet_engine::state::{State, StateError};
use brooklet_kafka::lock;
use brooklet_store::Error;

use crate::core::{LocalStore, SavedPosition, VisitChange, WorkerError};

#[derive(Clone, Default)]
pub(super) struct Contents {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    position: Option<(i64, Vec<u8>)>,
}

#[expect(
    clippy::disallowed_types,
    reason = "a store must be `Send`, though here it stays on one thread"
)]
pub(super) type Disk = Arc<std::sync::Mutex<Contents>>;

pub(super) struct ModelStore {
    disk: Disk,
    contents: Contents,
    /// What each changed key held at the last commit.
    undo: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    rolls_back: bool,
    /// The most entries that any store of its node has had.
    peak_entries: Arc<AtomicUsize>,
}

impl ModelStore {
    pub(super) fn open(disk: Disk, rolls_back: bool, peak_entries: Arc<AtomicUsize>) -> ModelStore {
        let contents = lock(&disk).clone();
        ModelStore { disk, contents, undo: BTreeMap::new(), rolls_back, peak_entries }
    }

    fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<Vec<u8>> {
        self.peak_entries.fetch_max(self.contents.entries.len(), Relaxed);
        match value {
            Some(value) => self.contents.entries.insert(key.into(), value.into()),
            None => self.contents.entries.remove(key),
        }
    }

    fn change(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), StateError> {
        let was = self.set(key, value);
        self.undo.entry(key.into()).or_insert(was);
        Ok(())
    }
}

impl State for ModelStore {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        Ok(self.contents.entries.get(key).map(Vec::as_slice))
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.change(key, Some(value))
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.change(key, None)
    }

    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        let range = (Bound::Included(start), Bound::Unbounded);
        self.contents.entries.range::<[u8], _>(range).all(|(key, value)| visit(key, value));
        Ok(())
    }
}

impl LocalStore for ModelStore {
    fn position(&self) -> Option<SavedPosition> {
        let (offset, checkpoint) = self.contents.position.clone()?;
        Some(SavedPosition { offset, checkpoint, age: Duration::ZERO })
    }

    fn for_each_change(&self, visit: &mut VisitChange<'_>) -> Result<(), WorkerError> {
        let value = |key| self.contents.entries.get(key).map(Vec::as_slice);
        self.undo.keys().try_for_each(|key| visit(key, value(key)))
    }

    fn changed_bytes(&self) -> usize {
        self.undo.len()
    }

    fn entry_count(&self) -> u64 {
        self.contents.entries.len() as u64
    }

    fn count_entries(&self) -> Result<u64, Error> {
        Ok(self.entry_count())
    }

    fn commit(&mut self, offset: i64, checkpoint: &[u8]) -> Result<(), Error> {
        self.undo.clear();
        self.contents.position = Some((offset, checkpoint.into()));
        if offset % 3 == 0 {
            *lock(&self.disk) = self.contents.clone();
        }
        Ok(())
    }

    fn roll_back(&mut self) {
        if self.rolls_back {
            for (key, was) in std::mem::take(&mut self.undo) {
                self.set(&key, was.as_deref());
            }
        }
    }

    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.set(key, value);
        Ok(())
    }

    fn finish_restore(&mut self, offset: i64, checkpoint: &[u8], _: u64) -> Result<(), Error> {
        self.commit(offset, checkpoint)
    }

    fn wipe(&mut self) -> Result<(), Error> {
        self.contents = Contents::default();
        *lock(&self.disk) = Contents::default();
        Ok(())
    }

    fn close(mut self: Box<Self>) {
        self.roll_back();
        *lock(&self.disk) = self.contents;
    }
}
