//! All the tasks that a worker owns, and the revision that they run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_engine::{Output, Setup};
use brooklet_kafka::{Fetched, Partition};
use brooklet_record::time::Time;

use super::configs::Configs;
use super::error::Result;
use super::exchange::{Exchange, Occasion, Post};
use super::input::Input;
use super::outbox::Outbox;
use super::protocol::{Loaded, TimeSlice, Turn};
use super::restore::{Restored, RestoringTask};
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;
use crate::Orders;

pub(super) struct Tasks {
    pub(super) revision: Arc<Revision>,
    pub(super) configs: Configs,
    /// The most that the producer may put in a batch of several records.
    pub(super) batch_bytes: usize,
    setup: Arc<Setup>,
    functions: Vec<Box<dyn Function>>,
    pub(super) orders: Arc<Orders>,
    pub(super) active: BTreeMap<TaskId, ActiveTask>,
    pub(super) restoring: BTreeMap<TaskId, RestoringTask>,
    pub(super) exchange: Exchange,
    /// Something may have changed since the last commit.
    pub(super) is_dirty: bool,
    /// The tasks that have yet to have their turn, before any has another.
    round: VecDeque<TaskId>,
    /// How many could last have their turns at once.
    pub(super) width: usize,
}

impl Tasks {
    pub(super) fn new(
        Loaded { revision, functions, topics }: Loaded,
        orders: Arc<Orders>,
    ) -> Tasks {
        let configs = Configs::new(&revision, topics);
        let (setup, batch_bytes) = (
            Arc::new(revision.setup(configs.sink_rules(&revision))),
            configs.batch_bytes(&revision),
        );
        let (active, restoring, exchange, is_dirty, round) = Default::default();
        Tasks {
            revision,
            configs,
            batch_bytes,
            setup,
            functions,
            orders,
            active,
            restoring,
            exchange,
            is_dirty,
            round,
            width: 1,
        }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (&Partition, &Input)> {
        self.active.values().flat_map(|active| &active.inputs)
    }

    /// Those that read a table's topic.
    pub(super) fn of_tables(&self) -> impl Iterator<Item = &ActiveTask> {
        self.active.values().filter(|active| reads_table(&self.revision, active))
    }

    pub(super) fn activate(&mut self, id: TaskId, restored: Restored, now: Time) -> Result {
        let active = ActiveTask::new(id, (&self.revision, &self.setup), restored, now)?;
        self.active.insert(id, active);
        Ok(())
    }

    /// Saves its committed state, so that a later restore here replays only what others add.
    pub(super) fn give_up(&mut self, id: TaskId) {
        self.active.remove(&id).into_iter().for_each(|active| active.store.close());
        self.restoring.remove(&id);
        self.exchange.note_done(id);
    }

    /// Whether a move is under way, as its orders say, or a task that has had later ones.
    pub(super) fn is_sealing(&self) -> bool {
        self.orders.seal.is_some() || self.active.values().any(|active| !active.seal.is_open())
    }

    /// Suspends all sources, or else those that wait for tables.
    pub(super) fn suspend_sources(&mut self, all: bool) {
        for active in self.active.values_mut() {
            let is_suspended = all || active.is_held(&self.revision.plan);
            active
                .inputs
                .values_mut()
                .for_each(|it| it.is_suspended = is_suspended && !it.is_inbox);
        }
    }

    fn post<'a>(
        &'a mut self,
        outbox: &'a mut Outbox,
        wants_updates: bool,
    ) -> (&'a mut Exchange, Post<'a>) {
        let Tasks { revision, active, exchange, .. } = self;
        (exchange, Post { revision, active, outbox, wants_updates })
    }

    pub(super) fn write_markers(&mut self, outbox: &mut Outbox) {
        let (exchange, post) = self.post(outbox, false);
        self.is_dirty |= exchange.write_markers(post);
    }

