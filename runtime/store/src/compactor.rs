//! Merges a tree's tables beside its task, on a thread that lives only while there is work.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use lsm_tree::compaction::Leveled;
use lsm_tree::{AbstractTree, AnyTree, SeqNo};

/// Small tables keep each merge short, and closing a store waits for the merge in hand.
const TABLE_BYTES: u64 = 16 << 20;

/// With this many unmerged writes, the next one waits: each of them slows every read.
const MAX_UNMERGED: usize = 12;

#[derive(Default)]
pub(crate) struct Compactor {
    thread: Option<JoinHandle<lsm_tree::Result<()>>>,
    stopping: Arc<AtomicBool>,
}

impl Compactor {
    /// Follows a write. Fails if the merging that followed an earlier one did.
    pub(crate) fn start(&mut self, tree: &AnyTree) -> lsm_tree::Result<()> {
        let busy = self.thread.as_ref().is_some_and(|thread| !thread.is_finished());
        if busy && tree.l0_run_count() < MAX_UNMERGED {
            return Ok(());
        }
        self.stop()?;
        let (tree, stopping) = (tree.clone(), self.stopping.clone());
        let thread = thread::Builder::new().name("store-compactor".into());
        self.thread = Some(thread.spawn(move || compact(&tree, &stopping))?);
        Ok(())
    }

    pub(crate) fn stop(&mut self) -> lsm_tree::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.stopping.store(true, Ordering::Relaxed);
        let outcome = thread.join();
        self.stopping.store(false, Ordering::Relaxed);
        outcome.unwrap_or_else(|_| Err(io::Error::other("compaction panicked").into()))
    }
}

fn compact(tree: &AnyTree, stopping: &AtomicBool) -> lsm_tree::Result<()> {
    let strategy = Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES));
    let shape = || (0..).map_while(|level| tree.level_table_count(level)).collect::<Vec<_>>();
    loop {
        let before = shape();
        // Nobody reads an old version, so none is kept.
        tree.compact(strategy.clone(), SeqNo::MAX)?;
        if shape() == before || stopping.load(Ordering::Relaxed) {
            return Ok(());
        }
    }
}
