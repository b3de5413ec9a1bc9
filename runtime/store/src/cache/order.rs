//! The order of a table's keys, as a list of leaves with a B-tree above it.
//!
//! A leaf holds no key. For each entry it has the slot, and the *head*: the 16 bytes that follow
//! what all keys in the leaf's range begin with. So it is small, and a search seldom leaves it.

use std::collections::BTreeMap;

use super::fence::Fence;

/// Where an entry is in its table. It holds until the entry is removed or the table is rebuilt.
pub(crate) type EntryIndex = u32;
type LeafIndex = u32;

const LEAF_ENTRIES: usize = 64;
/// A leaf with no more than this joins the one before it, if that has room to spare.
const FEW_ENTRIES: usize = LEAF_ENTRIES / 8;

/// Finds the key of each slot.
pub(super) trait Keys {
    fn key(&self, slot: EntryIndex) -> &[u8];
}

struct Leaf {
    start: Fence,
    /// Where the next leaf starts, and which that is.
    end: Option<(Fence, LeafIndex)>,
    previous: Option<LeafIndex>,
    /// The length of what `start` and `end` both begin with.
    shared: usize,
    length: usize,
    heads: [u128; LEAF_ENTRIES],
    slots: [EntryIndex; LEAF_ENTRIES],
}

