//! Rebuilding a task's state from its changelog.

use super::state::TaskState;
use super::{Outcome, Setback};
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::{Fetched, Partition};

/// A task that is owned and cannot run yet.
pub(super) struct Restore {
    pub(super) changelog: Partition,
    state: TaskState,
    checkpoint: Option<Vec<u8>>,
    pub(super) position: i64,
    /// The true end of the partition. A dead owner's open transaction hides it, and the commits
    /// behind it, until that transaction is resolved; so the restore waits for it.
    end: i64,
}

/// A task's state as of its last commit.
pub(super) struct Restored {
    pub(super) state: TaskState,
    pub(super) committed: Committed,
    pub(super) changelog_end: i64,
}

pub(super) fn state_is_lost(topic: &str, how: &str) -> Setback {
    Setback::Fail(format!(
        "state is lost: the topic {topic:?} {how}; reset the pipeline to compute it again from its input"
    ))
}

impl Restore {
    /// `beginning` and `end` are the changelog partition's.
    pub(super) fn begin(changelog: Partition, beginning: i64, end: i64) -> Restore {
        Restore {
            changelog,
            state: TaskState::default(),
            checkpoint: None,
            position: beginning,
            end,
        }
    }

    pub(super) fn remaining(&self) -> u64 {
        (self.end - self.position).max(0).unsigned_abs()
    }

    pub(super) fn apply(&mut self, fetched: &Fetched) -> Outcome {
        for row in fetched.batch.rows() {
            let key = row.key.unwrap_or_default();
            match key.strip_prefix(STATE_PREFIX) {
                Some(key) => self.state.restore(key, row.value),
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

    pub(super) fn finish(self) -> Outcome<Restored> {
        let (topic, number) = &self.changelog;
        let checkpoint = self.checkpoint.ok_or_else(|| {
            state_is_lost(topic, &format!("has no checkpoint in partition {number}"))
        })?;
        let committed = Committed::decode(&checkpoint).map_err(|problem| {
            Setback::Fail(format!("the changelog {topic:?} cannot be restored: {problem}"))
        })?;
        let found = self.state.len() as u64;
        if found != committed.entries {
            return Err(state_is_lost(
                topic,
                &format!("has {found} of the {} entries of partition {number}", committed.entries),
            ));
        }
        Ok(Restored { state: self.state, committed, changelog_end: self.position })
    }
}
