//! The values behind a `count(DISTINCT …)`, each in an entry of its own.
//!
//! An accumulator is read and written whole, so it holds only the count. A group may then have
//! more values than fit in memory, and a record costs the same however many there are.

use std::hash::BuildHasher;

use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use brooklet_record::wire::{Reader, Write};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::function::DistinctValues;
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

/// How many values one step of clearing deletes.
const AT_ONCE: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Distinct {
    pub(super) space: Space,
    /// Rows may be retracted, so it matters how often a value has come.
    pub(super) counts_repeats: bool,
}

impl Distinct {
    fn of_window(self, key: &[u8], last: Time) -> StateKey {
        self.space.area(Area::DistinctValue).key(key).time(last)
    }

    /// Deletes some values of the windows that are open until `last`, and returns how many.
    pub(super) fn clear(
        self,
        keys: &[Vec<u8>],
        last: Time,
        state: &mut dyn State,
    ) -> Result<usize, StateError> {
        // Most steps have none, and one look then saves one for each key.
        if self.space.area(Area::DistinctValue).first(state, 1)?.is_empty() {
            return Ok(0);
        }
        let mut deleted = 0;
        for values in keys.iter().map(|key| self.of_window(key, last)) {
            for found in values.first(state, AT_ONCE - deleted)? {
                state.delete(&values.clone().raw(&found.rest))?;
                deleted += 1;
            }
            if deleted == AT_ONCE {
                break;
            }
        }
        Ok(deleted)
    }
}

/// How often each aggregate has had one value.
#[derive(Default)]
struct Occurrences {
    by_aggregate: Vec<(u32, u64)>,
    has_changed: bool,
}

impl Occurrences {
    fn load(entry: &[u8], state: &mut dyn State) -> Result<Occurrences, StateError> {
        let (mut stored, mut by_aggregate) =
            (Reader(state.get(entry)?.unwrap_or_default()), vec![]);
        while !stored.0.is_empty() {
            by_aggregate.push((u32::from_be_bytes(stored.array()?), stored.unsigned()?));
        }
        Ok(Occurrences { by_aggregate, has_changed: false })
    }

    fn of(&mut self, aggregate: u32) -> &mut u64 {
        match self.by_aggregate.iter().position(|(known, _)| *known == aggregate) {
            Some(index) => &mut self.by_aggregate[index].1,
            None => &mut self.by_aggregate.push_mut((aggregate, 0)).1,
        }
    }
}

/// The values that one call touches. They are stored only once it has succeeded.
pub(crate) struct Touched<'a> {
    distinct: Distinct,
    /// The key and the window of each group.
    window_of: &'a dyn Fn(usize) -> (&'a [u8], Time),
    hasher: RandomState,
    /// The hash of each entry's name, and its place in `names` and `occurrences`.
    places: HashTable<(u64, usize)>,
    names: Column,
    occurrences: Vec<Occurrences>,
    /// The last entry's name, with its group and the length of that group's part.
    entry: (Vec<u8>, Option<(usize, usize)>),
    error: Option<StateError>,
}

impl<'a> Touched<'a> {
    pub(super) fn new(
        distinct: Distinct,
        window_of: &'a dyn Fn(usize) -> (&'a [u8], Time),
    ) -> Self {
        let (hasher, places, names, occurrences, entry, error) = Default::default();
        Touched { distinct, window_of, hasher, places, names, occurrences, entry, error }
    }

    fn find(&mut self, group: usize, value: &[u8], state: &mut dyn State) -> &mut Occurrences {
        let (entry, known) = &mut self.entry;
        match *known {
            Some((same, length)) if same == group => entry.truncate(length),
            _ => {
                let (key, last) = (self.window_of)(group);
                self.distinct.of_window(key, last)[..].clone_into(entry);
                *known = Some((group, entry.len()));
            }
        }
        entry.extend_from_slice(value);
        let hash = self.hasher.hash_one(&entry[..]);
        let is_it = |(_, place): &(u64, usize)| self.names.get(*place) == Some(entry);
        let found = self.places.entry(hash, is_it, |(hash, _)| *hash);
        let (_, place) = *found.or_insert((hash, self.names.len())).get();
        if place == self.names.len() {
            self.names.push(Some(entry));
            let loaded = Occurrences::load(entry, state).map_err(|error| self.error = Some(error));
            self.occurrences.push(loaded.unwrap_or_default());
        }
        &mut self.occurrences[place]
    }

    pub(crate) fn over<'b>(&'b mut self, state: &'b mut dyn State) -> impl DistinctValues {
        Reading { touched: self, state }
    }

    pub(crate) fn store(self, state: &mut dyn State) -> Result<(), StateError> {
        self.error.map_or(Ok(()), Err)?;
        let mut stored = Vec::new();
        for (entry, occurrences) in self.names.iter().flatten().zip(&self.occurrences) {
            stored.clear();
            for (aggregate, count) in occurrences.by_aggregate.iter().filter(|it| it.1 > 0) {
                stored.extend(aggregate.to_be_bytes());
                stored.unsigned(*count);
            }
            match occurrences.has_changed {
                true if stored.is_empty() => state.delete(entry)?,
                true => state.put(entry, &stored)?,
                false => {}
            }
        }
        Ok(())
    }
}

struct Reading<'a, 'b> {
    touched: &'b mut Touched<'a>,
    state: &'b mut dyn State,
}

impl DistinctValues for Reading<'_, '_> {
    fn note(&mut self, group: usize, aggregate: u32, value: &[u8], sign: i64) -> bool {
        let most = if self.touched.distinct.counts_repeats { u64::MAX } else { 1 };
        let occurrences = self.touched.find(group, value, self.state);
        let count = occurrences.of(aggregate);
        let (before, after) = (*count, count.saturating_add_signed(sign).min(most));
        *count = after;
        occurrences.has_changed |= before != after;
        (before == 0) != (after == 0)
    }
}
