//! State entries that are to be deleted at some time, and need nothing else done to them then.
//!
//! Those that one piece of work adds for one instant share an entry. A busy stream has many records
//! in each millisecond, so this costs it far less than an index entry for each.

use std::collections::BTreeMap;

use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Reader, Write};

use crate::state::space::{Area, Space, reserve_sequence};
use crate::state::{State, StateError};

/// A list is closed once it has this much.
const LIST_BYTES: usize = 16 << 10;

/// What one piece of work adds.
#[derive(Default)]
pub(super) struct Discards(BTreeMap<Time, Vec<Vec<u8>>>);

impl Discards {
    /// `entry` is needed until the watermark passes `last`.
    pub(super) fn add(&mut self, entry: &[u8], last: Time) {
        let lists = self.0.entry(last).or_default();
        match lists.last_mut().filter(|list| list.len() < LIST_BYTES) {
            Some(list) => list,
            None => lists.push_mut(Vec::new()),
        }
        .bytes(Some(entry));
    }

    pub(super) fn store(self, space: Space, state: &mut dyn State) -> Result<(), StateError> {
        for (last, lists) in self.0 {
            let first = reserve_sequence(space, state, lists.len())?;
            for (number, list) in (first..).zip(lists) {
                state.put(&space.area(Area::Discards).time(last).number(number), &list)?;
            }
        }
        Ok(())
    }

    /// Deletes about `limit` entries that `watermark` has passed, and returns how many.
    pub(super) fn delete_due(
        space: Space,
        state: &mut dyn State,
        watermark: Time,
        limit: usize,
    ) -> Result<usize, StateError> {
        const LISTS_AT_ONCE: usize = 16;
        let (area, mut deleted) = (space.area(Area::Discards), 0);
        let passed = i64::MIN..=(watermark - Span::MILLISECOND).0;
        while deleted < limit {
            let lists = area.range(state, passed.clone(), LISTS_AT_ONCE)?;
            for (last, found) in &lists {
                let (mut list, mut entries) = (Reader(&found.value), Vec::new());
                while !list.0.is_empty() {
                    entries.push(list.bytes()?.unwrap_or_default());
                }
                state.anticipate(&entries);
                entries.iter().try_for_each(|entry| state.delete(entry))?;
                deleted += entries.len();
                state.delete(&area.clone().number(*last).raw(&found.rest))?;
            }
            if lists.len() < LISTS_AT_ONCE {
                break;
            }
        }
        Ok(deleted)
    }
}
