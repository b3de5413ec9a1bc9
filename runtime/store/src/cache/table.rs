use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Bound, Index};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::key::Key;

/// Where an entry is in its table. It holds until the entry is removed or the table is rebuilt.
pub(crate) type EntryIndex = u32;

/// None says that the key is known to be absent.
pub(super) type Value = Option<Box<[u8]>>;

/// What a slot costs, taken or free: its entry and its share of the hash table.
pub(super) const SLOT_BYTES: usize = size_of::<Option<Entry>>() + 12;

/// What an entry costs beyond its slot, key and value: its share of the ordered index, whose nodes
/// are about two thirds full, and the allocator's rounding.
const ENTRY_BYTES: usize = 88;

pub(super) struct Entry {
    pub(super) key: Key,
    /// Private, because the ordered index and the byte count follow it.
    value: Value,
    pub(super) last_used: u64,
    pub(super) status: Status,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    /// Its place among the uncommitted changes.
    pub(super) change: Option<u32>,
    /// The committed value has yet to be written.
    pub(super) unsaved: bool,
    /// The disk may hold a value for this key.
    pub(super) on_disk: bool,
}

impl Entry {
    pub(super) fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    pub(super) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.key.heap_bytes() + self.value().map_or(0, <[u8]>::len)
    }
}

/// Entries by hash and in key order.
///
/// Reading or updating one costs a hash look-up. Only those with a value are in the ordered index,
/// so a scan never steps over deleted keys.
#[derive(Default)]
pub(super) struct Table {
    hasher: RandomState,
    slots: HashTable<EntryIndex>,
    order: BTreeMap<Key, EntryIndex>,
    entries: Vec<Option<Entry>>,
    free: Vec<EntryIndex>,
    entry_bytes: usize,
    clock: u64,
}

impl Table {
    pub(super) fn bytes(&self) -> usize {
        self.entry_bytes + self.entries.len() * SLOT_BYTES
    }

    pub(super) fn live_count(&self) -> usize {
        self.order.len()
    }

    pub(super) fn slot_count(&self) -> EntryIndex {
        self.entries.len() as EntryIndex
    }

    pub(super) fn get(&self, slot: EntryIndex) -> Option<&Entry> {
        self.entries[slot as usize].as_ref()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten()
    }

    /// The entries that have a value, in key order.
    pub(super) fn live(&self) -> impl Iterator<Item = &Entry> {
        self.order.values().map(|slot| &self[*slot])
    }

    pub(super) fn find(&self, key: &[u8]) -> Option<EntryIndex> {
        self.slots.find(self.hasher.hash_one(key), |slot| *self[*slot].key == *key).copied()
    }

    /// Brings entries into the processor's cache. No load in one pass depends on another.
    pub(super) fn warm(&self, keys: &[&[u8]]) {
        let hashes: Vec<u64> = keys.iter().map(|key| self.hasher.hash_one(key)).collect();
        let likely = |hash: &u64| self.slots.iter_hash(*hash).next().copied();
        let slots: Vec<EntryIndex> = hashes.iter().filter_map(likely).collect();
        let values: Vec<_> =
            slots.iter().map(|slot| (self[*slot].key.len(), self[*slot].value())).collect();
        let ends = values
            .iter()
            .filter_map(|(_, value)| Some(value.as_ref()?.first()? ^ value.as_ref()?.last()?));
        std::hint::black_box((ends.fold(0, u8::wrapping_add), &values));
    }

    pub(super) fn touch(&mut self, slot: EntryIndex) {
        self.clock += 1;
        taken(&mut self.entries, slot).last_used = self.clock;
    }

    pub(super) fn status(&mut self, slot: EntryIndex) -> &mut Status {
        &mut taken(&mut self.entries, slot).status
    }

