//! A task's cache and its disk as one map, and the rules for moving entries between them.

use std::time::{Duration, Instant};

use crate::cache::{Cache, Coverage, EntryIndex, Scanned};
use crate::disk::{Disk, MAX_KEY_BYTES};
use crate::position::Mark;
use crate::replay::Replay;
use crate::{Error, Position};

/// How much of the changelog a crash may leave to replay.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
/// Replaying fewer offsets than this costs less than a write's syncs, which a node may have a
/// thousand tasks for.
const FEW_OFFSETS: i64 = 5_000;
const SAVE_INTERVAL_FOR_FEW: Duration = Duration::from_secs(600);

/// The most that a scan reads ahead of its visitor.
const READ_AHEAD_BYTES: usize = 64 << 10;

pub(crate) struct Contents {
    pub(crate) cache: Cache,
    /// While there is one, the cache is empty.
    replay: Option<Replay>,
    is_restoring: bool,
    disk: Disk,
    entry_count: u64,
    committed_count: u64,
    /// The last commit, if the disk does not have it yet.
    unsaved_mark: Option<Mark>,
    last_save: Instant,
    saved_offset: i64,
    failure: Option<String>,
}

impl Contents {
    pub(crate) fn new(disk: Disk, mark: Option<&Mark>) -> Contents {
        let mut cache = Cache::default();
        if mark.is_none() {
            cache.coverage = Coverage::everything();
        }
        let entry_count = mark.map_or(0, |mark| mark.entry_count);
        Contents {
            cache,
            replay: None,
            is_restoring: false,
            disk,
            entry_count,
            committed_count: entry_count,
            unsaved_mark: None,
            last_save: Instant::now(),
            saved_offset: mark.map_or(0, |mark| mark.position.offset),
            failure: None,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.replay.as_ref().map_or_else(|| self.cache.bytes(), Replay::bytes)
    }

    pub(crate) fn entry_count(&self) -> u64 {
        self.entry_count
    }

    pub(crate) fn check_usable(&self) -> Result<(), Error> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(Error::Failed(cause.clone())))
    }

    /// Gives up on the store after the disk has failed.
    fn fail(&mut self, error: Error) -> Error {
        self.disk.condemn();
        self.failure = Some(error.to_string());
        error
    }

    /// Writes out what a restore has gathered, before anything is read.
    #[inline]
    fn end_replay(&mut self) -> Result<(), Error> {
        let Some(mut replay) = self.replay.take() else { return Ok(()) };
        match &replay.latest()[..] {
            [] => Ok(()),
            latest => self.disk.write(latest, None).map_err(|error| self.fail(error)),
        }
    }

    /// Brings a key into the cache, unless the cache can tell that it is absent.
    fn locate(&mut self, key: &[u8]) -> Result<Option<EntryIndex>, Error> {
        self.end_replay()?;
        let slot = self.cache.find(key);
        if slot.is_some() || self.cache.covers(key) {
            return Ok(slot);
        }
        let value = self.disk.get(key).map_err(|error| self.fail(error))?;
        Ok(Some(self.cache.load(key, value.as_deref())))
    }

    pub(crate) fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        Ok(self.locate(key)?.and_then(|slot| self.cache.value(slot)))
    }

    pub(crate) fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        check_length(key)?;
        self.is_restoring = false;
        let Some(slot) = self.locate(key)? else {
            value.into_iter().for_each(|value| self.cache.add(key, value));
            self.entry_count += u64::from(value.is_some());
            return Ok(());
        };
        let added = i64::from(value.is_some()) - i64::from(self.cache.value(slot).is_some());
        self.entry_count = self.entry_count.saturating_add_signed(added);
        self.cache.set(slot, value);
        Ok(())
    }

    /// Scans as far as the cache covers, first loading `read_ahead` entries if it covers nothing.
    pub(crate) fn scan(
        &mut self,
        (start, prefix): (&[u8], usize),
        read_ahead: usize,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<Scanned, Error> {
        self.end_replay()?;
        if !self.cache.covers(start) {
            let (mut entries, mut bytes, mut end) = (0, 0, None);
            let loaded = self.disk.scan(start, |key, value| {
                if !self.cache.contains(key) {
                    self.cache.load(key, Some(value));
                }
                entries += 1;
                bytes += key.len() + value.len();
                if entries >= read_ahead || bytes >= READ_AHEAD_BYTES {
                    end = Some([key, &[0]].concat().into());
                }
                end.is_none()
            });
            loaded.map_err(|error| self.fail(error))?;
            self.cache.coverage.add(start, end);
        }
        Ok(self.cache.scan((start, prefix), visit))
    }

    pub(crate) fn count_entries(&mut self) -> Result<u64, Error> {
        self.end_replay()?;
        let mut count = self.cache.live_count();
        let counted = self.disk.scan(&[], |key, _| {
            count += u64::from(!self.cache.contains(key));
            true
        });
        counted.map(|()| count).map_err(|error| self.fail(error))
    }

    pub(crate) fn commit(&mut self, position: Position) -> Result<(), Error> {
        self.end_replay()?;
        self.cache.commit();
        self.committed_count = self.entry_count;
        let has_few = (0..FEW_OFFSETS).contains(&(position.offset - self.saved_offset));
        self.unsaved_mark = Some(Mark { position, entry_count: self.entry_count });
        // State that once outgrew the cache may fit again.
        if self.cache.live_count() == self.entry_count {
            self.cache.coverage = Coverage::everything();
        }
        let interval = if has_few { SAVE_INTERVAL_FOR_FEW } else { SAVE_INTERVAL };
        if self.last_save.elapsed() >= interval { self.save() } else { Ok(()) }
    }

    pub(crate) fn roll_back(&mut self) {
        self.cache.roll_back();
        self.entry_count = self.committed_count;
    }

    pub(crate) fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        check_length(key)?;
        self.roll_back();
        self.is_restoring = true;
        match &mut self.replay {
            Some(replay) => replay.push(key, value),
            None => self.cache.restore(key, value),
        }
        Ok(())
    }

    pub(crate) fn finish_restore(&mut self, mark: Mark) -> Result<(), Error> {
        self.roll_back();
        self.is_restoring = false;
        (self.entry_count, self.committed_count) = (mark.entry_count, mark.entry_count);
        self.unsaved_mark = Some(mark);
        // The task may now be idle for long, and a crash should not cost the restore again.
        self.save()
    }

    /// Writes everything that is committed. In the midst of a restore there is no new mark, which
    /// leaves the contents ahead of the old one.
    pub(crate) fn save(&mut self) -> Result<(), Error> {
        self.end_replay()?;
        let (unsaved, mark) = (self.cache.unsaved(), self.unsaved_mark.take());
        if !unsaved.is_empty() || mark.is_some() {
            let written = self.disk.write(&unsaved, mark.as_ref());
            written.map_err(|error| self.fail(error))?;
            self.cache.mark_saved();
            self.saved_offset = mark.map_or(self.saved_offset, |mark| mark.position.offset);
        }
        self.last_save = Instant::now();
        Ok(())
    }

    /// Frees memory. This may run for another task's sake, so a failure waits for the next use.
    pub(crate) fn shrink(&mut self) {
        if self.failure.is_none() {
            drop(self.save());
        }
        if self.is_restoring && self.failure.is_none() {
            (self.cache, self.replay) = (Cache::default(), Some(Replay::default()));
            return;
        }
        // A failed store is never read again, but its changes stay: they may be on their way to
        // the changelog.
        self.cache.evict();
    }

    pub(crate) fn wipe(&mut self) -> Result<(), Error> {
        self.disk.wipe().map_err(|error| self.fail(error))?;
        (self.cache, self.replay, self.is_restoring) = Default::default();
        self.cache.coverage = Coverage::everything();
        (self.entry_count, self.committed_count) = (0, 0);
        (self.unsaved_mark, self.failure) = (None, None);
        Ok(())
    }

    /// Lets go of memory and disk, for good.
    pub(crate) fn release(&mut self) {
        self.disk.release();
        (self.cache, self.replay) = Default::default();
        self.unsaved_mark = None;
    }
}

fn check_length(key: &[u8]) -> Result<(), Error> {
    if key.len() > MAX_KEY_BYTES { Err(Error::KeyTooLong(key.len())) } else { Ok(()) }
}
