//! A worker's tasks, and the rules by which they are restored, run, committed and given up.
//!
//! Nothing here reads from Kafka or decides when things happen. A session does that with real
//! clients and clocks, and the simulation from a seed.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_record::batch::Batch;
use brooklet_record::time::Time;

use super::Outcome;
use super::broker::{Broker, GroupOffset};
use super::peers::Peers;
use super::program::Program;
use super::restore::Restore;
use super::slot::{Prepared, Slot};
use super::transaction::Transaction;
use crate::link::Tally;
use crate::{Fetched, Orders, Partition, Result, TaskId};

/// What a spell of work is done under.
pub(super) struct Spell<'a> {
    pub(super) now: Time,
    /// Asked between pieces of work.
    pub(super) is_over: &'a dyn Fn() -> bool,
    /// Lent what each source and step gives.
    pub(super) observe: &'a dyn Fn(&str, &Batch),
}

pub(super) struct Tasks {
    pub(super) program: Rc<Program>,
    pub(super) orders: Arc<Orders>,
    functions: Vec<Box<dyn Function>>,
    pub(super) slots: BTreeMap<TaskId, Slot>,
    pub(super) restores: BTreeMap<TaskId, Restore>,
    pub(super) transaction: Transaction,
    /// Something may have changed since the last commit.
    pub(super) is_dirty: bool,
    /// What has been committed since this was last taken.
    pub(super) tally: Tally,
}

impl Tasks {
    pub(super) fn new(
        program: Program,
        functions: Vec<Box<dyn Function>>,
        orders: Arc<Orders>,
        broker: Box<dyn Broker>,
    ) -> Tasks {
        let program = Rc::new(program);
        Tasks {
            transaction: Transaction::new(program.clone(), broker),
            program,
            orders,
            functions,
            slots: BTreeMap::new(),
            restores: BTreeMap::new(),
            is_dirty: false,
            tally: Tally::default(),
        }
    }

    /// Gives a task up. Returns whether its changelog was still being read.
    pub(super) fn lose(&mut self, id: TaskId) -> bool {
        assert!(!self.is_dirty, "its next owner starts from the last commit");
        self.slots.remove(&id).into_iter().for_each(Slot::close);
        self.restores.remove(&id).is_some()
    }

    pub(super) fn deliver(&mut self, run: Fetched) -> Outcome {
        let partition = (run.topic.clone(), run.partition);
        if let Some(restore) =
            self.restores.values_mut().find(|restore| restore.changelog == partition)
        {
            return restore.apply(&run);
        }
        // Two sources may read one topic.
        let mut readers =
            self.slots.values_mut().filter(|slot| slot.reading.contains(&partition)).peekable();
        while let Some(slot) = readers.next() {
            if readers.peek().is_none() {
                slot.enqueue(&partition, run);
                break;
            }
            slot.enqueue(&partition, run.clone());
        }
        Ok(())
    }

    /// Starts the tasks that have read their whole changelog, and returns those changelogs. A task
    /// that a later revision has run waits until this worker has that revision too.
    pub(super) fn finish_restores(
        &mut self,
        now: Time,
        end_of: &dyn Fn(&Partition) -> Result<i64>,
    ) -> Outcome<Vec<Partition>> {
        let revision = self.program.revision;
        let is_ready = |_: &TaskId, restore: &mut Restore| {
            restore.remaining() == 0 && restore.revision() <= revision
        };
        let finished: Vec<_> = self.restores.extract_if(.., is_ready).collect();
        let mut changelogs = Vec::new();
        for (id, restore) in finished {
            changelogs.push(restore.changelog.clone());
            let mut slot = Slot::new(id, &self.program, restore.finish(end_of)?, now)?;
            slot.skip_lost(&self.orders);
            self.slots.insert(id, slot);
            let stage = &self.program.plan.stages[id.0].name;
            tracing::info!(stage, task = id.1, "running a task");
        }
        Ok(changelogs)
    }

    /// A revision that some task's checkpoint or input names, and that this worker lacks.
    pub(super) fn awaited_revision(&self) -> Option<u64> {
        let restored = self.restores.values().filter(|restore| restore.remaining() == 0);
        let inputs = self.slots.values().map(|slot| slot.newest_input);
        let newest = restored.map(Restore::revision).chain(inputs).max();
        newest.filter(|newest| *newest > self.program.revision)
    }

    pub(super) fn has_work(&self) -> bool {
        !self.orders.paused && self.slots.values().any(Slot::has_work)
    }

    pub(super) fn changed_bytes(&self) -> usize {
        self.slots.values().map(Slot::changed_bytes).sum()
    }

