use std::hash::BuildHasher;
use std::ops::{Bound, Index};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::order::{EntryIndex, Keys, Order};

/// What a slot costs, taken or free: its entry, its share of the hash table and its home leaf.
pub(super) const SLOT_BYTES: usize = size_of::<Option<Entry>>() + 20;

/// What the allocator's rounding costs for each entry.
const ROUNDING_BYTES: usize = 12;

/// A key and its value, in one allocation.
pub(super) struct Pair {
    bytes: Box<[u8]>,
    key_length: u32,
    /// Otherwise the key is known to be absent.
    has_value: bool,
}

impl Pair {
    fn new(key: &[u8], value: Option<&[u8]>) -> Pair {
        let bytes = [key, value.unwrap_or_default()].concat().into();
        Pair { bytes, key_length: key.len() as u32, has_value: value.is_some() }
    }

    #[inline]
    pub(super) fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    #[inline]
    pub(super) fn value(&self) -> Option<&[u8]> {
        self.has_value.then(|| &self.bytes[self.key_length as usize..])
    }

    pub(super) fn bytes(&self) -> usize {
        ROUNDING_BYTES + self.bytes.len()
    }
}

pub(super) struct Entry {
    /// The ordered index and the byte count follow it, so only the table changes it.
    pub(super) pair: Pair,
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

impl Keys for Vec<Option<Entry>> {
    #[inline]
    fn key(&self, slot: EntryIndex) -> &[u8] {
        self[slot as usize].as_ref().expect("a slot in use holds an entry").pair.key()
    }
}

/// A slot with its key's hash, so that the hash table grows without reading any key.
#[derive(Clone, Copy)]
struct Hashed {
    hash: u32,
    slot: EntryIndex,
}

/// The hash table takes its bucket from the low bits, and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Entries by hash and in key order.
///
/// Reading or updating one costs a hash look-up. Only those with a value are in the ordered index,
/// so a scan never steps over deleted keys.
#[derive(Default)]
pub(super) struct Table {
    hasher: RandomState,
    slots: HashTable<Hashed>,
    order: Order,
    entries: Vec<Option<Entry>>,
    free: Vec<EntryIndex>,
    pair_bytes: usize,
    clock: u64,
}

impl Table {
    pub(super) fn bytes(&self) -> usize {
        self.pair_bytes + self.order.bytes() + self.entries.len() * SLOT_BYTES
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
        self.order.iter().map(|slot| &self[slot])
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Option<EntryIndex> {
        let hash = self.hash(key);
        let is_it = |it: &Hashed| it.hash == hash && self.entries.key(it.slot) == key;
        self.slots.find(widen(hash), is_it).map(|found| found.slot)
    }

    /// Brings entries into the processor's cache. No load in one pass depends on another.
    pub(super) fn warm(&self, keys: &[&[u8]]) {
        const AT_ONCE: usize = 64;
        for keys in keys.chunks(AT_ONCE) {
            let (mut hashes, mut slots) = ([0; AT_ONCE], [None; AT_ONCE]);
            let mut pairs: [&[u8]; AT_ONCE] = [&[]; AT_ONCE];
            hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = self.hash(key));
            for (slot, hash) in slots.iter_mut().zip(&hashes[..keys.len()]) {
                *slot = self.slots.find(widen(*hash), |_| true).map(|likely| likely.slot);
            }
            for (pair, slot) in pairs.iter_mut().zip(slots.iter().flatten()) {
                *pair = &self[*slot].pair.bytes;
            }
            let ends = pairs.iter().filter_map(|pair| Some(pair.first()? ^ pair.last()?));
            std::hint::black_box(ends.fold(0, u8::wrapping_add));
        }
    }

    pub(super) fn touch(&mut self, slot: EntryIndex) {
        self.clock += 1;
        taken(&mut self.entries, slot).last_used = self.clock;
    }

    pub(super) fn status(&mut self, slot: EntryIndex) -> &mut Status {
        &mut taken(&mut self.entries, slot).status
    }

