//! The dead letters that one task is taking back.
//!
//! The dead-letter topic is one more input of every task. A task takes from it the letters that it
//! wrote, and its place there is committed with its state, so each letter goes back in once.

use std::collections::{BTreeMap, VecDeque};

use brooklet_engine::state::State;
use brooklet_engine::{Output, Rejected, Task, TaskError};
use brooklet_record::Record;

use super::tasks::Tasks;
use crate::Fetched;

/// Offsets of the dead-letter topic, by partition.
pub(super) type Offsets = BTreeMap<u32, i64>;

#[derive(Default)]
pub(super) struct Letters {
    /// The task has been given all of its letters below these.
    pub(super) positions: Offsets,
    /// The partition that the waiting letters are from, and the position once they have gone in.
    goal: Option<(u32, i64)>,
    offsets: VecDeque<i64>,
    waiting: VecDeque<Rejected>,
}

impl Letters {
    pub(super) fn at(positions: Offsets) -> Letters {
        Letters { positions, ..Letters::default() }
    }

    pub(super) fn position(&self, partition: u32) -> i64 {
        self.positions.get(&partition).copied().unwrap_or(0)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.goal.is_some()
    }

    /// Hands the task some of the waiting letters.
    pub(super) fn feed(
        &mut self,
        task: &mut Task,
        state: &mut dyn State,
        output: &mut Output,
    ) -> Result<(), TaskError> {
        let Some((partition, end)) = self.goal else { return Ok(()) };
        let taken = task.redrive(self.waiting.make_contiguous(), state, output)?;
        self.waiting.drain(..taken);
        self.offsets.drain(..taken);
        self.positions.insert(partition, self.offsets.front().copied().unwrap_or(end));
        self.goal.take_if(|_| self.waiting.is_empty());
        Ok(())
    }
}

impl Tasks {
    /// A partition of the dead-letter topic, and the lowest offset there that some task has been
    /// ordered to look at and has not.
    pub(super) fn next_letter(&self) -> Option<(u32, i64)> {
        self.orders.redrive_to.iter().find_map(|(partition, end)| {
            let lowest = self.slots.values().map(|slot| slot.letters.position(*partition)).min()?;
            (lowest < *end).then_some((*partition, lowest))
        })
    }

    pub(super) fn has_letters_waiting(&self) -> bool {
        self.slots.values().any(|slot| slot.letters.is_waiting())
    }

    /// Sorts out `run`, before which there must be no letter that a task has yet to look at.
    pub(super) fn deliver_letters(&mut self, run: &Fetched) {
        let ordered = self.orders.redrive_to.get(&run.partition).copied().unwrap_or(0);
        let end = run.next_offset.min(ordered);
        for row in run.batch.rows() {
            let offset = row.stamp.origin.map_or(end, |origin| origin.offset);
            if let Some(letter) = Rejected::from_record(&Record::from_row(&row))
                && letter.place.is_some()
                && let Some(slot) =
                    self.program.author_of(&letter).and_then(|id| self.slots.get_mut(&id))
                && (slot.letters.position(run.partition)..end).contains(&offset)
            {
                slot.letters.offsets.push_back(offset);
                slot.letters.waiting.push_back(letter);
            }
        }
        for slot in self.slots.values_mut() {
            if slot.letters.position(run.partition) < end {
                slot.letters.goal = Some((run.partition, end));
            }
        }
    }
}
