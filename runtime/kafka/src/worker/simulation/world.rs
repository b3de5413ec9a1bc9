//! The schedule: three nodes, their group, and a seed that decides what happens next.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use super::checker::{self, Reading};
use super::job;
use super::log::{Fate, Log};
use super::node::{Node, Step};
use crate::TaskId;

const TURN: [Step; 4] = [Step::Poll, Step::Read, Step::Work, Step::Commit];
const READINGS: usize = 40;
const STORMY_STEPS: usize = 150;
/// With no more faults, all must be done within this many turns of every node.
const CALM_ROUNDS: usize = 30;

/// A safeguard taken away, to show that the checker needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The broker takes offsets from anyone.
    NoFencing,
    /// State keeps what an aborted transaction changed.
    NoRollBack,
    /// Offsets are sent while records are still on their way.
    NoFlush,
    /// A restore ends where an open transaction begins.
    StableEnd,
}

pub(super) type Happened = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub(super) struct Group {
    pub(super) generation: u64,
    pub(super) members: BTreeSet<u64>,
    pub(super) owners: BTreeMap<TaskId, u64>,
}

impl Group {
    pub(super) fn join(&mut self) -> u64 {
        self.generation += 1;
        self.members.insert(self.generation);
        self.generation
    }

    /// The member is not told, and may go on with its tasks until its next poll.
    pub(super) fn remove(&mut self, member: u64) {
        self.generation += u64::from(self.members.remove(&member));
        self.owners.retain(|_, owner| *owner != member);
    }
}

pub(super) struct World {
    this: Weak<World>,
    random: RefCell<fastrand::Rng>,
    pub(super) flaw: Option<Flaw>,
    is_stormy: Cell<bool>,
    pub(super) log: RefCell<Log>,
    pub(super) group: RefCell<Group>,
    pub(super) revision: Cell<u64>,
    pub(super) redrive_to: Cell<i64>,
    /// A node that is frozen in the middle of a call stays borrowed, and so gets no turn.
    nodes: [RefCell<Node>; 3],
    readings: RefCell<Vec<Reading>>,
    failure: RefCell<Option<String>>,
    happened: RefCell<Happened>,
}

impl World {
    pub(super) fn new(seed: u64, flaw: Option<Flaw>) -> Rc<World> {
        Rc::new_cyclic(|this| World {
            this: this.clone(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            flaw,
            is_stormy: Cell::new(true),
            log: RefCell::new(job::first_log()),
            group: RefCell::default(),
            revision: Cell::new(1),
            redrive_to: Cell::new(0),
            nodes: Default::default(),
            readings: RefCell::default(),
            failure: RefCell::default(),
            happened: RefCell::default(),
        })
    }

    /// Workers refer to their world, so they must go first.
    pub(super) fn end(&self) {
        self.nodes.iter().for_each(|node| drop(node.take()));
    }

    pub(super) fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    pub(super) fn chance(&self, percent: usize) -> bool {
        self.below(100) < percent
    }

    /// The same, but never once the storm is over.
    pub(super) fn fault(&self, percent: usize) -> bool {
        self.is_stormy.get() && self.chance(percent)
    }

    pub(super) fn fetch_size(&self) -> i64 {
        if self.fault(50) { 1 + self.below(8) as i64 } else { 1_000 }
    }

    pub(super) fn note(&self, event: &'static str) {
        *self.happened.borrow_mut().entry(event).or_default() += 1;
    }

    /// All else goes on for a while, and perhaps for longer than the member's session.
    pub(super) fn freeze(&self, member: u64) {
        self.note("freeze");
        if self.chance(60) {
            self.group.borrow_mut().remove(member);
        }
        (0..self.below(30)).for_each(|_| self.stormy_step());
    }

    fn step_node(&self, node: usize, step: Step) {
        if let Ok(mut node) = self.nodes[node].try_borrow_mut()
            && let Err(failure) = node.step(&self.this.upgrade().unwrap(), step)
        {
            self.failure.borrow_mut().get_or_insert(failure);
        }
    }

    fn send_reading(&self) {
        let mut readings = self.readings.borrow_mut();
        if readings.len() < READINGS {
            let reading = Reading { id: readings.len(), key: self.below(4), group: self.below(3) };
            job::send(&mut self.log.borrow_mut(), reading);
            readings.push(reading);
        }
    }

    fn order_redrive(&self) {
        self.redrive_to.set(self.log.borrow().end(&job::dead_letters()));
    }

    fn stormy_step(&self) {
        let node = self.below(self.nodes.len());
        match self.below(100) {
            0..20 => self.send_reading(),
            20..50 => TURN.into_iter().for_each(|step| self.step_node(node, step)),
            50..87 => self.step_node(node, TURN[self.below(TURN.len())]),
            87..91 => self.step_node(node, Step::Revise),
            91 => self.step_node(node, Step::Crash),
            92..94 => {
                let members: Vec<u64> = self.group.borrow().members.iter().copied().collect();
                if !members.is_empty() {
                    self.group.borrow_mut().remove(members[self.below(members.len())]);
                }
            }
            94..96 => {
                let open = self.log.borrow().open_transactions();
                if let Some(oldest) = open.first() {
                    self.note("transaction timed out");
                    self.log.borrow_mut().finish(*oldest, Fate::Aborted);
                }
            }
            96 => self.revision.set(2),
            97 => self.order_redrive(),
            _ => job::changelogs().for_each(|changelog| self.log.borrow_mut().compact(&changelog)),
        }
    }

    /// Runs the whole schedule, and checks what was committed.
    pub(super) fn play(&self) -> Result<Happened, String> {
        (0..STORMY_STEPS).for_each(|_| self.stormy_step());
        self.is_stormy.set(false);
        self.revision.set(2);
        (0..READINGS).for_each(|_| self.send_reading());
        job::close_windows(&mut self.log.borrow_mut());
        let mut verdict = Ok(());
        let mut rounds_right = 0;
        for _ in 0..CALM_ROUNDS {
            self.calm_round();
            if let Some(failure) = self.failure.take() {
                return Err(failure);
            }
            verdict = checker::check(&self.readings.borrow(), &self.log.borrow());
            // Something could still be doubled after all has been seen once.
            rounds_right = if verdict.is_ok() { rounds_right + 1 } else { 0 };
            if rounds_right == 3 {
                return Ok(self.happened.take());
            }
        }
        verdict.and(Err("it never settled".into()))
    }

    fn calm_round(&self) {
        let living: Vec<u64> =
            self.nodes.iter().filter_map(|node| node.borrow().member()).collect();
        let members = self.group.borrow().members.clone();
        let dead = members.into_iter().filter(|member| !living.contains(member));
        dead.for_each(|member| self.group.borrow_mut().remove(member));
        self.order_redrive();
        for node in 0..self.nodes.len() {
            self.step_node(node, Step::Revise);
            TURN.into_iter().for_each(|step| self.step_node(node, step));
        }
        let open = self.log.borrow().open_transactions();
        open.into_iter().for_each(|open| self.log.borrow_mut().finish(open, Fate::Aborted));
    }
}
