//! Reads a file on a thread of its own, a bounded way ahead of the engine.
//!
//! A channel of batches would not do: a batch that a stalled pipe leaves half full would stay with
//! the reading thread. Here the engine can take it as it is.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use brooklet_files::{Error, Item};

const BATCH_ITEMS: usize = 2048;
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct ReadAhead(Arc<Shared>);

#[derive(Default)]
struct Shared {
    batch: Mutex<Batch>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) items: Vec<Item>,
    bytes: usize,
    /// What follows the items, if no more items do.
    pub(super) ending: Option<Ending>,
}

pub(super) struct Ending {
    pub(super) notes: Vec<String>,
    pub(super) error: Option<anyhow::Error>,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.items.len() >= BATCH_ITEMS || self.bytes >= BATCH_BYTES
    }

    /// Whether more could have come in the time that it was given.
    pub(super) fn has_stalled(&self) -> bool {
        !self.is_full() && self.ending.is_none()
    }
}

impl ReadAhead {
    /// The thread is never joined: it may be waiting on a pipe that nobody will close.
    pub(super) fn start<Items>(
        mut items: Items,
        notes: impl FnOnce(&Items) -> Vec<String> + Send + 'static,
    ) -> io::Result<ReadAhead>
    where
        Items: Iterator<Item = Result<Item, Error>> + Send + 'static,
    {
        let shared = Arc::<Shared>::default();
        let filler = Filler(Arc::clone(&shared));
        thread::Builder::new().name("reader".into()).spawn(move || {
            let error = items.try_for_each(|item| item.map(|item| filler.push(item))).err();
            let ending = Ending { notes: notes(&items), error: error.map(Into::into) };
            filler.0.lock().ending = Some(ending);
        })?;
        Ok(ReadAhead(shared))
    }

    /// A full batch or the last one; or, once `patience` has run out, whatever has come.
    pub(super) fn take(&self, patience: Option<Duration>) -> Batch {
        let (batch, changed) = (self.0.lock(), &self.0.changed);
        let is_short = |batch: &mut Batch| batch.has_stalled();
        let mut batch = match patience {
            Some(patience) => {
                let waited = changed.wait_timeout_while(batch, patience, is_short);
                waited.unwrap_or_else(PoisonError::into_inner).0
            }
            None => changed.wait_while(batch, is_short).unwrap_or_else(PoisonError::into_inner),
        };
        changed.notify_all();
        mem::take(&mut *batch)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The reading thread's end.
struct Filler(Arc<Shared>);

impl Filler {
    fn push(&self, item: Item) {
        let waited = self.0.changed.wait_while(self.0.lock(), |batch| batch.is_full());
        let mut batch = waited.unwrap_or_else(PoisonError::into_inner);
        batch.bytes += match &item {
            Item::Record { record, .. } => record.row().bytes(),
            Item::Bad { bytes, .. } => bytes.len(),
        };
        batch.items.push(item);
        if batch.is_full() {
            self.0.changed.notify_all();
        }
    }
}

impl Drop for Filler {
    /// Wakes the engine however the thread ends, so that it never waits for ever.
    fn drop(&mut self) {
        if thread::panicking() {
            let error = anyhow::anyhow!("the thread that read the file has crashed");
            self.0.lock().ending = Some(Ending { notes: Vec::new(), error: Some(error) });
        }
        self.0.changed.notify_all();
    }
}
