//! Rebuilding a task's state from its changelog, or from its local store and the changelog's tail.

use std::ops::RangeInclusive;
use std::time::Duration;

use brooklet_record::batch::Row;

use super::store::Store;
use super::{Outcome, Setback};
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::{Fetched, Partition, Result};

/// When a local store may stand for the changelog up to its offset.
#[derive(Clone, Copy)]
pub(super) enum Trust {
    /// An older store could miss deletes that compaction has since dropped.
    Within(Duration),
    /// The embedded broker keeps little of a changelog, and has one owner only.
    Always,
}

/// A task that is owned and cannot run yet.
pub(super) struct Restore {
    pub(super) changelog: Partition,
    state: Box<dyn Store>,
    checkpoint: Option<Vec<u8>>,
    began_empty: bool,
    pub(super) position: i64,
    /// The true end of the partition. A dead owner's open transaction hides it, and the commits
    /// behind it, until that transaction is resolved; so the restore waits for it.
    end: i64,
}

/// A task's state as of its last commit.
pub(super) struct Restored {
    pub(super) state: Box<dyn Store>,
    pub(super) committed: Committed,
    pub(super) changelog_end: i64,
}

pub(super) fn state_is_lost(topic: &str, how: &str) -> Setback {
    Setback::Fail(format!(
        "state is lost: the topic {topic:?} {how}; reset the pipeline to compute it again from its input"
    ))
}

impl Restore {
    /// `offsets` are the beginning and the end of the changelog partition.
    pub(super) fn begin(
        changelog: Partition,
        offsets: RangeInclusive<i64>,
        mut state: Box<dyn Store>,
        trust: Trust,
    ) -> Outcome<Restore> {
        let (beginning, end) = offsets.into_inner();
        let usable = state.position().filter(|saved| match trust {
            // Compaction leaves the beginning at 0. If it has moved, only a full count can tell
            // whether entries are missing.
            Trust::Within(longest) => {
                let is_recent = saved.saved_at.elapsed().is_ok_and(|age| age < longest);
                is_recent && beginning == 0 && saved.offset <= end
            }
            Trust::Always => true,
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

    /// The revision of the last checkpoint read. What is wrong with it is for `finish` to say.
    pub(super) fn revision(&self) -> u64 {
        let committed = self.checkpoint.as_deref().map(Committed::decode);
        committed.and_then(Result::ok).map_or(0, |committed| committed.revision)
    }

    pub(super) fn apply(&mut self, fetched: &Fetched) -> Outcome {
        // Anything committed past the end is a later owner's, and may be half of a transaction.
        let is_ours = |row: &Row<'_>| row.stamp.origin.is_some_and(|at| at.offset < self.end);
        for row in fetched.batch.rows().take_while(is_ours) {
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
        self.position = fetched.next_offset.min(self.end);
        Ok(())
    }

    /// `end_of` tells where a changelog ends by now.
    pub(super) fn finish(self, end_of: &dyn Fn(&Partition) -> Result<i64>) -> Outcome<Restored> {
        let (changelog, end) = (self.changelog.clone(), self.end);
        match self.verify() {
            // Compaction may have replaced records before the end with a later owner's.
            Err(Setback::Fail(_)) if end_of(&changelog)? != end => {
                Err(Setback::Restart("a changelog was written to during its restore".into()))
            }
            outcome => outcome,
        }
    }

    fn verify(mut self) -> Outcome<Restored> {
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
