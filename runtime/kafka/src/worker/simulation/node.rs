//! A node with one worker. Each method is one thing that a session does, for the world to order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::disk::{Contents, ModelStore};
use super::job::{self, NOW};
use super::log::Fate;
use super::producer::{Life, ModelProducer};
use super::world::{Flaw, World};
use crate::worker::restore::Restore;
use crate::worker::tasks::{Spell, Tasks};
use crate::worker::{Outcome, Setback};
use crate::{Orders, TaskId};

#[derive(Default)]
pub(super) struct Node {
    disk: BTreeMap<TaskId, Rc<RefCell<Contents>>>,
    life: Rc<Life>,
    worker: Option<Worker>,
}

pub(super) struct Worker {
    world: Rc<World>,
    life: Rc<Life>,
    tasks: Tasks,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Poll,
    Read,
    Work,
    Commit,
    Revise,
    Crash,
}

impl Node {
    /// Fails only as a pipeline would.
    pub(super) fn step(&mut self, world: &Rc<World>, step: Step) -> Result<(), String> {
        if self.worker.is_none() {
            self.start(world);
        }
        let worker = self.worker.as_mut().unwrap();
        let mut outcome = match step {
            Step::Poll if worker.tasks.is_dirty => Ok(()),
            Step::Poll => worker.poll(&mut self.disk),
            Step::Read => worker.read(),
            Step::Work => worker.work(),
            Step::Commit => worker.commit(),
            Step::Revise => worker.revise(),
            Step::Crash => {
                self.life.has_crashed.set(true);
                Err(Setback::Restart("killed".into()))
            }
        };
        if let Err(Setback::Abort(_)) = outcome {
            world.note("abort");
            outcome = worker.tasks.roll_back(NOW);
        }
        match outcome {
            Ok(()) => {}
            Err(Setback::Fail(cause)) => return Err(format!("the pipeline failed: {cause}")),
            Err(_) => self.stop(world),
        }
        Ok(())
    }

    fn start(&mut self, world: &Rc<World>) {
        // With its disk it has its transactional id, which ends what it left open.
        if let Some(transaction) = self.life.transaction.get().filter(|_| !self.disk.is_empty()) {
            world.log.borrow_mut().finish(transaction, Fate::Aborted);
        }
        self.life = Rc::default();
        let (world, life) = (world.clone(), self.life.clone());
        let producer =
            ModelProducer { world: world.clone(), life: life.clone(), unsent: [].into() };
        // A node may start just before it hears of a new revision.
        let revision = if world.fault(30) { 1 } else { world.revision.get() };
        let (program, functions) = job::revision(revision);
        let tasks = Tasks::new(program, functions, Arc::default(), Box::new(producer));
        self.worker = Some(Worker { world, life, tasks });
    }

    fn stop(&mut self, world: &World) {
        let mut worker = self.worker.take().unwrap();
        if !self.life.has_crashed.get() {
            worker.tasks.close();
            return world.group.borrow_mut().remove(self.life.member.get());
        }
        world.note("crash");
        if world.chance(40) {
            self.disk.clear();
        }
    }

    pub(super) fn member(&self) -> Option<u64> {
        self.worker.as_ref().map(|_| self.life.member.get())
    }
}

impl Worker {
    fn poll(&mut self, disk: &mut BTreeMap<TaskId, Rc<RefCell<Contents>>>) -> Outcome {
        let world = self.world.clone();
        let mut group = world.group.borrow_mut();
        let held: Vec<TaskId> =
            self.tasks.slots.keys().chain(self.tasks.restores.keys()).copied().collect();
        if !group.members.contains(&self.life.member.get()) {
            for id in held {
                self.tasks.lose(id);
            }
            self.life.member.set(group.join());
        } else if !held.is_empty() && world.fault(10) {
            let id = held[world.below(held.len())];
            world.note("hand-over");
            self.tasks.lose(id);
            group.owners.remove(&id);
            group.generation += 1;
            return Ok(());
        }
        self.life.generation.set(group.generation);
        for id in job::task_ids() {
            if group.owners.contains_key(&id) || world.fault(50) {
                continue;
            }
            group.owners.insert(id, self.life.member.get());
            let (changelog, log) = (self.tasks.program.changelog_of(id), world.log.borrow());
            let end = match world.flaw {
                Some(Flaw::StableEnd) => log.stable_end(&changelog),
                _ => log.end(&changelog),
            };
            let store = ModelStore::open(world.clone(), disk.entry(id).or_default().clone());
            let restore = Restore::begin(changelog, 0..=end, Box::new(store), job::TRUST)?;
            if restore.position > 0 && restore.remaining() > 0 {
                world.note("restore of a tail");
            }
            self.tasks.restores.insert(id, restore);
        }
        Ok(())
    }

    /// Fetches a little from some of the partitions that it wants.
    fn read(&mut self) -> Outcome {
        let (world, tasks) = (&self.world, &mut self.tasks);
        let restores = tasks.restores.values();
        let mut wanted: Vec<_> = restores.map(|it| (it.changelog.clone(), it.position)).collect();
        for slot in tasks.slots.values_mut() {
            for (partition, queue) in &slot.queues {
                slot.reading.insert(partition.clone());
                wanted.push((partition.clone(), queue.end(slot.positions[partition])));
            }
        }
        let log = world.log.borrow();
        for (partition, start) in wanted.into_iter().filter(|_| !world.fault(20)) {
            tasks.deliver(log.fetch(&partition, start, world.fetch_size()))?;
        }
        tasks.finish_restores(NOW, &|changelog| Ok(log.end(changelog)))?;
        if tasks.awaited_revision().is_some() {
            world.note("wait for a revision");
        }
        if let Some((number, start)) = tasks.next_letter().filter(|_| !tasks.has_letters_waiting())
        {
            let partition = (job::dead_letters().0, number);
            tasks.deliver_letters(&log.fetch(&partition, start, world.fetch_size()));
            world.note("redrive");
        }
        Ok(())
    }

    fn spell(&mut self, act: impl FnOnce(&mut Tasks, &Spell<'_>) -> Outcome) -> Outcome {
        let is_over = || self.world.fault(30);
        act(&mut self.tasks, &Spell { now: NOW, is_over: &is_over, observe: &|_, _| {} })
    }

    fn work(&mut self) -> Outcome {
        self.spell(Tasks::work)?;
        // As when much output has gathered.
        if self.tasks.is_dirty && self.world.fault(30) {
            self.tasks.transaction.write_buffer()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Outcome {
        self.spell(|tasks, spell| tasks.commit(spell, || Ok(())))
    }

    /// Hears what the catalog says.
    fn revise(&mut self) -> Outcome {
        if self.tasks.program.revision != self.world.revision.get() {
            self.commit()?;
            let (program, functions) = job::revision(self.world.revision.get());
            self.tasks.revise(program, functions, NOW)?;
        }
        let redrive_to = [(0, self.world.redrive_to.get())].into();
        self.tasks.orders = Arc::new(Orders { redrive_to, ..Orders::default() });
        Ok(())
    }
}
