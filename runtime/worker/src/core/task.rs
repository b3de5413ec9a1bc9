//! A task that runs: the engine's task, its store, its inputs, and what it last committed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_engine::{Output, Rejected, Resources, Setup, Task};
use brooklet_kafka::{Fetched, Partition, Position, TopicUuid};
use brooklet_plan::Plan;
use brooklet_record::time::Time;

use super::error::Result;
use super::input::Input;
use super::protocol::Observe;
use super::restore::Restored;
use super::revision::{Revision, TaskId};
use super::store::LocalStore;
use crate::changelog::{Committed, Note, Seal};

pub(super) struct ActiveTask {
    pub(super) id: TaskId,
    pub(super) task: Task,
    pub(super) store: Box<dyn LocalStore>,
    pub(super) changelog: Partition,
    inbox: Option<Partition>,
    /// No lower than the changelog's end at the restore, and no higher than its end now.
    pub(super) changelog_end: i64,
    pub(super) committed: Committed,
    /// What its peers were last told; none if they have heard nothing from this owner.
    pub(super) committed_note: Option<Note>,
    pub(super) inputs: BTreeMap<Partition, Input>,
    /// The latest revision that wrote to its inbox. A worker that lacks it leaves the inbox alone.
    pub(super) newest_input: u64,
    pub(super) letters: Letters,
    /// As in [`Committed`].
    pub(super) released: bool,
    pub(super) loaded: bool,
    pub(super) finished: bool,
    pub(super) seal: Seal,
    pub(super) level_at: Option<Time>,
}

/// The dead letters that a task is taking back.
#[derive(Default)]
pub(super) struct Letters {
    /// By partition of the dead-letter topic: it has been given all of its letters below these.
    pub(super) positions: BTreeMap<u32, i64>,
    /// The id of that topic.
    pub(super) topic_id: Option<TopicUuid>,
    /// The partition that the waiting letters are from, and the position once they have gone in.
    pub(super) goal: Option<(u32, i64)>,
    pub(super) offsets: VecDeque<i64>,
    pub(super) waiting: VecDeque<Rejected>,
}

impl Letters {
    pub(super) fn position(&self, partition: u32) -> i64 {
        self.positions.get(&partition).copied().unwrap_or(0)
    }
}

impl ActiveTask {
    pub(super) fn new(
        id: TaskId,
        (revision, setup): (&Revision, &Arc<Setup>),
        Restored { mut store, committed, changelog_end }: Restored,
        now: Time,
    ) -> Result<ActiveTask> {
        let mut active = ActiveTask {
            id,
            task: Task::restore(setup.clone(), id, &committed.task, &mut *store, now)?,
            store,
            changelog: revision.changelog_of(id),
            inbox: revision.inbox_of(id),
            changelog_end,
            committed,
            committed_note: None,
            inputs: BTreeMap::new(),
            newest_input: 0,
            letters: Letters::default(),
            released: false,
            loaded: false,
            finished: false,
            seal: Seal::default(),
            level_at: None,
        };
        active.forget_other_revisions(revision);
        active.rewind_inputs(now);
        Ok(active)
    }

    /// Gives up all since the last commit.
    pub(super) fn roll_back(&mut self, code: (&Revision, &Arc<Setup>), now: Time) -> Result {
        self.store.roll_back();
        // A partition that was found since must not hold the watermark, for it may be gone by now.
        let committed = BTreeMap::from_iter(self.committed.positions());
        self.inputs.retain(|partition, _| committed.contains_key(partition));
        self.rebuild_task(code, now)?;
        self.rewind_inputs(now);
        Ok(())
    }

    /// Goes on under another setup, with all that has been fetched. Nothing may be uncommitted.
    pub(super) fn rebuild_task(
        &mut self,
        (revision, setup): (&Revision, &Arc<Setup>),
        now: Time,
    ) -> Result {
        let mut task =
            Task::restore(setup.clone(), self.id, &self.committed.task, &mut *self.store, now)?;
        self.sources().for_each(|((topic, number), _)| task.add_partition(topic, *number, now));
        task.inherit_quiet(&self.task);
        task.freeze(!self.seal.is_open());
        self.task = task;
        self.forget_other_revisions(revision);
        Ok(())
    }

    /// What went wrong under an earlier revision says nothing about this one.
    fn forget_other_revisions(&mut self, revision: &Revision) {
        if self.committed.revision != revision.number {
            self.task.forget_tallies();
        }
    }

