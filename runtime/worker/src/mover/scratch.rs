//! A local store that is filled once, and then read in order.

use brooklet_engine::state::{State, StateError};

use crate::core::LocalStore;

/// It is written as in a restore, so that its memory is bounded. Dropping it empties it.
pub(super) struct Scratch {
    store: Box<dyn LocalStore>,
    /// How many writes it has had since it was last read.
    unsettled: u64,
}

impl Scratch {
    pub(super) fn new(mut store: Box<dyn LocalStore>) -> Result<Scratch, StateError> {
        store.wipe()?;
        Ok(Scratch { store, unsettled: 0 })
    }

    pub(super) fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), StateError> {
        self.unsettled += 1;
        Ok(self.store.restore(key, value)?)
    }

    fn settled(&mut self) -> Result<&mut dyn LocalStore, StateError> {
        if let writes @ 1.. = std::mem::take(&mut self.unsettled) {
            self.store.finish_restore(0, &[], writes)?;
        }
        Ok(&mut *self.store)
    }
}

impl State for Scratch {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        self.settled()?.get(key)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        self.set(key, Some(value))
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.set(key, None)
    }

    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        self.settled()?.scan(start, visit)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = self.store.wipe() {
            tracing::warn!("a move's copy of state stays on the disk for now: {error}");
        }
    }
}
