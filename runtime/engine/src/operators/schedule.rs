//! An index of what closes when, so that nothing is ever found by scanning keys.

use brooklet_record::time::Time;

use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

/// An instant, and keys that have something open until then.
pub(super) type Due = (Time, Vec<Vec<u8>>);

/// Entries are a key and the last instant at which something of that key is open.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) space: Space,
    pub(super) area: Area,
}

impl Schedule {
    pub(super) fn entry(self, key: &[u8], last: Time) -> StateKey {
        self.space.area(self.area).time(last).raw(key)
    }

    pub(super) fn add(
        self,
        state: &mut dyn State,
        key: &[u8],
        last: Time,
    ) -> Result<(), StateError> {
        state.put(&self.entry(key, last), &[])
    }

    pub(super) fn remove(
        self,
        state: &mut dyn State,
        key: &[u8],
        last: Time,
    ) -> Result<(), StateError> {
        state.delete(&self.entry(key, last))
    }

    pub(super) fn earliest(self, state: &mut dyn State) -> Result<Option<Time>, StateError> {
        self.space.area(self.area).first_time(state)
    }

    /// The earliest instant that `watermark` has passed, and up to `limit` of its keys in order.
    pub(super) fn due(
        self,
        state: &mut dyn State,
        watermark: Time,
        limit: usize,
    ) -> Result<Option<Due>, StateError> {
        let mut due: Option<Due> = None;
        self.space.area(self.area).scan(state, &[], |mut rest, _| {
            let last = rest.sortable_time()?;
            if last >= watermark || due.as_ref().is_some_and(|(first, _)| *first != last) {
                return Ok(false);
            }
            let (_, keys) = due.get_or_insert((last, Vec::new()));
            keys.push(rest.0.to_vec());
            Ok(keys.len() < limit)
        })?;
        Ok(due)
    }
}
