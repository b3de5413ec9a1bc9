//! A running task, with its place in its input and what it last committed.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_engine::function::Function;
use brooklet_engine::{Output, Resources, Task};
use brooklet_record::time::Time;

use super::Outcome;
use super::letters::Letters;
use super::peers::Note;
use super::program::Program;
use super::queue::Queue;
use super::restore::Restored;
use super::store::Store;
use super::tasks::Spell;
use super::transaction::Transaction;
use crate::changelog::{CHANGELOG_FORMAT, CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::{Fetched, Orders, Partition, TaskId};

pub(super) struct Slot {
    pub(super) id: TaskId,
    pub(super) task: Task,
    pub(super) state: Box<dyn Store>,
    pub(super) changelog: Partition,
    pub(super) inbox: Option<Partition>,
    /// No lower than the changelog's end at the restore, and no higher than its end now.
    pub(super) changelog_end: i64,
    pub(super) committed: Committed,
    /// What its peers were last told; none if they have heard nothing from this owner.
    pub(super) committed_note: Option<Note>,
    /// The offset after the last record that the task was given, for each of its inputs.
    pub(super) positions: BTreeMap<Partition, i64>,
    /// The inputs that the reader is fetching.
    pub(super) reading: BTreeSet<Partition>,
    /// The inputs whose topic, which a pattern matched, has been deleted. They count as at their end.
    pub(super) vanished: BTreeSet<Partition>,
    /// One for each of its inputs.
    pub(super) queues: BTreeMap<Partition, Queue>,
    /// The latest revision that wrote to its inbox. A worker that lacks it leaves the inbox alone.
    pub(super) newest_input: u64,
    pub(super) letters: Letters,
    pub(super) released: bool,
    pub(super) loaded: bool,
    /// How far it must read before it is released, or else loaded.
    pub(super) load_targets: Option<BTreeMap<Partition, i64>>,
}

/// A checkpoint that is in the open transaction.
pub(super) struct Prepared {
    committed: Committed,
    pub(super) note: Note,
    records: i64,
}

impl Slot {
    pub(super) fn new(
        id: TaskId,
        program: &Program,
        Restored { mut state, committed, changelog_end }: Restored,
        now: Time,
    ) -> Outcome<Slot> {
        let mut slot = Slot {
            id,
            task: Task::restore(program.setup.clone(), id, &committed.task, &mut *state, now)?,
            state,
            changelog: program.changelog_of(id),
            inbox: program.inbox_of(id),
            changelog_end,
            committed,
            committed_note: None,
            positions: BTreeMap::new(),
            reading: BTreeSet::new(),
            vanished: BTreeSet::new(),
            queues: BTreeMap::new(),
            newest_input: 0,
            letters: Letters::default(),
            released: false,
            loaded: false,
            load_targets: None,
        };
        slot.forget_other_revisions(program);
        slot.rewind_inputs(now);
        Ok(slot)
    }

    /// Gives up all since the last commit.
    pub(super) fn roll_back(&mut self, program: &Program, now: Time) -> Outcome {
        self.state.roll_back();
        self.rebuild_task(program, now)?;
        self.rewind_inputs(now);
        Ok(())
    }

    /// Goes on under another revision, with all that has been fetched. Nothing may be uncommitted.
    pub(super) fn revise(&mut self, id: TaskId, program: &Program, now: Time) -> Outcome {
        self.id = id;
        // The earlier task counted offsets that were passed over, if it did so since its commit.
        let lost = self.task.counters().since(self.committed.task.counters).lost;
        self.rebuild_task(program, now)?;
        self.task.count_lost(lost);
        Ok(())
    }

    fn rebuild_task(&mut self, program: &Program, now: Time) -> Outcome {
        let (setup, checkpoint) = (program.setup.clone(), &self.committed.task);
        let mut task = Task::restore(setup, self.id, checkpoint, &mut *self.state, now)?;
        let sources = self.positions.keys().filter(|input| self.inbox.as_ref() != Some(input));
        sources.for_each(|(topic, number)| task.add_partition(topic, *number, now));
        task.inherit_quiet(&self.task);
        self.task = task;
        self.forget_other_revisions(program);
        Ok(())
    }

    /// What went wrong under an earlier revision says nothing about this one.
    fn forget_other_revisions(&mut self, program: &Program) {
        if self.committed.revision != program.revision {
            self.task.forget_tallies();
        }
    }

    fn rewind_inputs(&mut self, now: Time) {
        (self.positions, self.reading, self.queues) = Default::default();
        (self.committed_note, self.load_targets) = (None, None);
        (self.released, self.loaded) = (self.committed.released, self.committed.loaded);
        self.letters = Letters::at(self.committed.redriven.clone());
        for (partition, offset) in self.committed.positions() {
            self.add_input(partition, offset, now);
        }
    }

    pub(super) fn add_input(&mut self, partition: Partition, offset: i64, now: Time) {
        if self.inbox.as_ref() != Some(&partition) {
            self.task.add_partition(&partition.0, partition.1, now);
        }
        self.queues.entry(partition.clone()).or_default();
        self.positions.insert(partition, offset);
    }

    /// Passes over the input that an operator has given up on. Nothing may be fetched yet.
    pub(super) fn skip_lost(&mut self, orders: &Orders) {
        for (partition, position) in &mut self.positions {
            let next = orders.may_skip_to(partition);
            if next > *position {
                let (topic, number) = partition;
                tracing::warn!(%topic, partition = number, "skipping offsets {position} to {}", next - 1);
                self.task.count_lost((next - *position).unsigned_abs());
                *position = next;
            }
        }
    }

    pub(super) fn enqueue(&mut self, partition: &Partition, run: Fetched) {
        if self.inbox.as_ref() == Some(partition) {
            let keys = run.batch.keys().iter().flatten();
            let revisions = keys.filter_map(|key| key.try_into().ok()).map(u64::from_be_bytes);
            self.newest_input = revisions.fold(self.newest_input, u64::max);
        }
        if let Some(queue) = self.queues.get_mut(partition) {
            queue.push(run, self.positions[partition]);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.task.has_work()
            || self.letters.is_waiting()
            || self.queues.values().any(Queue::is_ready)
    }

    /// Hands the task its next input, unless it is busy with the last.
    pub(super) fn feed(&mut self, program: &Program, output: &mut Output) -> Outcome {
        if self.task.has_work() {
            return Ok(());
        }
        if self.letters.is_waiting() {
            let earlier = output.failed.len();
            self.letters.feed(&mut self.task, &mut *self.state, output)?;
            output.failed[earlier..].iter_mut().for_each(|letter| program.sign(letter, self.id));
            return Ok(());
        }
        let ready = self.queues.values_mut().find(|queue| queue.is_ready());
        let Some(Fetched { topic, partition, batch, next_offset, .. }) = ready.and_then(Queue::pop)
        else {
            return Ok(());
        };
        let partition = (topic, partition);
        if self.inbox.as_ref() == Some(&partition) {
            self.task.receive_messages(batch.values().iter().flatten())?;
        } else if !batch.is_empty() {
            self.task.receive(&partition.0, partition.1, batch);
        }
        self.positions.insert(partition, next_offset);
        Ok(())
    }

    /// Has the task do a bounded amount of work, and less once the spell is over.
    pub(super) fn work(
        &mut self,
        program: &Program,
        functions: &mut [Box<dyn Function>],
        Spell { now, is_over, observe }: &Spell<'_>,
        output: &mut Output,
    ) -> Outcome {
        let (failed, late) = (output.failed.len(), output.late.len());
        let mut resources =
            Resources { state: &mut *self.state, functions, now: *now, interrupted: is_over };
        self.task.work_observed(&mut resources, output, &mut |step, batch| observe(step, batch))?;
        let rejected = output.failed[failed..].iter_mut().chain(&mut output.late[late..]);
        rejected.for_each(|rejected| program.sign(rejected, self.id));
        Ok(())
    }

    pub(super) fn changed_bytes(&self) -> usize {
        self.state.changed_bytes()
    }

    /// Saves its committed state, so that a later restore here replays only what others add.
    pub(super) fn close(self) {
        self.state.close();
    }

    /// The lowest time among its source partitions that have more to read.
    pub(super) fn behind(&self) -> Option<Time> {
        let with_backlog = self.queues.iter().filter(|(partition, queue)| {
            queue.has_backlog() && self.inbox.as_ref() != Some(partition)
        });
        with_backlog.map(|((topic, number), _)| self.task.highest_time(topic, *number)).min()
    }

    pub(super) fn note(&self) -> Note {
        Note { activity: self.task.activity(), behind: self.behind(), loaded: self.loaded }
    }

    /// Writes its changed state and its checkpoint to the changelog. None if nothing changed.
    pub(super) fn prepare(
        &mut self,
        revision: u64,
        has_peers: bool,
        transaction: &mut Transaction,
    ) -> Outcome<Option<Prepared>> {
        let task = self.task.checkpoint(&mut *self.state, &mut transaction.buffer)?;
        // An aggregate may still owe updates that its table needs.
        self.loaded &= self.committed.loaded || !self.task.has_work();
        let (entries, released, loaded) = (self.state.entry_count(), self.released, self.loaded);
        let mut committed = Committed {
            format: CHANGELOG_FORMAT,
            revision,
            redriven: self.letters.positions.clone(),
            entries,
            released,
            loaded,
            task,
            ..Committed::default()
        };
        self.positions
            .iter()
            .for_each(|(partition, offset)| committed.set_position(partition, *offset));
        let note = self.note();
        if committed == self.committed
            && self.state.changed_bytes() == 0
            && (!has_peers || self.committed_note == Some(note))
        {
            return Ok(None);
        }
        let (mut records, mut key) = (1, Vec::new());
        self.state.for_each_change(&mut |state_key, value| {
            STATE_PREFIX.clone_into(&mut key);
            key.extend_from_slice(state_key);
            records += 1;
            transaction.write(&self.changelog, Some(&key), value)
        })?;
        transaction.write(&self.changelog, Some(CHECKPOINT_KEY), Some(&committed.encode()))?;
        Ok(Some(Prepared { committed, note, records }))
    }

    /// The transaction that held `prepared` has committed.
    pub(super) fn confirm(&mut self, prepared: Prepared) -> Outcome {
        self.changelog_end = prepared.changelog_end(self);
        (self.committed, self.committed_note) = (prepared.committed, Some(prepared.note));
        Ok(self.state.commit(self.changelog_end, &self.committed.encode())?)
    }
}

impl Prepared {
    /// The changelog's end once the transaction's marker is written, or less if others' aborted
    /// records lie between. Replaying from too early does no harm.
    pub(super) fn changelog_end(&self, slot: &Slot) -> i64 {
        slot.changelog_end + self.records + 1
    }
}
