//! Rebuilding a task's state from its changelog.
//!
//! A changelog is a compacted topic with every change to a task's state, and its checkpoints. A
//! node that has run the task before may still have most of that in its local store, and then reads
//! only the rest:
//!
//! ```text
//! changelog   0 ─────────────── 900 ─────── 1000
//!             in the local store │ restored │ the true end
//! ```
//!
//! The true end lies behind any transaction that the last owner left open. A committed read cannot
//! pass such a transaction, so the restore waits until it has committed or aborted.

use std::time::Duration;

use brooklet_kafka::{Fetched, Partition};
use brooklet_record::batch::Row;

use super::error::{Result, WorkerError};
use super::store::LocalStore;
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};

/// What Kafka said of a changelog partition, after the group had assigned it.
#[derive(Clone, Copy)]
pub(super) struct ChangelogBounds {
    pub(super) beginning: i64,
    pub(super) end: i64,
    /// An older store could miss deletes that compaction has since dropped. None for the embedded
    /// broker, which keeps little of a changelog, so that the store is all there is.
    pub(super) oldest_store: Option<Duration>,
}

/// A task that is owned and cannot run yet.
pub(super) struct RestoringTask {
    pub(super) changelog: Partition,
    pub(super) position: i64,
    pub(super) end: i64,
    pub(super) is_fetching: bool,
    store: Box<dyn LocalStore>,
    checkpoint: Option<Vec<u8>>,
    began_empty: bool,
}

/// A task's state as of its last commit.
pub(super) struct Restored {
    pub(super) store: Box<dyn LocalStore>,
    pub(super) committed: Committed,
    pub(super) changelog_end: i64,
}

impl RestoringTask {
    pub(super) fn begin(
        changelog: Partition,
        ChangelogBounds { beginning, end, oldest_store }: ChangelogBounds,
        mut store: Box<dyn LocalStore>,
    ) -> Result<RestoringTask> {
        // Compaction leaves the beginning at 0. If it has moved, only a full count can tell whether
        // entries are missing.
        let usable = store.position().filter(|saved| {
            oldest_store.is_none_or(|age| saved.age < age && beginning == 0 && saved.offset <= end)
        });
        let position =
            usable.as_ref().map_or(beginning, |saved| saved.offset.clamp(beginning, end));
        let checkpoint = usable.map(|saved| saved.checkpoint);
        let began_empty = checkpoint.is_none();
        if began_empty {
            store.wipe()?;
        }
        let is_fetching = false;
        Ok(RestoringTask { changelog, position, end, is_fetching, store, checkpoint, began_empty })
    }

    pub(super) fn remaining(&self) -> u64 {
        (self.end - self.position).max(0).unsigned_abs()
    }

    /// The revision of the last checkpoint read. What is wrong with it is for `finish` to say.
    pub(super) fn revision(&self) -> u64 {
        let committed = self.checkpoint.as_deref().map(Committed::decode);
        committed.and_then(Result::ok).map_or(0, |committed| committed.revision)
    }

    pub(super) fn apply(&mut self, fetched: &Fetched) -> Result {
        // Anything committed past the end is a later owner's, and may be half of a transaction.
        let is_ours = |row: &Row<'_>| row.stamp.origin.is_some_and(|at| at.offset < self.end);
        for row in fetched.batch.rows().take_while(is_ours) {
            let key = row.key.unwrap_or_default();
            match key.strip_prefix(STATE_PREFIX) {
                Some(key) => self.store.restore(key, row.value)?,
                None if key == CHECKPOINT_KEY => self.checkpoint = row.value.map(<[u8]>::to_vec),
                None => {
                    let how = "holds records that Brooklet did not write";
                    return Err(WorkerError::state_is_lost(&self.changelog.0, how));
                }
            }
        }
        self.position = fetched.next.offset.min(self.end);
        Ok(())
    }

    /// Checks that the state is whole, by the count of entries in its checkpoint.
    pub(super) fn finish(mut self) -> Result<Restored> {
        let (topic, number) = &self.changelog;
        let lost = |how: String| WorkerError::state_is_lost(topic, &how);
        let checkpoint = self.checkpoint;
        let checkpoint =
            checkpoint.ok_or_else(|| lost(format!("has no checkpoint in partition {number}")))?;
        let committed = Committed::decode(&checkpoint).map_err(|problem| {
            WorkerError::Fatal(format!("the changelog {topic:?} cannot be restored: {problem}"))
        })?;
        let expected = committed.entries;
        let found = if self.began_empty { self.store.count_entries()? } else { expected };
        if found != expected {
            return Err(lost(format!(
                "has {found} of the {expected} entries of partition {number}"
            )));
        }
        self.store.finish_restore(self.position, &checkpoint, found)?;
        Ok(Restored { store: self.store, committed, changelog_end: self.position })
    }
}
