//! Bringing a pipeline to a stop with no record on its way, so that its state can be moved.
//!
//! Sources are no longer read. A task is *drained* once it has had all that drained tasks have sent
//! it, and from then on neither time nor a watermark makes it give anything. A broadcast table gives
//! no results, and may flow against the order of the stages, so a task is *sealed* only once it has
//! had those rows too.
//!
//! Both are committed in the task's checkpoint. Whoever owns it next leaves it so, unless it has
//! heard the later orders that call the move off.

use std::collections::{BTreeMap, BTreeSet};

use super::barrier::Barrier;
use super::error::Result;
use super::protocol::{Now, Purpose};
use super::redrive;
use super::requests::Requests;
use super::tasks::Tasks;
use crate::changelog::Seal;

#[derive(Default)]
pub(super) struct Sealing {
    id: Option<u64>,
    barrier: Barrier,
}

impl Sealing {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let (id, serial) = (tasks.orders.seal, tasks.orders.serial);
        if self.id != id {
            *self = Sealing { id, ..Sealing::default() };
        }
        for active in tasks.active.values_mut() {
            if active.seal.drained_for.is_some_and(|own| own <= serial && Some(own) != id) {
                active.set_seal(Seal::default());
                tasks.is_dirty = true;
            }
        }
        // A letter belongs to a task of this generation until it has gone back in.
        if id.is_none() || !redrive::is_done(tasks) {
            return Ok(());
        }
        let plan = tasks.revision.plan.clone();
        let causes = |stage: usize| BTreeSet::from_iter(plan.causes_of(stage));
        let others = |stage: usize| &plan.stages[stage].upstream().collect() - &causes(stage);
        let waiting = tasks.active.values().filter_map(|active| match active.seal {
            Seal { drained_for: None, .. } => Some((active.id, causes(active.id.0))),
            Seal { drained_for, sealed_for: None } if drained_for == id => {
                Some((active.id, others(active.id.0)))
            }
            _ => None,
        });
        let (waiting, asking) = (BTreeMap::from_iter(waiting), (requests, Purpose::Sealing, now));
        for task in self.barrier.passed(waiting, |note| note.drained_for == id, tasks, asking)? {
            tasks.active.entry(task).and_modify(|active| {
                let is_final = !active.seal.is_open() || others(task.0).is_empty();
                active.set_seal(Seal { drained_for: id, sealed_for: id.filter(|_| is_final) });
            });
            tasks.is_dirty = true;
        }
        Ok(())
    }
}
