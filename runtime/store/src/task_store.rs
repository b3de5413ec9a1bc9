use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use brooklet_engine::state::{State, StateError};

use crate::budget::Member;
use crate::cache::Scanned;
use crate::claim::Claim;
use crate::contents::Contents;
use crate::disk::Disk;
use crate::position::Mark;
use crate::{Error, Position};

/// Most scans want one entry. One that goes on reads ever more at a time.
const FIRST_READ_AHEAD: usize = 2;
const READ_AHEAD_GROWTH: usize = 16;

/// What a small entry takes in the cache, to guess whether a store will fit.
const TYPICAL_ENTRY_BYTES: usize = 200;

/// The most that opening a store reads, since that holds up its worker.
const MAX_PRELOAD_BYTES: usize = 32 << 20;

/// A buffer that a large value has grown past this is not kept.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// The state of one task. Dropping it without [`Self::close`] is like a crash: safe, but the last
/// commits must be replayed.
///
/// Once the disk has failed, everything but [`Self::wipe`] fails, and the store reopens empty.
pub struct TaskStore {
    member: Arc<Member>,
    position: Option<Position>,
    /// The value last read. It cannot be lent from the cache, which other tasks may shrink.
    buffer: Vec<u8>,
    claim: Claim,
}

impl TaskStore {
    pub(crate) fn new(claim: Claim, disk: Disk, mark: Option<Mark>) -> Result<TaskStore, Error> {
        let member = claim.node.budget.join(Contents::new(disk, mark.as_ref()));
        let position = mark.map(|mark| mark.position);
        let mut store = TaskStore { member, position, buffer: Vec::new(), claim };
        if let Err(error) = store.preload() {
            tracing::warn!(%error, "wiping unreadable local state");
            store.wipe()?;
        }
        Ok(store)
    }

    /// Reads a small store whole, so that it never has to ask the disk again.
    fn preload(&self) -> Result<(), Error> {
        let room = self.claim.node.budget.spare().min(MAX_PRELOAD_BYTES);
        if self.entry_count() > (room / TYPICAL_ENTRY_BYTES) as u64 {
            return Ok(());
        }
        let mut bytes = 0;
        self.scan_from((&[], 0), &mut |key, value| {
            bytes += key.len() + value.len();
            bytes < room
        })
    }

    /// What the contents reflect: on opening, what the disk had, and from then on the last commit
    /// or finished restore. None means that the store opened empty or was wiped.
    pub fn position(&self) -> Option<&Position> {
        self.position.as_ref()
    }

    /// Visits the net changes since the last commit, each key once. None is a deletion.
    pub fn for_each_change<E>(
        &self,
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.member.lock().cache.changes().try_for_each(|(key, value)| visit(key, value))
    }

    /// About how large the changes are; 0 exactly when there is none.
    pub fn changed_bytes(&self) -> usize {
        self.member.lock().cache.changed_bytes()
    }

    /// The number of entries, uncommitted changes included. It is not kept up during a restore.
    pub fn entry_count(&self) -> u64 {
        self.member.lock().entry_count()
    }

    /// Counts the entries by reading them all.
    pub fn count_entries(&self) -> Result<u64, Error> {
        self.run(Contents::count_entries)
    }

    /// Accepts the changes, once the changelog has them all before `offset`.
    pub fn commit(&mut self, offset: i64, checkpoint: &[u8]) -> Result<(), Error> {
        let position = position_now(offset, checkpoint);
        self.run(|contents| contents.commit(position.clone()))?;
        self.position = Some(position);
        self.report();
        Ok(())
    }

    /// Returns to the last commit.
    pub fn roll_back(&mut self) {
        self.member.lock().roll_back();
        self.report();
    }

    /// Applies a committed record of the changelog. Uncommitted changes are rolled back first.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.run(|contents| contents.restore(key, value))
    }

    /// Ends a replay that has reached `offset`, where the state had `entry_count` entries.
    pub fn finish_restore(
        &mut self,
        offset: i64,
        checkpoint: &[u8],
        entry_count: u64,
    ) -> Result<(), Error> {
        let position = position_now(offset, checkpoint);
        self.run(|it| it.finish_restore(Mark { position: position.clone(), entry_count }))?;
        self.position = Some(position);
        Ok(())
    }

    /// Empties the store, in memory and on disk.
    pub fn wipe(&mut self) -> Result<(), Error> {
        self.position = None;
        self.member.lock().wipe()?;
        self.report();
        Ok(())
    }

    /// Writes out what is committed. A failure costs only a restore, so it is just logged.
    pub fn close(self) {
        if let Err(error) = self.run(Contents::save) {
            tracing::warn!(store = self.claim.name, %error, "local state was not saved");
        }
    }

    fn run<T>(
        &self,
        operation: impl FnOnce(&mut Contents) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut contents = self.member.lock();
        contents.check_usable()?;
        let outcome = operation(&mut contents);
        self.claim.node.budget.settle(&self.member, contents);
        outcome
    }

    /// Tells the budget that changes no longer pin their entries.
    fn report(&self) {
        self.claim.node.budget.settle_exactly(&self.member, self.member.lock());
    }

    /// Goes in steps, between which the cache may shrink, so a long scan stays within the budget.
    fn scan_from(
        &self,
        (start, prefix): (&[u8], usize),
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let (mut start, mut read_ahead) = (Cow::Borrowed(start), FIRST_READ_AHEAD);
        while let Scanned::Until(next) =
            self.run(|it| it.scan((&start, prefix), read_ahead, visit))?
        {
            start = Cow::Owned(next);
            read_ahead = read_ahead.saturating_mul(READ_AHEAD_GROWTH);
        }
        Ok(())
    }
}

impl State for TaskStore {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        buffer.shrink_to(KEPT_BUFFER_BYTES);
        let found = self.run(|it| Ok(it.get(key)?.map(|value| buffer.extend_from_slice(value))))?;
        self.buffer = buffer;
        Ok(found.map(|()| &self.buffer[..]))
    }

    fn anticipate(&mut self, keys: &[&[u8]]) {
        self.member.lock().cache.warm(keys);
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        Ok(self.run(|contents| contents.set(key, Some(value)))?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        Ok(self.run(|contents| contents.set(key, None))?)
    }

    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        self.scan_prefix(start, 0, visit)
    }

    fn scan_prefix(
        &mut self,
        start: &[u8],
        prefix: usize,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        Ok(self.scan_from((start, prefix), visit)?)
    }
}

impl Drop for TaskStore {
    fn drop(&mut self) {
        self.claim.node.budget.leave(&self.member);
    }
}

fn position_now(offset: i64, checkpoint: &[u8]) -> Position {
    Position { offset, checkpoint: checkpoint.to_vec(), saved_at: SystemTime::now() }
}
