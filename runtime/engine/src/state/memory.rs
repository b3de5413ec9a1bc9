use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::{State, StateError};

type Key = Rc<[u8]>;

/// State held whole in memory, for runs that never have to undo or outlive anything.
///
/// Reading or updating an entry, the common case, costs one hash look-up. Only adding, deleting
/// and scanning touch the ordered index.
#[derive(Default)]
pub struct MemoryState {
    slots: HashMap<Key, usize, RandomState>,
    order: BTreeMap<Key, usize>,
    values: Vec<Vec<u8>>,
    free: Vec<usize>,
}

impl MemoryState {
    pub(crate) fn entry_count(&self) -> usize {
        self.slots.len()
    }
}

impl State for MemoryState {
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, StateError> {
        Ok(self.slots.get(key).map(|slot| self.values[*slot].as_slice()))
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        let slot = self.slots.get(key).copied().unwrap_or_else(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.values.push(Vec::new());
                self.values.len() - 1
            });
            let key = Key::from(key);
            self.order.insert(key.clone(), slot);
            self.slots.insert(key, slot);
            slot
        });
        value.clone_into(&mut self.values[slot]);
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        if let Some(slot) = self.slots.remove(key) {
            self.order.remove(key);
            self.values[slot] = Vec::new();
            self.free.push(slot);
        }
        Ok(())
    }

    fn scan(
        &mut self,
        start: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        let mut entries = self.order.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        entries.all(|(key, slot)| visit(key, &self.values[*slot]));
        Ok(())
    }
}
