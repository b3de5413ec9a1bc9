//! One Kafka transaction for a worker's output, its changed state and its tasks' checkpoints.
//!
//! ```text
//! produce     results, dead letters, repartition messages, changelog records
//! flush       all of that is in the log
//! offsets     the group checks the worker's generation: this fences a stale owner
//! commit
//! ```
//!
//! The order is what makes a takeover safe. Once the offsets are accepted, every write is in the log
//! already, where a later owner will wait for this transaction's end. If there is a later owner
//! already, the offsets are refused.

use std::collections::BTreeMap;

use brooklet_engine::Counters;
use brooklet_kafka::{GroupOffset, Partition};
use brooklet_record::batch::Row;
use brooklet_record::time::Time;

use super::error::Result;
use super::input::Input;
use super::protocol::{Offsets, Produce, Request};
use super::requests::Requests;
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;
use super::tasks::Tasks;
use crate::changelog::{CHANGELOG_FORMAT, CHECKPOINT_KEY, Committed, Note, STATE_PREFIX};

/// The checkpoints of the tasks that have changed.
pub(super) struct Commit(BTreeMap<TaskId, Prepared>);

struct Prepared {
    committed: Committed,
    note: Note,
    /// The changelog's end once the transaction's marker is written, or less if a stale owner's
    /// records come before that. Replaying from too early does no harm.
    changelog_end: i64,
}

impl Commit {
    pub(super) fn prepare(tasks: &mut Tasks) -> Result<Commit> {
        let mut changed = BTreeMap::new();
        for active in tasks.active.values_mut() {
            changed.extend(prepare(active, &tasks.revision)?.map(|it| (active.id, it)));
        }
        Ok(Commit(changed))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes each task's changed state, and then its checkpoint.
    pub(super) fn write_changelogs(
        &mut self,
        tasks: &Tasks,
        now: Time,
        produce: &mut Produce<'_>,
    ) -> Result {
        for (id, Prepared { committed, changelog_end, .. }) in &mut self.0 {
            let ActiveTask { store, changelog: (topic, number), .. } = &tasks.active[id];
            let mut write = |key: &[u8], value: Option<&[u8]>| {
                *changelog_end += 1;
                produce(topic, Some(*number), now, &Row { key: Some(key), value, ..Row::default() })
            };
            let mut key = Vec::new();
            store.for_each_change(&mut |state_key, value| {
                STATE_PREFIX.clone_into(&mut key);
                key.extend_from_slice(state_key);
                write(&key, value)
            })?;
            write(CHECKPOINT_KEY, Some(&committed.encode()))?;
        }
        Ok(())
    }

    /// Counting its own records falls short after any abort, and a later owner could then take a
    /// deposed leader's end for the true one.
    pub(super) fn note_written(&mut self, tasks: &Tasks, ends: &Offsets) {
        for (id, Prepared { changelog_end, .. }) in &mut self.0 {
            let with_marker = ends.get(&tasks.active[id].changelog).map_or(0, |end| end + 1);
            *changelog_end = with_marker.max(*changelog_end);
        }
    }

    /// Asks for the steps that follow the flush.
    pub(super) fn conclude(&self, tasks: &Tasks, requests: &mut Requests) {
        let offsets = self.group_offsets(tasks);
        assert!(!offsets.is_empty(), "without offsets nothing would fence a stale owner");
        requests.push(Request::SendOffsets(offsets));
        requests.push(Request::Commit);
    }

    /// Every owned changelog, which is what fences; and the inputs, for lag tools.
    fn group_offsets(&self, tasks: &Tasks) -> Vec<GroupOffset> {
        let of_task = |active: &ActiveTask| {
            let (offset, note) = match self.0.get(&active.id) {
                Some(prepared) => (prepared.changelog_end, prepared.note),
                None => (active.changelog_end, active.note()),
            };
            GroupOffset { partition: active.changelog.clone(), offset, note: Some(note.encode()) }
        };
        let mut inputs: BTreeMap<&Partition, i64> = BTreeMap::new();
        // The topic of one that has long not been fetched may be gone, and fail the commit.
        let will_fetch = tasks.orders.seal.is_none();
        let is_there = |it: &Input| {
            it.is_fetching || it.has_ended || (it.is_suspended && will_fetch && !it.has_vanished)
        };
        for (partition, input) in tasks.inputs().filter(|(_, input)| is_there(input)) {
            let lowest = inputs.entry(partition).or_insert(input.position.offset);
            *lowest = input.position.offset.min(*lowest);
        }
        let inputs = inputs.into_iter().map(|(partition, offset)| GroupOffset {
            partition: partition.clone(),
            offset,
            note: None,
        });
        tasks.active.values().map(of_task).chain(inputs).collect()
    }

    /// The transaction has committed. Returns what its tasks have counted in it, and whether they
    /// have handled any record.
    pub(super) fn confirm(mut self, tasks: &mut Tasks) -> Result<(Counters, bool)> {
        let (mut counted, has_changed_state) = (Counters::default(), tasks.changed_bytes() > 0);
        for active in tasks.active.values_mut() {
            let Some(Prepared { committed, note, changelog_end }) = self.0.remove(&active.id)
            else {
                continue;
            };
            counted += committed.task.counters.since(active.committed.task.counters);
            active.store.commit(changelog_end, &committed.encode())?;
            (active.committed, active.committed_note) = (committed, Some(note));
            active.changelog_end = changelog_end;
        }
        tasks.exchange.confirm();
        tasks.is_dirty = false;
        Ok((counted, has_changed_state || counted != Counters::default()))
    }
}

/// None if nothing has changed.
fn prepare(active: &mut ActiveTask, revision: &Revision) -> Result<Option<Prepared>> {
    if active.task.has_work() && !active.seal.is_open() && active.seal != active.committed.seal {
        active.set_seal(active.committed.seal);
    }
    let task = active.task.checkpoint(&mut *active.store)?;
    // An aggregate may still owe updates that its table needs.
    active.loaded &= active.committed.loaded || !active.task.has_work();
    active.finished &= active.committed.finished || !active.task.has_work();
    let mut committed = Committed {
        format: CHANGELOG_FORMAT,
        revision: revision.number,
        redriven: active.letters.positions.clone(),
        redriven_in: active.letters.topic_id,
        level_at: active.level_at,
        entries: active.store.entry_count(),
        released: active.released,
        loaded: active.loaded,
        finished: active.finished,
        seal: active.seal,
        task,
        ..Committed::default()
    };
    for (partition, input) in &active.inputs {
        committed.set_position(partition, input.position);
        input.end.into_iter().for_each(|end| committed.set_end(partition, end));
    }
    let (note, plan) = (active.note(), &revision.plan);
    let is_followed = !plan.stages[active.id.0].clock_peers.is_empty()
        || plan.is_awaited(active.id.0)
        || active.finished
        || !active.seal.is_open();
    let has_changed = committed != active.committed
        || active.store.changed_bytes() > 0
        || (is_followed && active.committed_note != Some(note));
    Ok(has_changed.then_some(Prepared { committed, note, changelog_end: active.changelog_end + 1 }))
}

/// What each task has committed of its repartition topic, and so never needs again.
pub(super) fn purgeable(tasks: &Tasks) -> Offsets {
    let of_task = |active: &ActiveTask| {
        let inbox = tasks.revision.inbox_of(active.id)?;
        let offset = *active.committed.offsets.get(&*inbox.0)?.get(&inbox.1)?;
        (offset > 0).then_some((inbox, offset))
    };
    tasks.active.values().filter_map(of_task).collect()
}