    /// Works until there is nothing to do, or the spell is over.
    pub(super) fn work(&mut self, spell: &Spell<'_>) -> Outcome {
        for slot in self.slots.values_mut() {
            if slot.task.deadline().is_some_and(|due| due <= spell.now) {
                slot.task.wake();
            }
        }
        self.hold_those_ahead();
        while self.has_work() {
            self.is_dirty = true;
            for slot in self.slots.values_mut() {
                let output = &mut self.transaction.buffer;
                slot.feed(&self.program, output)?;
                if slot.task.has_work() {
                    slot.work(&self.program, &mut self.functions, spell, output)?;
                    self.transaction.write_if_full()?;
                }
            }
            self.hold_those_ahead();
            if (spell.is_over)() {
                break;
            }
        }
        Ok(())
    }

    /// Commits all output, state and positions, unless `last_check` objects.
    pub(super) fn commit(
        &mut self,
        spell: &Spell<'_>,
        last_check: impl FnOnce() -> Outcome,
    ) -> Outcome {
        let mut prepared = Vec::new();
        for slot in self.slots.values_mut() {
            slot.task.request_updates();
            while slot.task.has_work() {
                let output = &mut self.transaction.buffer;
                slot.work(&self.program, &mut self.functions, spell, output)?;
                self.transaction.write_if_full()?;
                if (spell.is_over)() {
                    break;
                }
            }
            let has_peers = Peers::follow_stage(&self.program.plan, slot.id.0);
            prepared.push(slot.prepare(self.program.revision, has_peers, &mut self.transaction)?);
        }
        if !self.transaction.is_empty() {
            last_check()?;
            let offsets = self.group_offsets(&prepared);
            self.tally.dead_letters += self.transaction.commit(&offsets)?;
        }
        for (slot, prepared) in self.slots.values_mut().zip(prepared) {
            let before = slot.committed.task.counters;
            prepared.map(|prepared| slot.confirm(prepared)).transpose()?;
            self.tally.counters += slot.committed.task.counters.since(before);
        }
        self.is_dirty = false;
        Ok(())
    }

    /// Every owned changelog, which is what fences a stale owner; and the inputs, for lag tools.
    fn group_offsets(&self, prepared: &[Option<Prepared>]) -> Vec<GroupOffset> {
        let mut offsets = Vec::new();
        let mut inputs: BTreeMap<&Partition, i64> = BTreeMap::new();
        for (slot, prepared) in self.slots.values().zip(prepared) {
            let (offset, note) = match prepared {
                Some(new) => (new.changelog_end(slot), new.note),
                None => (slot.changelog_end, slot.note()),
            };
            let (partition, note) = (slot.changelog.clone(), Some(note.encode()));
            offsets.push(GroupOffset { partition, offset, note });
            for partition in &slot.reading {
                let lowest = inputs.entry(partition).or_insert(i64::MAX);
                *lowest = slot.positions[partition].min(*lowest);
            }
        }
        let of_input = |(partition, offset): (&Partition, i64)| GroupOffset {
            partition: partition.clone(),
            offset,
            note: None,
        };
        offsets.extend(inputs.into_iter().map(of_input));
        offsets
    }

    /// Aborts, and takes every task back to the last commit. None is then reading anything.
    pub(super) fn roll_back(&mut self, now: Time) -> Outcome {
        self.transaction.abort()?;
        for slot in self.slots.values_mut() {
            slot.roll_back(&self.program, now)?;
            slot.skip_lost(&self.orders);
        }
        self.is_dirty = false;
        Ok(())
    }

    /// Goes on with another revision, from the commit that has just been made.
    pub(super) fn revise(
        &mut self,
        program: Program,
        functions: Vec<Box<dyn Function>>,
        now: Time,
    ) -> Outcome {
        assert!(!self.is_dirty, "a task is rebuilt from its last checkpoint");
        (self.program, self.functions) = (Rc::new(program), functions);
        self.transaction.revise(self.program.clone());
        // The stages are the same, but a file may list them in another order.
        let id_of = |changelog: &Partition| {
            self.program.task_of(changelog).expect("revisions of one layout have the same stages")
        };
        let restores = std::mem::take(&mut self.restores).into_values();
        self.restores = restores.map(|restore| (id_of(&restore.changelog), restore)).collect();
        let slots = std::mem::take(&mut self.slots).into_values();
        self.slots = slots.map(|slot| (id_of(&slot.changelog), slot)).collect();
        self.slots.iter_mut().try_for_each(|(id, slot)| slot.revise(*id, &self.program, now))
    }

    /// Ends an open transaction, which would hold up readers until it timed out, and saves what
    /// is committed.
    pub(super) fn close(&mut self) {
        drop(self.transaction.abort());
        self.restores.clear();
        std::mem::take(&mut self.slots).into_values().for_each(Slot::close);
    }
}
