//! A task: one stage's nodes, over one share of its input.
//!
//! # Driving a task
//!
//! 1. Make it with [`Task::restore`], and name its partitions with [`Task::add_partition`].
//! 2. While [`Task::has_work`], call [`Task::work`] and pass on the [`Output`]. That is in vain
//!    while it has an [`Task::awaited_schema`].
//! 3. Only when it has none, give it input: [`Task::receive`], [`Task::receive_messages`] or
//!    [`Task::redrive`]. [`Task::hand_over`] takes a message at any time.
//! 4. Now and then, and at its [`Task::deadline`], call [`Task::wake`]; and settle idleness with
//!    [`Task::quiet_partitions`], [`Task::set_idle`], [`Task::activity`] and [`Task::follow`].
//! 5. At any point between calls, take a [`Task::checkpoint`], and commit it atomically with the
//!    state, all output so far, an [`Announcer`](crate::Announcer)'s news and the input's position.
//!
//! After an error, or a commit that failed, drop the task and restore it from the last commit.

mod backlog;
mod checkpoint;
mod error;
mod failures;
mod mail;
mod mailbox;
mod node;
mod redrive;
mod watermark;
mod wiring;

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_formats::{Found, Wanted};
use brooklet_plan::Operation;
use brooklet_record::batch::{Batch, Origin, Topics, event_time};
use brooklet_record::time::Time;

use self::backlog::Backlog;
use self::checkpoint::NodeCheckpoint;
use self::mailbox::Mailbox;
use self::node::{Frontier, RunningNode};
use self::wiring::{arrivals, frontier};
use crate::findings::NodeFindings;
use crate::function::Function;
use crate::operators::{self, Context};
use crate::repartition::Inbox;
use crate::state::State;
use crate::state::space::Space;
use crate::{Clocks, Counters, Output, Progress, Setup, StepCounters, Tally};

pub use checkpoint::Checkpoint;
pub use error::TaskError;

/// What a task works with, lent for one call.
pub struct Resources<'a> {
    pub state: &'a mut dyn State,
    /// One for each of the plan's functions.
    pub functions: &'a mut [Box<dyn Function>],
    pub now: Time,
    /// Asked between pieces of work, and within long ones. Once it says yes, each node does at most
    /// one more.
    pub interrupted: &'a dyn Fn() -> bool,
}

pub struct Task {
    setup: Arc<Setup>,
    stage: usize,
    number: u32,
    running: Vec<RunningNode>,
    mailbox: Mailbox,
    topics: Topics,
    clocks: Clocks,
    counters: Counters,
    steps: BTreeMap<String, StepCounters>,
    wants_updates: bool,
    is_frozen: bool,
}

impl Task {
    /// Task `number` of a stage, as `checkpoint` and `state` left it. Both are empty at first.
    pub fn restore(
        setup: Arc<Setup>,
        (stage, number): (usize, u32),
        checkpoint: &Checkpoint,
        state: &mut dyn State,
        now: Time,
    ) -> Result<Task, TaskError> {
        checkpoint.check()?;
        let nodes = &setup.plan.stages[stage].nodes;
        let is_gone = |name: &String| nodes.iter().all(|node| node.name != *name);
        if let Some((name, _)) =
            checkpoint.nodes.iter().find(|(name, saved)| saved.backlog > 0 && is_gone(name))
        {
            return Err(TaskError::Halted(format!(
                "records were on their way through {name:?}, which this revision lacks; \
                 deploy the earlier revision until they have passed, or reset"
            )));
        }
        let mut topics = Topics::default();
        let mut clocks = Clocks::new(setup.plan.source_of(stage), checkpoint.watermark);
        for (topic, partitions) in &checkpoint.highest {
            for (partition, highest) in partitions {
                clocks.add((topics.id(topic), *partition), *highest, now);
            }
        }
        let mut running: Vec<RunningNode> = Vec::new();
        for node in nodes {
            let saved = checkpoint.nodes.get(&node.name).cloned().unwrap_or_default();
            let backlog =
                Backlog::load(Space::named(&node.name), saved.backlog, &mut topics, state)?;
            let floor = frontier(&running, &node.inputs)
                .floor
                .min(backlog.next().map_or(u32::MAX, |next| next.order));
            let outgoing =
                Frontier { progress: Progress { watermark: saved.outgoing, idle: false }, floor };
            let mut runner = RunningNode::new(
                operators::build(nodes, running.len(), &setup, number),
                backlog,
                NodeFindings::restore(&setup.plan, node, checkpoint.findings.0.get(&node.name)),
                saved.incoming,
                outgoing,
            );
            if let Operation::Inbox { senders } = &node.operation {
                let inbox = runner.inbox.insert(Inbox::new(senders, &setup.placements));
                for (sender, tasks, progress) in saved.senders {
                    inbox.hear(sender, &tasks, progress);
                }
            }
            runner.missed_through = saved.missed_through;
            runner.unfinished = running.is_empty() || runner.backlog.next().is_some();
            running.push(runner);
        }
        let mut steps = checkpoint.steps.clone();
        steps.retain(|step, _| nodes.iter().any(|node| node.step == *step));
        Ok(Task {
            steps,
            setup,
            stage,
            number,
            running,
            mailbox: Mailbox::load(checkpoint.mail, state)?,
            topics,
            clocks,
            counters: checkpoint.counters,
            wants_updates: false,
            is_frozen: false,
        })
    }

