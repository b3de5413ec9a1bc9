//! Messages that have been handed over to a task. Those not yet taken at a commit go into its state.

use std::collections::VecDeque;

use brooklet_record::wire::Malformed;

use crate::repartition::Payload;
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

#[derive(Default)]
pub(super) struct Mailbox {
    /// Each with its count of rows.
    pub(super) waiting: VecDeque<(Payload, usize)>,
    /// How many state entries the last checkpoint used.
    saved: usize,
}

fn entry(number: usize) -> StateKey {
    Space(0).area(Area::Mailbox).number(number as i64)
}

impl Mailbox {
    pub(super) fn load(saved: usize, state: &mut dyn State) -> Result<Mailbox, StateError> {
        let mut waiting = VecDeque::new();
        for number in 0..saved {
            let missing = || Malformed("messages that were waiting are missing".into());
            waiting
                .push_back((Payload::Encoded(entry(number).get(state)?.ok_or_else(missing)?), 0));
        }
        Ok(Mailbox { waiting, saved })
    }

    /// Returns how many entries the messages fill.
    pub(super) fn save(&mut self, state: &mut dyn State) -> Result<usize, StateError> {
        for (payload, mut rows) in std::mem::take(&mut self.waiting) {
            for bytes in payload.encode() {
                state.put(&entry(self.waiting.len()), &bytes)?;
                self.waiting.push_back((Payload::Encoded(bytes), std::mem::take(&mut rows)));
            }
        }
        (self.waiting.len()..self.saved).try_for_each(|number| state.delete(&entry(number)))?;
        self.saved = self.waiting.len();
        Ok(self.saved)
    }

    pub(super) fn rows(&self) -> usize {
        self.waiting.iter().map(|(_, rows)| rows).sum()
    }
}