    fn rewind_inputs(&mut self, now: Time) {
        (self.inputs, self.committed_note) = Default::default();
        (self.released, self.loaded) = (self.committed.released, self.committed.loaded);
        (self.finished, self.level_at) = (self.committed.finished, self.committed.level_at);
        self.set_seal(self.committed.seal);
        let (positions, topic_id) = (self.committed.redriven.clone(), self.committed.redriven_in);
        self.letters = Letters { positions, topic_id, ..Letters::default() };
        for (partition, position) in Vec::from_iter(self.committed.positions()) {
            self.add_input(partition, position, now);
        }
    }

    pub(super) fn add_input(&mut self, partition: Partition, position: Position, now: Time) {
        let is_inbox = self.inbox.as_ref() == Some(&partition);
        if !is_inbox {
            self.task.add_partition(&partition.0, partition.1, now);
        }
        let mut input = Input::at(position, is_inbox);
        input.end = self.committed.end_of(&partition);
        input.has_ended = self.task.highest_time(&partition.0, partition.1) == Time::END;
        self.inputs.insert(partition, input);
    }

    pub(super) fn set_seal(&mut self, seal: Seal) {
        self.seal = seal;
        self.task.freeze(!seal.is_open());
    }

    pub(super) fn inbox(&self) -> Option<&Input> {
        self.inputs.get(self.inbox.as_ref()?)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = (&Partition, &Input)> {
        self.inputs.iter().filter(|(_, input)| !input.is_inbox)
    }

    pub(super) fn enqueue(&mut self, partition: &Partition, run: Fetched) {
        let Some(input) = self.inputs.get_mut(partition) else { return };
        if input.is_inbox {
            let keys = run.batch.keys().iter().flatten();
            let revisions = keys.filter_map(|key| key.try_into().ok()).map(u64::from_be_bytes);
            self.newest_input = revisions.fold(self.newest_input, u64::max);
        }
        input.push(run);
    }

    pub(super) fn has_input(&self) -> bool {
        self.letters.goal.is_some()
            || self.inputs.values().any(|it| it.is_ready() || it.is_at_end())
    }

    /// Whether it can go on with something that it has begun; or with `feeds`, has input too.
    pub(super) fn has_work(&self, feeds: bool) -> bool {
        if self.task.has_work() { self.task.can_work() } else { feeds && self.has_input() }
    }

    /// Hands the task its next input, of about `most_bytes`. It must have finished with the last.
    pub(super) fn feed(&mut self, most_bytes: usize, now: Time, output: &mut Output) -> Result {
        if let Some((partition, end)) = self.letters.goal {
            let Letters { positions, goal, offsets, waiting, .. } = &mut self.letters;
            let taken = self.task.redrive(waiting.make_contiguous(), &mut *self.store, output)?;
            waiting.drain(..taken);
            offsets.drain(..taken);
            positions.insert(partition, offsets.front().copied().unwrap_or(end));
            goal.take_if(|_| waiting.is_empty());
        } else if let Some(((topic, number), input)) =
            self.inputs.iter_mut().find(|it| it.1.is_at_end())
        {
            input.close();
            self.task.advance_clock(topic, *number, Time::END, now);
        } else if let Some(((topic, number), input)) =
            self.inputs.iter_mut().find(|it| it.1.is_ready())
            && let Some(batch) = input.pop(most_bytes)
        {
            if input.is_inbox {
                self.task.receive_messages(batch.values().iter().flatten())?;
            } else if !batch.is_empty() {
                input.time_before_last_run = self.task.highest_time(topic, *number);
                self.task.receive(topic, *number, batch);
            }
        }
        Ok(())
    }

    /// Has the task do a bounded amount of work, if it has any, and less once it is `interrupted`.
    pub(super) fn work(
        &mut self,
        functions: &mut [Box<dyn Function>],
        (now, interrupted, observe): (Time, &dyn Fn() -> bool, &Observe<'_>),
        output: &mut Output,
    ) -> Result {
        if !self.task.can_work() {
            return Ok(());
        }
        let mut resources = Resources { state: &mut *self.store, functions, now, interrupted };
        Ok(self.task.work_observed(&mut resources, output, &mut |step, it| observe(step, it))?)
    }

    /// Whether its source still waits for tables to be loaded.
    pub(super) fn is_held(&self, plan: &Plan) -> bool {
        !self.released && !plan.stages[self.id.0].waits_for.is_empty()
    }

    /// The lowest time among its source partitions that have a backlog.
    pub(super) fn behind(&self) -> Option<Time> {
        let with_backlog = self.sources().filter(|(_, input)| input.has_long_backlog());
        with_backlog.map(|((topic, number), _)| self.task.highest_time(topic, *number)).min()
    }

    pub(super) fn note(&self) -> Note {
        let ActiveTask { loaded, finished, seal: Seal { drained_for, .. }, .. } = *self;
        Note {
            activity: self.task.activity(),
            behind: self.behind(),
            loaded,
            finished,
            drained_for,
        }
    }
}