    /// Adds a key that the table lacks.
    pub(super) fn insert(&mut self, key: &[u8], value: Value, status: Status) -> EntryIndex {
        self.clock += 1;
        let slot = self.place(Entry { key: Key::new(key), value, last_used: self.clock, status });
        if self[slot].value.is_some() {
            self.order.insert(self[slot].key.clone(), slot);
        }
        slot
    }

    fn place(&mut self, entry: Entry) -> EntryIndex {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.slot_count() - 1
        });
        let hash = self.hasher.hash_one(&*entry.key);
        self.entry_bytes += entry.bytes();
        self.entries[slot as usize] = Some(entry);
        self.slots.insert_unique(hash, slot, |slot| {
            self.entries[*slot as usize].as_ref().map_or(0, |it| self.hasher.hash_one(&*it.key))
        });
        slot
    }

    pub(super) fn replace(&mut self, slot: EntryIndex, value: Value) -> Value {
        let entry = taken(&mut self.entries, slot);
        match (&entry.value, &value) {
            (None, Some(_)) => drop(self.order.insert(entry.key.clone(), slot)),
            (Some(_), None) => drop(self.order.remove(&entry.key)),
            _ => {}
        }
        self.entry_bytes -= entry.bytes();
        let old = std::mem::replace(&mut entry.value, value);
        self.entry_bytes += entry.bytes();
        old
    }

    /// Like [`Self::replace`], but reuses the old value's memory where it fits.
    pub(super) fn overwrite(&mut self, slot: EntryIndex, value: Option<&[u8]>) {
        match (&mut taken(&mut self.entries, slot).value, value) {
            (Some(old), Some(new)) if old.len() == new.len() => old.copy_from_slice(new),
            _ => drop(self.replace(slot, value.map(Box::from))),
        }
    }

    /// Removes an entry if it has no value, to change or to hide one on disk.
    pub(super) fn remove_if_void(&mut self, slot: EntryIndex) {
        let void = |entry: &mut Entry| {
            entry.value.is_none() && entry.status.change.is_none() && !entry.status.on_disk
        };
        let Some(entry) = self.entries[slot as usize].take_if(void) else { return };
        if let Ok(found) = self.slots.find_entry(self.hasher.hash_one(&*entry.key), |s| *s == slot)
        {
            found.remove();
        }
        self.entry_bytes -= entry.bytes();
        self.free.push(slot);
    }

    /// Visits the values in a range. Returns false if `visit` did.
    pub(super) fn scan(
        &mut self,
        (start, end): (Bound<&[u8]>, Bound<&[u8]>),
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> bool {
        self.order.range((start.map(Key::new), end.map(Key::new))).all(|(key, slot)| {
            let entry = taken(&mut self.entries, *slot);
            self.clock += 1;
            entry.last_used = self.clock;
            visit(key, entry.value().unwrap_or_default())
        })
    }

    /// Rebuilds the table from the entries to keep, which gives back the memory of its free slots
    /// too. Returns the new slot for each old one that was kept.
    pub(super) fn retain(&mut self, keep: impl Fn(&Entry) -> bool) -> Vec<Option<EntryIndex>> {
        let Table { mut order, entries, clock, .. } = std::mem::take(self);
        let kept = entries.iter().flatten().filter(|entry| keep(entry)).count();
        self.clock = clock;
        self.slots = HashTable::with_capacity(kept);
        self.entries.reserve(kept);
        let moved: Vec<_> =
            entries.into_iter().map(|entry| Some(self.place(entry.filter(&keep)?))).collect();
        order.retain(|_, slot| moved[*slot as usize].inspect(|new| *slot = *new).is_some());
        self.order = order;
        moved
    }
}

impl Index<EntryIndex> for Table {
    type Output = Entry;

    fn index(&self, slot: EntryIndex) -> &Entry {
        self.get(slot).expect("a slot in use holds an entry")
    }
}

fn taken(entries: &mut [Option<Entry>], slot: EntryIndex) -> &mut Entry {
    entries[slot as usize].as_mut().expect("a slot in use holds an entry")
}
