//! Waiting until a task has had all that some earlier stages will send it.
//!
//! The notes of those stages' tasks tell when each has committed its last message. The task then has
//! them all once it has read a marker that was written after that.

use std::collections::{BTreeMap, BTreeSet};

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Now, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::tasks::Tasks;
use crate::changelog::Note;

#[derive(Default)]
pub(super) struct Barrier {
    interval: Interval<100>,
    /// The tasks whose senders have all stopped.
    marked: BTreeSet<TaskId>,
}

impl Barrier {
    /// `waiting` has the stages that each task waits for. Gives those that have handled it all.
    pub(super) fn passed(
        &mut self,
        waiting: BTreeMap<TaskId, BTreeSet<usize>>,
        has_stopped: impl Fn(&Note) -> bool,
        tasks: &mut Tasks,
        (requests, purpose, now): (&mut Requests, Purpose, Now),
    ) -> Result<Vec<TaskId>> {
        let unmarked = || waiting.iter().filter(|(id, _)| !self.marked.contains(id));
        let senders = BTreeSet::from_iter(unmarked().flat_map(|(_, stages)| stages).copied());
        if !senders.is_empty() && !requests.is_asking(purpose) && self.interval.is_due(now) {
            let notes = notes::to_ask_for(tasks, &senders);
            requests.ask(purpose, Query { notes, ..Query::default() });
        }
        if let Some(answer) = requests.take_answer(purpose)? {
            let notes = notes::of_stages(tasks, &senders, &answer);
            let running = notes.iter().filter(|(_, note)| !has_stopped(note));
            let running = BTreeSet::from_iter(running.map(|((stage, _), _)| *stage));
            let ready = unmarked().filter(|(_, it)| !it.is_empty() && it.is_disjoint(&running));
            for id in Vec::from_iter(ready.map(|(id, _)| *id)) {
                tasks.exchange.forget_level(id);
                self.marked.insert(id);
            }
        }
        let has_passed = |(id, senders): &(TaskId, BTreeSet<usize>)| {
            let active = &tasks.active[id];
            let is_level = || tasks.exchange.is_level(active, &tasks.revision);
            !active.task.has_work()
                && (senders.is_empty() || (is_level() && self.marked.remove(id)))
        };
        Ok(waiting.into_iter().filter(has_passed).map(|(id, _)| id).collect())
    }
}
