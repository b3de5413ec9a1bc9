use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::{State, StateError};

type Key = Rc<[u8]>;

/// State held whole in memory, which knows what changed since the last commit.
///
/// Reading or updating an entry, the common case, costs one hash look-up. Only adding, deleting
/// and scanning touch the ordered index.
#[derive(Default)]
pub struct MemoryState {
    slots: HashMap<Key, usize, RandomState>,
    order: BTreeMap<Key, usize>,
    entries: Vec<Entry>,
    free: Vec<usize>,
    /// The committed value of each key that has changed; none if it is new.
    undo: BTreeMap<Key, Option<Vec<u8>>>,
}

#[derive(Default)]
struct Entry {
    value: Vec<u8>,
    changed: bool,
}

impl MemoryState {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// How many entries [`Self::changes`] would give.
    pub fn change_count(&self) -> usize {
        self.undo.len()
    }

    /// The present value of each entry that changed since the last commit, in key order. One that
    /// was added and deleted again in that time is not among them.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.undo.keys().map(|key| {
            (&**key, self.slots.get(key).map(|slot| self.entries[*slot].value.as_slice()))
        })
    }

    pub fn commit(&mut self) {
        for key in std::mem::take(&mut self.undo).keys() {
            if let Some(slot) = self.slots.get(key) {
                self.entries[*slot].changed = false;
            }
        }
    }

    /// Returns to the last commit.
    pub fn roll_back(&mut self) {
        for (key, value) in std::mem::take(&mut self.undo) {
            self.restore(&key, value.as_deref());
        }
    }

    /// Sets an entry to a value that is already committed.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) {
        match (value, self.slots.get(key)) {
            (Some(value), Some(slot)) => {
                self.entries[*slot] = Entry { value: value.to_vec(), changed: false };
            }
            (Some(value), None) => {
                self.insert(key.into(), Entry { value: value.to_vec(), changed: false });
            }
            (None, _) => drop(self.remove(key)),
        }
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() - 1
        });
        self.entries[slot] = entry;
        self.order.insert(key.clone(), slot);
        self.slots.insert(key, slot);
    }

    fn remove(&mut self, key: &[u8]) -> Option<(Key, Entry)> {
        let (key, slot) = self.slots.remove_entry(key)?;
        self.order.remove(&key);
        self.free.push(slot);
        Some((key, std::mem::take(&mut self.entries[slot])))
    }
}

impl State for MemoryState {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        Ok(self.slots.get(key).map(|slot| self.entries[*slot].value.as_slice()))
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        let Some((key, slot)) = self.slots.get_key_value(key) else {
            let key = Key::from(key);
            self.undo.entry(key.clone()).or_insert(None);
            self.insert(key, Entry { value: value.to_vec(), changed: true });
            return Ok(());
        };
        let entry = &mut self.entries[*slot];
        if entry.value == value {
            return Ok(());
        }
        if !entry.changed {
            entry.changed = true;
            self.undo.insert(key.clone(), Some(std::mem::take(&mut entry.value)));
        }
        value.clone_into(&mut entry.value);
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        match self.remove(key) {
            Some((key, entry)) if !entry.changed => drop(self.undo.insert(key, Some(entry.value))),
            Some((key, _)) if self.undo.get(&key) == Some(&None) => drop(self.undo.remove(&key)),
            _ => {}
        }
        Ok(())
    }

    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        let mut entries = self.order.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        entries.all(|(key, slot)| visit(key, &self.entries[*slot].value));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(state: &mut MemoryState) -> String {
        let mut text = Vec::new();
        let mut visit = |key: &[u8], value: &[u8]| {
            text.extend([key, value].concat());
            true
        };
        state.scan(b"", &mut visit).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn changes_are_net_of_one_commit_and_can_be_rolled_back() {
        let mut state = MemoryState::default();
        for key in [b"a", b"b", b"c"] {
            state.put(key, b"1").unwrap();
        }
        state.commit();
        state.put(b"a", b"2").unwrap();
        state.delete(b"a").unwrap();
        state.delete(b"b").unwrap();
        state.put(b"b", b"3").unwrap();
        state.put(b"brief", b"4").unwrap();
        state.delete(b"brief").unwrap();
        state.put(b"d", b"5").unwrap();

        let changes: Vec<_> = state.changes().collect();
        assert_eq!(changes, [(&b"a"[..], None), (b"b", Some(&b"3"[..])), (b"d", Some(b"5"))]);
        assert_eq!(contents(&mut state), "b3c1d5");
        state.roll_back();
        assert_eq!(contents(&mut state), "a1b1c1");
        assert_eq!(state.change_count(), 0);
    }
}