    pub(super) fn announce(
        &mut self,
        occasion: Occasion,
        outbox: &mut Outbox,
        wants_updates: bool,
    ) {
        let (exchange, post) = self.post(outbox, wants_updates);
        exchange.announce(occasion, post);
    }

    /// Returns whether that took a restore further.
    pub(super) fn deliver(&mut self, run: Fetched) -> Result<bool> {
        let partition = (run.topic.clone(), run.partition);
        // Only one task of each stage can be reading it, though two sources may read one topic.
        let stages = 0..self.revision.plan.stages.len();
        let ids = stages.map(|stage| (stage, partition.1 % self.revision.task_count(stage)));
        let mut readers = Vec::new();
        for id in ids {
            if let Some(task) = self.restoring.get_mut(&id).filter(|it| it.changelog == partition) {
                let before = task.position;
                return task.apply(&run).map(|()| task.position > before);
            }
            let input = self.active.get(&id).and_then(|active| active.inputs.get(&partition));
            readers.extend(input.filter(|input| input.is_fetching).map(|_| id));
        }
        for (id, run) in readers.iter().zip(std::iter::repeat_n(run, readers.len())) {
            self.active.entry(*id).and_modify(|active| active.enqueue(&partition, run));
        }
        Ok(false)
    }

    /// A revision that some task's checkpoint or input names, and that this worker lacks.
    pub(super) fn awaited_revision(&self) -> Option<u64> {
        let restored = self.restoring.values().filter(|task| task.remaining() == 0);
        let inputs = self.active.values().map(|active| active.newest_input);
        let newest = restored.map(RestoringTask::revision).chain(inputs).max();
        newest.filter(|newest| *newest > self.revision.number)
    }

    /// Why a task waits for the schema registry, once asking that has failed.
    pub(super) fn registry_trouble(&self) -> Option<String> {
        let registry = self.revision.payloads.registry()?;
        self.active.values().find_map(|active| registry.trouble(active.task.awaited_schema()?))
    }

    /// Whether any task can go on with something that it has begun; or with `feeds`, has input too.
    pub(super) fn has_work(&self, feeds: bool) -> bool {
        !self.orders.stops_work() && self.active.values().any(|active| active.has_work(feeds))
    }

    /// Lets the next tasks each do a piece of work. Returns whether the round goes on. A round ends
    /// once each task has had its turn, and all that they have handed each other is done.
    pub(super) fn work(
        &mut self,
        (feeds, most_bytes): (bool, usize),
        slice: &TimeSlice<'_>,
        outbox: &mut Outbox,
    ) -> Result<bool> {
        self.width = slice.width;
        let (mut wave, mut input) = (self.exchange.next_to_drain(slice.width), None);
        if wave.is_empty() {
            wave = self.next_of_round(slice.width, feeds);
            input = feeds.then(|| most_bytes / wave.len().max(1));
        }
        for (id, output) in self.take_turns(&wave, input, slice)? {
            outbox.buffer.append(output);
            let (exchange, post) = self.post(outbox, !feeds);
            exchange.route(id, post);
        }
        if self.round.is_empty() && !self.exchange.begin_draining() {
            if self.exchange.has_sent_many_rows(&self.revision) {
                self.announce(Occasion::ManyRows, outbox, !feeds);
            } else if !feeds || !self.inputs().any(|(_, input)| input.has_backlog()) {
                self.announce(Occasion::Lull, outbox, !feeds);
            }
            return Ok(self.exchange.begin_draining());
        }
        Ok(true)
    }

    /// Up to `count` tasks that have something to do.
    fn next_of_round(&mut self, count: usize, feeds: bool) -> BTreeSet<TaskId> {
        if self.round.is_empty() {
            self.round.extend(self.active.keys().rev());
        }
        let has_work = |id: &TaskId| self.active.get(id).is_some_and(|it| it.has_work(feeds));
        std::iter::from_fn(|| self.round.pop_front()).filter(has_work).take(count).collect()
    }

