//! Rebuilding a task's state from its changelog, or from its local store and the changelog's tail.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use brooklet_store::{Error as StoreError, TaskStore};

use super::{Outcome, Setback};
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::layout::TOMBSTONE_RETENTION;
use crate::{Fetched, Job, Partition};

/// A task that is owned and cannot run yet.
pub(super) struct Restore {
    pub(super) changelog: Partition,
    state: TaskStore,
    checkpoint: Option<Vec<u8>>,
    began_empty: bool,
    pub(super) position: i64,
    /// The true end of the partition. A dead owner's open transaction hides it, and the commits
    /// behind it, until that transaction is resolved; so the restore waits for it.
    end: i64,
}

/// A task's state as of its last commit.
pub(super) struct Restored {
    pub(super) state: TaskStore,
    pub(super) committed: Committed,
    pub(super) changelog_end: i64,
}

pub(super) fn state_is_lost(topic: &str, how: &str) -> Setback {
    Setback::Fail(format!(
        "state is lost: the topic {topic:?} {how}; reset the pipeline to compute it again from its input"
    ))
}

/// Another worker of this node may have just given the task up, and still be closing its store.
fn open_store(job: &Job, (topic, number): &Partition) -> Outcome<TaskStore> {
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        match job.stores.task(&format!("{topic}/{number}")) {
            Err(StoreError::InUse { .. }) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10))
            }
            opened => return Ok(opened?),
        }
    }
}

impl Restore {
    /// `offsets` are the beginning and the end of the changelog partition.
    pub(super) fn begin(
        job: &Job,
        changelog: Partition,
        offsets: RangeInclusive<i64>,
    ) -> Outcome<Restore> {
        let (mut state, (beginning, end)) = (open_store(job, &changelog)?, offsets.into_inner());
        let usable = state.position().filter(|saved| {
            // An older store could miss deletes that compaction has since dropped.
            let is_recent = saved.saved_at.elapsed().is_ok_and(|age| age < TOMBSTONE_RETENTION / 2);
            // Compaction leaves the beginning at 0. If it has moved, only a full count can tell
            // whether entries are missing. The embedded broker moves it, and has one owner only.
            job.cluster.embedded_broker().is_some()
                || (is_recent && beginning == 0 && saved.offset <= end)
        });
        let (position, checkpoint) = usable.map_or((beginning, None), |saved| {
            (saved.offset.clamp(beginning, end), Some(saved.checkpoint.clone()))
        });
        let began_empty = checkpoint.is_none();
        if began_empty {
            state.wipe()?;
        }
        Ok(Restore { changelog, state, checkpoint, began_empty, position, end })
    }

    pub(super) fn remaining(&self) -> u64 {
        (self.end - self.position).max(0).unsigned_abs()
    }

    pub(super) fn apply(&mut self, fetched: &Fetched) -> Outcome {
        for row in fetched.batch.rows() {
            let key = row.key.unwrap_or_default();
            match key.strip_prefix(STATE_PREFIX) {
                Some(key) => self.state.restore(key, row.value)?,
                None if key == CHECKPOINT_KEY => self.checkpoint = row.value.map(<[u8]>::to_vec),
                None => {
                    return Err(state_is_lost(
                        &self.changelog.0,
                        "holds records that Brooklet did not write",
                    ));
                }
            }
        }
        self.position = fetched.next_offset;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Outcome<Restored> {
        let (topic, number) = &self.changelog;
        let checkpoint = self.checkpoint.ok_or_else(|| {
            state_is_lost(topic, &format!("has no checkpoint in partition {number}"))
        })?;
        let committed = Committed::decode(&checkpoint).map_err(|problem| {
            Setback::Fail(format!("the changelog {topic:?} cannot be restored: {problem}"))
        })?;
        let found = if self.began_empty { self.state.count_entries()? } else { committed.entries };
        if found != committed.entries {
            return Err(state_is_lost(
                topic,
                &format!("has {found} of the {} entries of partition {number}", committed.entries),
            ));
        }
        self.state.finish_restore(self.position, &checkpoint, found)?;
        Ok(Restored { state: self.state, committed, changelog_end: self.position })
    }
}
