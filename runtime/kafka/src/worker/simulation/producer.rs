//! A transactional producer, at any of whose calls its node may freeze, crash or be refused.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use brooklet_record::Record;
use brooklet_record::batch::Row;

use super::log::Fate;
use super::world::{Flaw, World};
use crate::worker::broker::{Broker, GroupOffset};
use crate::{Error, Partition, Result};

/// What one life of a worker shares with its producer.
#[derive(Default)]
pub(super) struct Life {
    pub(super) member: Cell<u64>,
    /// The group's generation as of its last poll.
    pub(super) generation: Cell<u64>,
    pub(super) transaction: Cell<Option<usize>>,
    pub(super) has_crashed: Cell<bool>,
}

pub(super) struct ModelProducer {
    pub(super) world: Rc<World>,
    pub(super) life: Rc<Life>,
    pub(super) unsent: VecDeque<(Partition, Record)>,
}

fn fault(message: &str, abortable: bool) -> Error {
    if abortable { Error::Overtaken(message.into()) } else { Error::Unavailable(message.into()) }
}

impl ModelProducer {
    /// Lets something go wrong, and returns the transaction if it is still open.
    fn reach_broker(&self) -> Result<usize> {
        let world = &self.world;
        if world.fault(6) {
            world.freeze(self.life.member.get());
        }
        if world.fault(1) {
            self.life.has_crashed.set(true);
            return Err(fault("crashed", false));
        }
        let transaction = self.life.transaction.get().expect("a transaction has begun");
        match world.log.borrow().fate(transaction) {
            Fate::Open => Ok(transaction),
            _ => Err(fault("the transaction has timed out", false)),
        }
    }

    fn deliver(&mut self, transaction: usize, records: usize) {
        for (partition, record) in self.unsent.drain(..records) {
            self.world.log.borrow_mut().append(partition, Some(transaction), record);
        }
    }
}

impl Broker for ModelProducer {
    fn begin(&mut self) -> Result<()> {
        self.life.transaction.set(Some(self.world.log.borrow_mut().begin()));
        Ok(())
    }

    fn send(&mut self, topic: &str, partition: Option<u32>, _: i64, row: &Row<'_>) -> Result<()> {
        self.unsent.push_back(((topic.into(), partition.unwrap_or(0)), Record::from_row(row)));
        if self.world.chance(5) {
            let transaction = self.reach_broker()?;
            self.deliver(transaction, self.world.below(self.unsent.len() + 1));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let transaction = self.reach_broker()?;
        if self.world.flaw != Some(Flaw::NoFlush) {
            self.deliver(transaction, self.unsent.len());
        }
        Ok(())
    }

    fn send_offsets(&mut self, _: &[GroupOffset]) -> Result<()> {
        self.reach_broker()?;
        let (world, group) = (&self.world, self.world.group.borrow());
        if world.flaw != Some(Flaw::NoFencing) {
            if !group.members.contains(&self.life.member.get()) {
                world.note("stale owner fenced");
                return Err(fault("unknown member", true));
            }
            if group.generation != self.life.generation.get() {
                return Err(fault("illegal generation", true));
            }
        }
        if world.fault(4) { Err(fault("the coordinator has moved", true)) } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<()> {
        let transaction = self.reach_broker()?;
        self.deliver(transaction, self.unsent.len());
        let is_in_doubt = self.world.fault(3);
        if !is_in_doubt || self.world.chance(50) {
            self.world.log.borrow_mut().finish(transaction, Fate::Committed);
        }
        self.world.note(if self.world.fault(100) { "commit amid faults" } else { "calm commit" });
        if is_in_doubt {
            self.world.note("commit in doubt");
            return Err(fault("timed out", self.world.chance(50)));
        }
        Ok(())
    }

    fn abort(&mut self) -> Result<()> {
        self.unsent.clear();
        let transaction = self.life.transaction.get().expect("a transaction has begun");
        self.world.log.borrow_mut().finish(transaction, Fate::Aborted);
        Ok(())
    }
}
