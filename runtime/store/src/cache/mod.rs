//! The part of a task's state that is in memory. It does no I/O.
//!
//! An entry here overrides the disk. It is *changed* until its commit, then *unsaved* until it is
//! written, and only then can it be evicted.

mod coverage;
mod fence;
mod order;
mod table;

use std::ops::Bound;

pub(crate) use coverage::Coverage;
pub(crate) use order::EntryIndex;
use table::{Pair, Status, Table};

/// What a change costs in the changelog, beyond its key and value.
const CHANGE_BYTES: usize = 24;

/// An entry whose value differs from the committed one.
struct Change {
    slot: EntryIndex,
    /// None for an entry that is new.
    committed: Option<Pair>,
}

impl Change {
    fn committed(&self) -> Option<&[u8]> {
        self.committed.as_ref()?.value()
    }
}

/// How a scan of the cache ended.
pub(crate) enum Scanned {
    Done,
    /// From this key on, only the disk can tell what comes next.
    Until(Vec<u8>),
}

#[derive(Default)]
pub(crate) struct Cache {
    table: Table,
    pub(crate) coverage: Coverage,
    changes: Vec<Change>,
    sizes: ChangeSizes,
}

#[derive(Default)]
struct ChangeSizes {
    /// See [`Cache::changed_bytes`].
    reported: usize,
    /// The changed entries, in the table.
    entries: usize,
    /// Their committed values, beside it.
    undo: usize,
}

impl Cache {
    pub(crate) fn bytes(&self) -> usize {
        self.table.bytes() + self.coverage.bytes() + self.sizes.undo
    }

    /// The part of [`Self::bytes`] that cannot be evicted before the next commit.
    pub(crate) fn pinned_bytes(&self) -> usize {
        self.sizes.entries + self.sizes.undo + self.changes.len() * table::SLOT_BYTES
    }

    /// Counts the longer of each change's old and new value, since both are held.
    pub(crate) fn changed_bytes(&self) -> usize {
        self.sizes.reported
    }

    pub(crate) fn live_count(&self) -> u64 {
        self.table.live_count() as u64
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        self.table.find(key).is_some()
    }

    pub(crate) fn find(&mut self, key: &[u8]) -> Option<EntryIndex> {
        self.table.find(key).inspect(|slot| self.table.touch(*slot))
    }