fn shared_length(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// Heads sort as their keys do, though different keys may have the same.
#[inline]
fn head(key: &[u8], shared: usize) -> u128 {
    match (key[shared..].first_chunk(), key.last_chunk()) {
        (Some(head), _) => u128::from_be_bytes(*head),
        (None, Some(end)) => {
            u128::from_be_bytes(*end).unbounded_shl(8 * (16 + shared - key.len()) as u32)
        }
        (None, None) => (key[shared..].iter().zip((0..128).step_by(8).rev()))
            .fold(0, |head, (byte, shift)| head | u128::from(*byte) << shift),
    }
}

impl Leaf {
    fn starting_at(start: &[u8], previous: Option<LeafIndex>) -> Box<Leaf> {
        let (heads, slots) = ([0; LEAF_ENTRIES], [0; LEAF_ENTRIES]);
        let start = Fence::new(start);
        Box::new(Leaf { start, end: None, previous, shared: 0, length: 0, heads, slots })
    }

    /// With its start, which is held three times, and its share of the B-tree.
    fn bytes(&self) -> usize {
        size_of::<Leaf>() + 2 * size_of::<Fence>() + 3 * self.start.heap_bytes()
    }

    fn slots(&self) -> &[EntryIndex] {
        &self.slots[..self.length]
    }

    #[inline]
    fn spans(&self, key: &Fence) -> bool {
        self.start <= *key && self.end.as_ref().is_none_or(|(end, _)| key < end)
    }

    /// How many of its entries come before `key`, which is in its range.
    #[inline]
    fn position(&self, key: &[u8], keys: &impl Keys) -> usize {
        let (heads, head) = (&self.heads[..self.length], head(key, self.shared));
        let before = heads.partition_point(|other| *other < head);
        let alike = heads[before..].iter().take_while(|other| **other == head).count();
        before + self.slots[before..before + alike].partition_point(|slot| keys.key(*slot) < key)
    }

    fn append(&mut self, slots: &[EntryIndex], keys: &impl Keys) {
        for slot in slots {
            self.slots[self.length] = *slot;
            self.heads[self.length] = head(keys.key(*slot), self.shared);
            self.length += 1;
        }
    }

    fn set_end(&mut self, end: Option<(Fence, LeafIndex)>, keys: &impl Keys) {
        let shared = end.as_ref().map_or(0, |(end, _)| shared_length(&self.start, end));
        self.end = end;
        if std::mem::replace(&mut self.shared, shared) != shared {
            let (slots, length) = (self.slots, std::mem::take(&mut self.length));
            self.append(&slots[..length], keys);
        }
    }
}

pub(super) struct Order {
    by_start: BTreeMap<Fence, LeafIndex>,
    /// The first is that of the least keys, and is never given up.
    leaves: Vec<Option<Box<Leaf>>>,
    free: Vec<LeafIndex>,
    /// By slot, so that an entry is removed with no search.
    homes: Vec<LeafIndex>,
    /// Most searches end where the one before did.
    latest: LeafIndex,
    length: usize,
    bytes: usize,
}

impl Default for Order {
    fn default() -> Order {
        let (free, homes, latest, length, bytes) = Default::default();
        let by_start = BTreeMap::from([(Fence::new(&[]), 0)]);
        let leaves = vec![Some(Leaf::starting_at(&[], None))];
        Order { by_start, leaves, free, homes, latest, length, bytes }
    }
}

impl Order {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// What its leaves take, beyond the first.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    fn leaf(&self, index: LeafIndex) -> &Leaf {
        self.leaves[index as usize].as_ref().expect("no link leads to a leaf that is gone")
    }

    fn leaf_mut(&mut self, index: LeafIndex) -> &mut Leaf {
        self.leaves[index as usize].as_mut().expect("no link leads to a leaf that is gone")
    }

    #[inline]
    fn find_leaf(&mut self, key: &[u8]) -> LeafIndex {
        let key = Fence::new(key);
        if !self.leaf(self.latest).spans(&key) {
            self.latest = self.by_start.range(..=&key).next_back().map_or(0, |(_, leaf)| *leaf);
        }
        self.latest
    }

    /// Adds a slot that it lacks.
    pub(super) fn insert(&mut self, slot: EntryIndex, keys: &impl Keys) {
        let key = keys.key(slot);
        let mut home = self.find_leaf(key);
        if self.leaf(home).length == LEAF_ENTRIES {
            self.split(home, keys);
            home = self.find_leaf(key);
        }
        let leaf = self.leaf_mut(home);
        let at = leaf.position(key, keys);
        leaf.heads.copy_within(at..leaf.length, at + 1);
        leaf.slots.copy_within(at..leaf.length, at + 1);
        (leaf.heads[at], leaf.slots[at]) = (head(key, leaf.shared), slot);
        leaf.length += 1;
        self.homes.resize(self.homes.len().max(slot as usize + 1), 0);
        (self.homes[slot as usize], self.length) = (home, self.length + 1);
    }

    fn split(&mut self, lower: LeafIndex, keys: &impl Keys) {
        const HALF: usize = LEAF_ENTRIES / 2;
        let upper = self.free.pop().unwrap_or_else(|| {
            self.leaves.push(None);
            self.leaves.len() as LeafIndex - 1
        });
        let full = self.leaf_mut(lower);
        let (last, first) = (keys.key(full.slots[HALF - 1]), keys.key(full.slots[HALF]));
        let mut new = Leaf::starting_at(&first[..=shared_length(last, first)], Some(lower));
        new.set_end(full.end.take(), keys);
        new.append(&full.slots[HALF..], keys);
        full.length = HALF;
        full.set_end(Some((new.start.clone(), upper)), keys);

        new.slots().iter().for_each(|slot| self.homes[*slot as usize] = upper);
        new.end.iter().for_each(|(_, next)| self.leaf_mut(*next).previous = Some(upper));
        self.by_start.insert(new.start.clone(), upper);
        self.bytes += new.bytes();
        self.leaves[upper as usize] = Some(new);
    }

    /// Removes a slot that it has.
    pub(super) fn remove(&mut self, slot: EntryIndex, keys: &impl Keys) {
        let home = self.homes[slot as usize];
        let leaf = self.leaf_mut(home);
        let at = leaf.slots().iter().position(|it| *it == slot).expect("a slot is in its home");
        leaf.heads.copy_within(at + 1..leaf.length, at);
        leaf.slots.copy_within(at + 1..leaf.length, at);
        leaf.length -= 1;
        self.length -= 1;
        if self.leaf(home).length <= FEW_ENTRIES {
            self.join_previous(home, keys);
        }
    }

    fn join_previous(&mut self, index: LeafIndex, keys: &impl Keys) {
        let Leaf { previous, length, .. } = *self.leaf(index);
        let has_room = |previous: &LeafIndex| {
            length == 0 || self.leaf(*previous).length + length <= LEAF_ENTRIES - FEW_ENTRIES
        };
        let Some(previous) = previous.filter(has_room) else { return };
        let Some(mut gone) = self.leaves[index as usize].take() else { return };
        gone.slots().iter().for_each(|slot| self.homes[*slot as usize] = previous);
        gone.end.iter().for_each(|(_, next)| self.leaf_mut(*next).previous = Some(previous));
        let heir = self.leaf_mut(previous);
        heir.set_end(gone.end.take(), keys);
        heir.append(gone.slots(), keys);
        self.by_start.remove(&gone.start);
        self.free.push(index);
        (self.bytes, self.latest) = (self.bytes - gone.bytes(), previous);
    }

    fn slots_after<'a>(&'a self, leaf: &'a Leaf) -> impl Iterator<Item = EntryIndex> {
        let next = |leaf: &Leaf| leaf.end.as_ref().map(|(_, next)| self.leaf(*next));
        std::iter::successors(next(leaf), move |leaf| next(leaf)).flat_map(Leaf::slots).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = EntryIndex> {
        self.leaf(0).slots().iter().copied().chain(self.slots_after(self.leaf(0)))
    }

    /// The slots whose keys are `start` or later. It may end at any key that does not begin with the
    /// first `prefix` bytes of `start`, which saves a look at that key.
    pub(super) fn from<K: Keys>(
        &mut self,
        (start, prefix): (&[u8], usize),
        keys: &K,
    ) -> impl Iterator<Item = EntryIndex> + use<'_, K> {
        let first = self.find_leaf(start);
        let leaf = self.leaf(first);
        let at = leaf.position(start, keys);
        let beyond_prefix =
            u128::MAX.unbounded_shr(8 * prefix.saturating_sub(leaf.shared).min(16) as u32);
        let last = head(start, leaf.shared) | beyond_prefix;
        let end = at + leaf.heads[at..leaf.length].partition_point(|head| *head <= last);
        let later = (end == leaf.length).then(|| self.slots_after(leaf));
        leaf.slots[at..end].iter().copied().chain(later.into_iter().flatten())
    }

    /// `moved` has the new slot of each entry that is kept, and `keys` knows them by those.
    pub(super) fn retain(&mut self, moved: &[Option<EntryIndex>], keys: &impl Keys) {
        (self.homes, self.length) = (vec![0; moved.iter().flatten().count()], 0);
        let mut next = Some(0);
        while let Some(index) = next {
            let leaf = self.leaf_mut(index);
            for at in 0..std::mem::take(&mut leaf.length) {
                if let Some(slot) = moved[leaf.slots[at] as usize] {
                    (leaf.heads[leaf.length], leaf.slots[leaf.length]) = (leaf.heads[at], slot);
                    leaf.length += 1;
                }
            }
            let (slots, length) = (leaf.slots, leaf.length);
            next = leaf.end.as_ref().map(|(_, next)| *next);
            slots[..length].iter().for_each(|slot| self.homes[*slot as usize] = index);
            self.length += length;
            if length <= 2 * FEW_ENTRIES {
                self.join_previous(index, keys);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Keys for Vec<Vec<u8>> {
        fn key(&self, slot: EntryIndex) -> &[u8] {
            &self[slot as usize]
        }
    }

    /// Few kinds of byte, zero among them, and long stems, so that heads and fences often tie.
    fn random_key(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut key = vec![random.u8(..2); [0, 3, 9, 45, 60][random.usize(..5)]];
        key.extend((0..random.usize(..12)).map(|_| [0, 1, 255][random.usize(..3)]));
        key
    }

    #[test]
    fn it_agrees_with_a_sorted_map_as_it_grows_shrinks_and_is_rebuilt() {
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut order, mut keys) = (Order::default(), Vec::<Vec<u8>>::new());
            let mut model = BTreeMap::<Vec<u8>, EntryIndex>::new();
            for step in 0..12_000 {
                let key = random_key(&mut random);
                let expected = Vec::from_iter(model.range(key.clone()..).take(70).map(|it| *it.1));
                let prefix = &key[..random.usize(..=key.len())];
                let found = Vec::from_iter(order.from((&key, prefix.len()), &keys).take(70));
                assert_eq!(found, expected[..found.len()], "{seed}");
                let missed = expected.get(found.len());
                assert!(missed.is_none_or(|slot| !keys.key(*slot).starts_with(prefix)), "{seed}");
                if random.u32(..10) < [8, 1][step / 2000 % 2] && !model.contains_key(&key) {
                    model.insert(key.clone(), keys.len() as EntryIndex);
                    keys.push(key);
                    order.insert(keys.len() as EntryIndex - 1, &keys);
                } else if let Some(slot) = expected.first() {
                    model.remove(keys.key(*slot));
                    order.remove(*slot, &keys);
                }
                if step % 1700 == 1699 {
                    model.retain(|_, _| random.u32(..3) == 0);
                    let mut moved = vec![None; std::mem::take(&mut keys).len()];
                    for (key, slot) in model.iter_mut().rev() {
                        let new = keys.len() as EntryIndex;
                        moved[std::mem::replace(slot, new) as usize] = Some(new);
                        keys.push(key.clone());
                    }
                    order.retain(&moved, &keys);
                    assert!(order.iter().eq(model.values().copied()), "{seed}");
                }
                assert_eq!(order.len(), model.len());
            }
            model.values().for_each(|slot| order.remove(*slot, &keys));
            assert_eq!(order.bytes(), 0, "every leaf but the first is given up");
        }
    }
}