    /// Each task may be given about so many bytes of `input`. None sees what another gives before
    /// all have ended, so it makes no difference which thread runs which.
    fn take_turns(
        &mut self,
        wave: &BTreeSet<TaskId>,
        input: Option<usize>,
        &TimeSlice { now, is_over, observe, take_turns, .. }: &TimeSlice<'_>,
    ) -> Result<Vec<(TaskId, Output)>> {
        let Some((first, last)) = wave.first().zip(wave.last()) else { return Ok(Vec::new()) };
        let tasks = self.active.range_mut(first..=last).rev().filter(|(id, _)| wave.contains(id));
        let mut turns = Vec::from_iter(tasks.map(|(_, it)| (it, Output::default(), Ok(()))));
        self.is_dirty |= turns.iter().any(|(active, ..)| active.has_work(input.is_some()));
        let revision = &*self.revision;
        let boxed = turns.iter_mut().map(|(active, output, outcome)| -> Turn<'_> {
            Box::new(move |functions| {
                let input = input.filter(|_| !active.task.has_work() && active.has_input());
                if input.is_some() && reads_table(revision, active) {
                    active.level_at.get_or_insert(now);
                }
                *outcome = (input.map_or(Ok(()), |bytes| active.feed(bytes, now, output)))
                    .and_then(|()| active.work(functions, (now, is_over, observe), output));
            })
        });
        take_turns(boxed.collect(), &mut self.functions);

        let mut outputs = Vec::with_capacity(turns.len());
        for (active, mut output, outcome) in turns {
            outcome?;
            if !active.task.has_work() {
                self.exchange.note_done(active.id);
            }
            let rejected = output.failed.iter_mut().chain(&mut output.late);
            rejected.for_each(|rejected| revision.sign(rejected, active.id));
            outputs.push((active.id, output));
        }
        Ok(outputs)
    }

    /// Takes every task back to the last commit. None is then fetching anything.
    pub(super) fn roll_back(&mut self, now: Time) -> Result {
        for active in self.active.values_mut() {
            active.roll_back((&self.revision, &self.setup), now)?;
        }
        self.exchange.roll_back();
        self.is_dirty = false;
        Ok(())
    }

    /// Tells the sinks what their topics take now. Nothing may be uncommitted.
    pub(super) fn reconfigure(&mut self, now: Time) -> Result {
        assert!(!self.is_dirty, "a task is rebuilt from its last checkpoint");
        self.setup = Arc::new(self.revision.setup(self.configs.sink_rules(&self.revision)));
        (self.batch_bytes, self.configs.has_changed) =
            (self.configs.batch_bytes(&self.revision), false);
        let code = (&*self.revision, &self.setup);
        self.active.values_mut().try_for_each(|active| active.rebuild_task(code, now))
    }

    pub(super) fn changed_bytes(&self) -> usize {
        self.active.values().map(|active| active.store.changed_bytes()).sum()
    }

    /// Goes on with another revision, from the commit that has just been made.
    pub(super) fn revise(&mut self, loaded: Loaded, now: Time) -> Result {
        assert!(!self.is_dirty, "a task is rebuilt from its last checkpoint");
        let earlier = std::mem::replace(self, Tasks::new(loaded, self.orders.clone()));
        // The stages are the same, but a file may list them in another order.
        let id_of = |changelog: &Partition| {
            self.revision.task_of(changelog).expect("revisions of one layout have the same stages")
        };
        self.restoring.extend(earlier.restoring.into_values().map(|it| (id_of(&it.changelog), it)));
        self.active.extend(earlier.active.into_values().map(|it| (id_of(&it.changelog), it)));
        self.active.iter_mut().try_for_each(|(id, active)| {
            active.id = *id;
            active.rebuild_task((&self.revision, &self.setup), now)
        })
    }
}

fn reads_table(revision: &Revision, active: &ActiveTask) -> bool {
    revision.plan.source_of(active.id.0).is_some_and(|source| source.table)
}