    pub(crate) fn warm(&self, keys: &[&[u8]]) {
        self.table.warm(keys);
    }

    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.coverage.end(key).is_some()
    }

    pub(crate) fn value(&self, slot: EntryIndex) -> Option<&[u8]> {
        self.table[slot].pair.value()
    }

    /// Adds what the disk holds for a key that the cache lacks.
    pub(crate) fn load(&mut self, key: &[u8], value: Option<&[u8]>) -> EntryIndex {
        let status = Status { on_disk: value.is_some(), ..Status::default() };
        self.table.insert(key, value, status)
    }

    /// Sets a key that neither the cache nor the disk has.
    pub(crate) fn add(&mut self, key: &[u8], value: &[u8]) {
        let status = Status { change: Some(self.changes.len() as u32), ..Status::default() };
        let slot = self.table.insert(key, Some(value), status);
        self.changes.push(Change { slot, committed: None });
        self.account(self.changes.len() - 1, usize::wrapping_add);
    }

    pub(crate) fn set(&mut self, slot: EntryIndex, value: Option<&[u8]>) {
        if self.value(slot) == value {
            return;
        }
        let Some(index) = self.table[slot].status.change.map(|index| index as usize) else {
            let committed = Some(self.table.replace(slot, value));
            self.table.status(slot).change = Some(self.changes.len() as u32);
            self.changes.push(Change { slot, committed });
            return self.account(self.changes.len() - 1, usize::wrapping_add);
        };
        self.account(index, usize::wrapping_sub);
        if self.changes[index].committed() != value {
            self.table.overwrite(slot, value);
            return self.account(index, usize::wrapping_add);
        }
        self.changes.swap_remove(index);
        if let Some(moved) = self.changes.get(index) {
            self.table.status(moved.slot).change = Some(index as u32);
        }
        self.take_back(slot, value);
    }

    /// Gives a changed entry its committed value again.
    fn take_back(&mut self, slot: EntryIndex, committed: Option<&[u8]>) {
        if committed.is_none() && !self.table[slot].status.on_disk {
            return self.table.remove(slot);
        }
        self.table.overwrite(slot, committed);
        self.table.status(slot).change = None;
    }

    /// Adds a change's sizes to the totals, or takes them off.
    fn account(&mut self, index: usize, apply: impl Fn(usize, usize) -> usize) {
        let change = &self.changes[index];
        let (pair, sizes) = (&self.table[change.slot].pair, &mut self.sizes);
        let [old, new] = [change.committed(), pair.value()].map(|it| it.map_or(0, <[u8]>::len));
        let undo = size_of::<Change>() + change.committed.as_ref().map_or(0, Pair::bytes);
        sizes.reported = apply(sizes.reported, CHANGE_BYTES + pair.key().len() + old.max(new));
        sizes.entries = apply(sizes.entries, pair.bytes());
        sizes.undo = apply(sizes.undo, undo);
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.changes.iter().map(|it| &self.table[it.slot].pair).map(|it| (it.key(), it.value()))
    }

    pub(crate) fn commit(&mut self) {
        for Change { slot, .. } in self.take_changes() {
            let status = self.table.status(slot);
            *status = Status { change: None, unsaved: true, ..*status };
            self.table.remove_if_void(slot);
        }
    }

    pub(crate) fn roll_back(&mut self) {
        for change in self.take_changes() {
            self.take_back(change.slot, change.committed());
        }
    }

    fn take_changes(&mut self) -> Vec<Change> {
        self.sizes = ChangeSizes::default();
        std::mem::take(&mut self.changes)
    }

    /// Sets a committed value without asking what the disk holds. There must be no changes.
    pub(crate) fn restore(&mut self, key: &[u8], value: Option<&[u8]>) {
        let slot = self.find(key).unwrap_or_else(|| {
            let status = Status { on_disk: !self.covers(key), ..Status::default() };
            self.table.insert(key, None, status)
        });
        self.table.overwrite(slot, value);
        self.table.status(slot).unsaved = true;
        self.table.remove_if_void(slot);
    }

    /// It may end where keys no longer begin with the first `prefix` bytes of `start`.
    pub(crate) fn scan(
        &mut self,
        (start, prefix): (&[u8], usize),
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Scanned {
        let Some(end) = self.coverage.end(start) else { return Scanned::Until(start.to_vec()) };
        match (self.table.scan((start, prefix), end, visit), end) {
            (true, Bound::Excluded(end)) if end.starts_with(&start[..prefix]) => {
                Scanned::Until(end.to_vec())
            }
            _ => Scanned::Done,
        }
    }

    /// The committed values that the disk lacks, in key order.
    pub(crate) fn unsaved(&self) -> Vec<(&[u8], Option<&[u8]>)> {
        let absent = self.table.iter().filter(|entry| entry.pair.value().is_none());
        let mut unsaved: Vec<_> = (self.table.live().chain(absent))
            .filter(|entry| entry.status.unsaved)
            .map(|entry| (entry.pair.key(), self.committed(entry)))
            .collect();
        // Mostly in order already, which a stable sort makes use of.
        unsaved.sort_by_key(|(key, _)| *key);
        unsaved
    }

    fn committed<'a>(&'a self, entry: &'a table::Entry) -> Option<&'a [u8]> {
        match entry.status.change {
            Some(index) => self.changes[index as usize].committed(),
            None => entry.pair.value(),
        }
    }

    /// Notes that [`Self::unsaved`] has been written.
    pub(crate) fn mark_saved(&mut self) {
        for slot in 0..self.table.slot_count() {
            let Some(entry) = self.table.get(slot).filter(|it| it.status.unsaved) else { continue };
            let on_disk = self.committed(entry).is_some();
            *self.table.status(slot) = Status { unsaved: false, on_disk, ..entry.status };
            self.table.remove_if_void(slot);
        }
    }

    /// Evicts the less recently used half of the unchanged entries. All must have been saved.
    pub(crate) fn evict(&mut self) {
        let unchanged = self.table.iter().filter(|entry| entry.status.change.is_none());
        let mut uses: Vec<_> = unchanged.map(|entry| entry.last_used).collect();
        let middle = uses.len() / 2;
        let median = if uses.is_empty() { 0 } else { *uses.select_nth_unstable(middle).1 };
        drop(uses);
        let moved = self.table.retain(|it| it.status.change.is_some() || it.last_used > median);
        for change in &mut self.changes {
            change.slot = moved[change.slot as usize].expect("changed entries are kept");
        }
        self.coverage = Coverage::default();
    }
}