    /// Names a source partition that it reads. From now on that partition holds the watermark.
    pub fn add_partition(&mut self, topic: &str, partition: u32, now: Time) {
        self.clocks.add((self.topics.id(topic), partition), Time::NONE, now);
    }

    /// Takes records of one partition, each stamped with its timestamp and an origin's offset.
    pub fn receive(&mut self, topic: &str, partition: u32, mut batch: Batch) {
        assert!(!self.has_work(), "input must wait until the last has been handled");
        let source = self.setup.plan.stages[self.stage].source.unwrap_or_default() as u16;
        let topic = self.topics.id(topic);
        event_time::restore(&mut batch);
        for (order, stamp) in (0..).zip(&mut batch.stamps) {
            stamp.order = order;
            let origin = stamp.origin.get_or_insert(Origin::at(source, topic, partition, 0));
            (origin.source, origin.topic, origin.partition) = (source, topic, partition);
        }
        self.counters.read += batch.len() as u64;
        self.running[0].backlog.accept(vec![batch]);
        self.wake();
    }

    /// Moves a partition's clock as a record of that time would. [`Time::END`] ends the partition.
    pub fn advance_clock(&mut self, topic: &str, partition: u32, time: Time, now: Time) {
        self.clocks.observe((self.topics.id(topic), partition), time, now);
        self.wake();
    }

    /// No more input will come, so every window closes.
    pub fn end_input(&mut self) {
        self.clocks.end();
        self.wake();
    }

    /// Whether all of its source's partitions have ended.
    pub fn has_input_ended(&self) -> bool {
        self.clocks.progress().watermark == Time::END
    }

    /// Has it look for work that the passing of time has made due.
    pub fn wake(&mut self) {
        self.running[0].unfinished = true;
    }

    /// Has it give the current value of all that changed. Ask before each commit.
    pub fn request_updates(&mut self) {
        self.wants_updates = true;
        self.wake();
    }

    /// While it is frozen, neither the wall clock nor its senders' watermarks make anything due.
    pub fn freeze(&mut self, is_frozen: bool) {
        if std::mem::replace(&mut self.is_frozen, is_frozen) && !is_frozen {
            self.wake();
        }
    }

    /// When its next wall timer is due.
    pub fn deadline(&self) -> Option<Time> {
        let deadlines = self.running.iter().filter_map(|runner| runner.operator.deadline());
        deadlines.min().filter(|_| !self.is_frozen)
    }

    pub fn has_work(&self) -> bool {
        self.has_mail() || self.has_begun_work()
    }

    /// The schema that all of its work waits for, unless the registry has answered by now.
    pub fn awaited_schema(&self) -> Option<&Wanted> {
        let last = self.running.iter().rfind(|runner| runner.unfinished)?;
        let (wanted, registry) = last.awaited.as_ref().zip(self.setup.payloads.registry())?;
        matches!(registry.find(wanted), Found::Pending).then_some(wanted)
    }

    /// Whether it has work that it could do now.
    pub fn can_work(&self) -> bool {
        self.has_work() && self.awaited_schema().is_none()
    }

