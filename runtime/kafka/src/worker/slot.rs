//! A running task, with its place in its input and what it last committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use brooklet_engine::function::Function;
use brooklet_engine::task::{Means, Output, Setup, Task};
use brooklet_engine::time::Time;
use brooklet_store::TaskStore;

use super::Outcome;
use super::peers::Note;
use super::queue::Queue;
use super::restore::Restored;
use super::transaction::Transaction;
use crate::changelog::{CHECKPOINT_KEY, Committed, STATE_PREFIX};
use crate::{Fetched, Partition, now};

/// A stage's index and a task's number.
pub(super) type TaskId = (usize, u32);

pub(super) struct Slot {
    pub(super) id: TaskId,
    pub(super) task: Task,
    state: TaskStore,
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
    pub(super) loaded: bool,
    /// How far it must read before it is loaded.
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
        setup: &Arc<Setup>,
        changelog: Partition,
        inbox: Option<Partition>,
        restored: Restored,
    ) -> Outcome<Slot> {
        let Restored { mut state, committed, changelog_end } = restored;
        let task = Task::restore(setup.clone(), id, &committed.task, &mut state, now())?;
        let mut slot = Slot {
            id,
            task,
            state,
            changelog,
            inbox,
            changelog_end,
            loaded: committed.loaded,
            committed_note: None,
            positions: BTreeMap::new(),
            reading: BTreeSet::new(),
            vanished: BTreeSet::new(),
            queues: BTreeMap::new(),
            load_targets: None,
            committed,
        };
        slot.committed
            .positions()
            .into_iter()
            .for_each(|(partition, offset)| slot.add_input(partition, offset));
        Ok(slot)
    }

    /// Gives up all since the last commit.
    pub(super) fn roll_back(mut self, setup: &Arc<Setup>) -> Outcome<Slot> {
        self.state.roll_back();
        let restored = Restored {
            state: self.state,
            committed: self.committed,
            changelog_end: self.changelog_end,
        };
        Slot::new(self.id, setup, self.changelog, self.inbox, restored)
    }

    pub(super) fn add_input(&mut self, partition: Partition, offset: i64) {
        if self.inbox.as_ref() != Some(&partition) {
            self.task.add_partition(&partition.0, partition.1, now());
        }
        self.queues.entry(partition.clone()).or_default();
        self.positions.insert(partition, offset);
    }

    pub(super) fn enqueue(&mut self, partition: &Partition, run: Fetched) {
        if let Some(queue) = self.queues.get_mut(partition) {
            queue.push(run, self.positions[partition]);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.task.has_work() || self.queues.values().any(Queue::is_ready)
    }

    /// Hands the task its next input, unless it is busy with the last.
    pub(super) fn feed(&mut self) -> Outcome {
        if self.task.has_work() {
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

    /// Has the task do a bounded amount of work, and less once `deadline` has passed.
    pub(super) fn work(
        &mut self,
        functions: &mut [Box<dyn Function>],
        deadline: Instant,
        output: &mut Output,
    ) -> Outcome {
        let interrupted = || Instant::now() >= deadline;
        let mut means =
            Means { state: &mut self.state, functions, now: now(), interrupted: &interrupted };
        Ok(self.task.work(&mut means, output)?)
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
        transaction: &mut Transaction<'_>,
    ) -> Outcome<Option<Prepared>> {
        let task = self.task.checkpoint(&mut self.state, &mut transaction.buffer)?;
        let (entries, loaded) = (self.state.entry_count(), self.loaded);
        let mut committed = Committed {
            format: self.committed.format,
            revision,
            entries,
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
        self.state.for_each_change(|state_key, value| {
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