    /// Adds a key that the table lacks.
    pub(super) fn insert(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        status: Status,
    ) -> EntryIndex {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.slot_count() - 1
        });
        let (pair, hash) = (Pair::new(key, value), self.hash(key));
        (self.pair_bytes, self.clock) = (self.pair_bytes + pair.bytes(), self.clock + 1);
        self.entries[slot as usize] = Some(Entry { pair, last_used: self.clock, status });
        self.slots.insert_unique(widen(hash), Hashed { hash, slot }, |it| widen(it.hash));
        if value.is_some() {
            self.order.insert(slot, &self.entries);
        }
        slot
    }

    /// Returns what the slot held.
    pub(super) fn replace(&mut self, slot: EntryIndex, value: Option<&[u8]>) -> Pair {
        let pair = &mut taken(&mut self.entries, slot).pair;
        let old = std::mem::replace(pair, Pair::new(pair.key(), value));
        self.pair_bytes = self.pair_bytes - old.bytes() + pair.bytes();
        match (old.has_value, value) {
            (false, Some(_)) => self.order.insert(slot, &self.entries),
            (true, None) => self.order.remove(slot, &self.entries),
            _ => {}
        }
        old
    }

    /// Like [`Self::replace`], but reuses the old value's memory where it fits.
    pub(super) fn overwrite(&mut self, slot: EntryIndex, value: Option<&[u8]>) {
        let Pair { bytes, key_length, has_value } = &mut taken(&mut self.entries, slot).pair;
        match (&mut bytes[*key_length as usize..], value) {
            (old, Some(new)) if *has_value && old.len() == new.len() => old.copy_from_slice(new),
            _ => drop(self.replace(slot, value)),
        }
    }

    /// Removes an entry if it has no value, to change or to hide one on disk.
    pub(super) fn remove_if_void(&mut self, slot: EntryIndex) {
        let Entry { pair, status, .. } = &self[slot];
        if !pair.has_value && status.change.is_none() && !status.on_disk {
            self.remove(slot);
        }
    }

    pub(super) fn remove(&mut self, slot: EntryIndex) {
        let Some(Entry { pair, .. }) = self.entries[slot as usize].take() else { return };
        if pair.has_value {
            self.order.remove(slot, &self.entries);
        }
        if let Ok(found) = self.slots.find_entry(widen(self.hash(pair.key())), |it| it.slot == slot)
        {
            found.remove();
        }
        self.pair_bytes -= pair.bytes();
        self.free.push(slot);
    }

    /// Visits the values from `start` on, as [`Order::from`] gives them. Returns false if `visit` did.
    pub(super) fn scan(
        &mut self,
        start: (&[u8], usize),
        end: Bound<&[u8]>,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> bool {
        for slot in self.order.from(start, &self.entries) {
            let Entry { pair, last_used, .. } = taken(&mut self.entries, slot);
            if matches!(end, Bound::Excluded(end) if pair.key() >= end) {
                break;
            }
            self.clock += 1;
            *last_used = self.clock;
            if !visit(pair.key(), pair.value().unwrap_or_default()) {
                return false;
            }
        }
        true
    }

    /// Keeps some entries in as many slots, which gives back the memory of its free slots too.
    /// Returns the new slot for each old one that was kept.
    pub(super) fn retain(&mut self, keep: impl Fn(&Entry) -> bool) -> Vec<Option<EntryIndex>> {
        let (mut moved, mut slots) = (Vec::with_capacity(self.entries.len()), 0..);
        self.entries.retain(|entry| {
            let is_kept = entry.as_ref().is_some_and(&keep);
            moved.push(is_kept.then(|| slots.next()).flatten());
            is_kept
        });
        self.entries.shrink_to_fit();
        (self.free, self.pair_bytes) = (Vec::new(), self.iter().map(|it| it.pair.bytes()).sum());
        self.slots.retain(|it| moved[it.slot as usize].inspect(|new| it.slot = *new).is_some());
        self.slots.shrink_to_fit(|it| widen(it.hash));
        self.order.retain(&moved, &self.entries);
        moved
    }
}

impl Index<EntryIndex> for Table {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: EntryIndex) -> &Entry {
        self.get(slot).expect("a slot in use holds an entry")
    }
}

#[inline]
fn taken(entries: &mut [Option<Entry>], slot: EntryIndex) -> &mut Entry {
    entries[slot as usize].as_mut().expect("a slot in use holds an entry")
}