    fn has_begun_work(&self) -> bool {
        self.running.iter().any(|runner| runner.unfinished)
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Lets its findings tell only of what is to come, as suits a new revision.
    pub fn forget_tallies(&mut self) {
        self.running.iter_mut().for_each(|runner| runner.findings.forget_tally());
    }

    /// Counts input that will never be read.
    pub fn count_lost(&mut self, offsets: u64) {
        self.counters.lost += offsets;
    }

    /// Does a bounded amount of work.
    pub fn work(
        &mut self,
        resources: &mut Resources<'_>,
        output: &mut Output,
    ) -> Result<(), TaskError> {
        self.work_observed(resources, output, &mut |_, _| {})
    }

    /// The same, and lends `observe` the records that each source and step gives.
    pub fn work_observed(
        &mut self,
        resources: &mut Resources<'_>,
        output: &mut Output,
        observe: &mut dyn FnMut(&str, &Batch),
    ) -> Result<(), TaskError> {
        if self.has_mail() && !self.has_begun_work() {
            self.take_mail().map_err(TaskError::Message)?;
        }
        let setup = self.setup.clone();
        let nodes = &setup.plan.stages[self.stage].nodes;
        // Starting at the last node with work left keeps earlier ones from piling more onto it.
        let first = self.running.iter().rposition(|runner| runner.unfinished).unwrap_or(0);
        let mut given = vec![Batch::default(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().skip(first) {
            let mut incoming = frontier(&self.running, &node.inputs);
            let runner = &mut self.running[index];
            if let Some(inbox) = &runner.inbox {
                incoming.progress = match self.is_frozen {
                    true => Progress { watermark: runner.watermark, idle: false },
                    false => inbox.progress(),
                };
            }
            runner.backlog.accept(arrivals(nodes, index, &mut given));
            let before = self.counters;
            let mut cx = Context {
                setup: &self.setup,
                node,
                state: resources.state,
                functions: resources.functions,
                topics: &mut self.topics,
                clocks: &mut self.clocks,
                counters: &mut self.counters,
                step: StepCounters::default(),
                tally: Tally::default(),
                output,
                now: resources.now,
                interrupted: resources.interrupted,
                wants_updates: self.wants_updates,
                is_frozen: self.is_frozen,
                missed_through: runner.missed_through.unwrap_or_default(),
                given: Batch::default(),
                failures: Vec::new(),
                limit: 1,
                isolating: false,
                timed_out: false,
            };
            given[index] = runner.run(incoming, &mut cx)?;
            let Context { step, tally, .. } = cx;
            let Counters { written, late, failed, .. } = self.counters.since(before);
            runner.findings.count(Tally { late, failed, ..tally }, setup.findings_memory);
            let passed_on = if node.ends_step { given[index].len() as u64 } else { 0 };
            self.count(
                &node.step,
                StepCounters { given: passed_on + written, late, failed, ..step },
            );
            if passed_on > 0 {
                observe(&node.step, &given[index]);
                if setup.traced.contains(&node.step) {
                    output.traces.push((node.step.clone(), given[index].clone()));
                }
            }
        }
        self.wants_updates &= self.has_work();
        Ok(())
    }

    fn count(&mut self, step: &str, added: StepCounters) {
        match self.steps.get_mut(step) {
            Some(counters) => *counters += added,
            None => drop(self.steps.insert(step.into(), added)),
        }
    }

    /// Saves unfinished work to `state`.
    pub fn checkpoint(&mut self, state: &mut dyn State) -> Result<Checkpoint, TaskError> {
        let (counters, watermark) = (self.counters, self.clocks.progress().watermark);
        let steps = self.steps.clone();
        let (waiting, mail) = (self.mailbox.rows(), self.mailbox.save(state)?);
        let mut checkpoint =
            Checkpoint { counters, steps, watermark, waiting, mail, ..Checkpoint::default() };
        for ((topic, partition), highest) in
            self.clocks.highest_times().filter(|(_, time)| *time != Time::NONE)
        {
            checkpoint
                .highest
                .entry(self.topics.name(topic).to_string())
                .or_default()
                .insert(partition, highest);
        }
        for (node, runner) in self.setup.plan.stages[self.stage].nodes.iter().zip(&mut self.running)
        {
            let saved = NodeCheckpoint {
                incoming: runner.watermark,
                outgoing: runner.outgoing.progress.watermark,
                backlog: runner.backlog.save(Space::named(&node.name), &self.topics, state)?,
                senders: runner.inbox.iter().flat_map(Inbox::announcements).collect(),
                missed_through: runner.missed_through,
            };
            checkpoint.waiting += runner.backlog.waiting();
            checkpoint.nodes.insert(node.name.clone(), saved);
            checkpoint.findings.0.insert(node.name.clone(), runner.findings.clone());
        }
        Ok(checkpoint)
    }
}
