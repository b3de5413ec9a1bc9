//! A worker's loop: own, restore, read, work, commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_engine::function::Function;
use brooklet_engine::task::Setup;
use rdkafka::{Offset, TopicPartitionList};

use super::every::Every;
use super::inputs::Inputs;
use super::membership::Membership;
use super::peers::Peers;
use super::restore::Restore;
use super::slot::{Slot, TaskId};
use super::status::Status;
use super::transaction::Transaction;
use super::{Outcome, Setback};
use crate::runner::Link;
use crate::{Error, Fetched, Job, Partition, Reader, now};

const READ_RECORDS: usize = 4096;
/// How long tasks may work, or the reader wait, before the worker looks at anything else.
const TURN: Duration = Duration::from_millis(100);
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// A commit comes early once this much state has changed, which bounds its size.
const CHANGED_BYTES: usize = 24 << 20;

pub(super) struct Session<'a> {
    pub(super) job: &'a Job,
    pub(super) link: &'a Link,
    pub(super) setup: Arc<Setup>,
    functions: Vec<Box<dyn Function>>,
    pub(super) slots: BTreeMap<TaskId, Slot>,
    pub(super) restores: BTreeMap<TaskId, Restore>,
    pub(super) transaction: Transaction<'a>,
    pub(super) reader: Reader,
    pub(super) inputs: Inputs,
    pub(super) peers: Peers,
    pub(super) status: Status,
    /// Dropped last: leaving the group hands the tasks over, and all else must be closed by then.
    pub(super) membership: Membership,
    /// Something may have changed since the last commit.
    pub(super) is_dirty: bool,
    commit_at: Instant,
    /// The last read came back full, so more input is waiting.
    has_backlog: bool,
    group_poll: Every,
    disk_check: Every,
}

/// A worker with state leaves its group while its disk is full, so that other nodes can take over.
fn require_room(job: &Job) -> Outcome {
    let has_state = job.plan.stages.iter().any(|stage| stage.keyed_in_place || stage.has_inbox());
    if has_state && !job.stores.has_room() {
        return Err(Setback::Restart(format!(
            "the disk of node {} is nearly full; make room in its data directory",
            job.node_id
        )));
    }
    Ok(())
}

impl<'a> Session<'a> {
    pub(super) fn open(job: &'a Job, index: usize, link: &'a Link) -> Outcome<Session<'a>> {
        let (plan, layout) = (&job.plan, &job.layout);
        require_room(job)?;
        job.cluster.topics()?;
        let changelogs: Vec<String> =
            plan.stages.iter().map(|stage| layout.changelog(&stage.name)).collect();
        let membership = Membership::join(&job.cluster, &layout.group(), &changelogs)?;
        let functions = (job.functions)().map_err(Setback::Fail)?;
        let transaction = Transaction::new(job, index)?;
        let task_counts = plan.stages.iter().map(|stage| layout.tasks_of(&stage.name)).collect();
        Ok(Session {
            job,
            link,
            setup: Arc::new(Setup {
                plan: plan.clone(),
                task_counts,
                sink_bytes: transaction.sink_bytes(),
                traced: Vec::new(),
            }),
            functions,
            slots: BTreeMap::new(),
            restores: BTreeMap::new(),
            transaction,
            reader: job.cluster.reader_in_group(&layout.group())?,
            inputs: Inputs::default(),
            peers: Peers::default(),
            status: Status::default(),
            membership,
            is_dirty: false,
            commit_at: Instant::now(),
            has_backlog: false,
            group_poll: Every::millis(25),
            disk_check: Every::millis(1_000),
        })
    }

    pub(super) fn run(mut self) -> Outcome {
        let outcome = loop {
            let is_last = self.link.is_stopping();
            match if is_last { self.commit() } else { self.turn() } {
                Ok(()) if is_last => break Ok(()),
                Ok(()) => {}
                Err(Setback::Abort(cause)) if !is_last => {
                    tracing::info!("transaction aborted: {cause}");
                    self.roll_back()?;
                }
                Err(setback) => break Err(setback),
            }
        };
        if outcome.is_err() {
            // Otherwise it stays open, and holds up readers, until it times out.
            drop(self.transaction.abort());
        }
        self.publish_status();
        self.slots.into_values().for_each(Slot::close);
        outcome
    }

    fn turn(&mut self) -> Outcome {
        if !self.is_dirty && self.group_poll.is_due() {
            self.follow_group()?;
        }
        self.review_inputs()?;
        self.review_peers()?;
        self.review_status();
        if self.disk_check.is_due() {
            require_room(self.job)?;
        }
        if !self.slots.values().any(Slot::has_work) {
            self.read()?;
        }
        self.work()?;
        let is_large =
            || self.slots.values().map(Slot::changed_bytes).sum::<usize>() >= CHANGED_BYTES;
        if self.is_dirty && (Instant::now() >= self.commit_at || is_large()) {
            self.commit()?;
            self.follow_group()?;
        }
        Ok(())
    }

    fn read(&mut self) -> Outcome {
        self.fetch_where_there_is_room()?;
        let until_timer = self
            .slots
            .values()
            .filter_map(|slot| slot.task.deadline())
            .min()
            .map(|due| (due - now()).to_duration());
        let until_commit =
            self.is_dirty.then(|| self.commit_at.saturating_duration_since(Instant::now()));
        let wait = until_timer.into_iter().chain(until_commit).fold(TURN, Duration::min);
        let began = Instant::now();
        let fetched = match self.reader.read(wait, READ_RECORDS) {
            Err(Error::OutOfRange { topic, partition }) => {
                return Err(self.explain_gap((topic, partition)));
            }
            fetched => fetched?,
        };
        let waited = began.elapsed();
        self.slots
            .values_mut()
            .flat_map(|slot| slot.queues.values_mut())
            .for_each(|queue| queue.note_wait(waited));
        self.has_backlog =
            fetched.iter().map(|run| run.batch.len()).sum::<usize>() >= READ_RECORDS / 2;
        fetched.into_iter().try_for_each(|run| self.deliver(run))?;
        self.finish_restores()
    }

    fn deliver(&mut self, run: Fetched) -> Outcome {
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

    fn work(&mut self) -> Outcome {
        let (deadline, now) = (Instant::now() + TURN, now());
        for slot in self.slots.values_mut() {
            if slot.task.deadline().is_some_and(|due| due <= now) {
                slot.task.wake();
            }
        }
        self.hold_those_ahead();
        while self.slots.values().any(Slot::has_work) && Instant::now() < deadline {
            self.is_dirty = true;
            for slot in self.slots.values_mut() {
                slot.feed()?;
                if slot.task.has_work() {
                    slot.work(&mut self.functions, deadline, &mut self.transaction.buffer)?;
                    self.transaction.write_if_full()?;
                }
            }
            self.hold_those_ahead();
        }
        Ok(())
    }

    fn commit(&mut self) -> Outcome {
        let began = Instant::now();
        let mut prepared = Vec::new();
        for slot in self.slots.values_mut() {
            slot.task.request_updates();
            while slot.task.has_work() {
                slot.work(&mut self.functions, began + TURN, &mut self.transaction.buffer)?;
                self.transaction.write_if_full()?;
                if began.elapsed() >= TURN {
                    break;
                }
            }
            let has_peers = Peers::follow_stage(&self.job.plan, slot.id.0);
            prepared.push(slot.prepare(self.job.revision, has_peers, &mut self.transaction)?);
        }
        if !self.transaction.is_empty() {
            self.check_partitioning()?;
            let mut offsets = TopicPartitionList::new();
            let mut inputs: BTreeMap<&Partition, i64> = BTreeMap::new();
            for (slot, prepared) in self.slots.values().zip(&prepared) {
                let (end, note) =
                    prepared.as_ref().map_or((slot.changelog_end, slot.note()), |new| {
                        (new.changelog_end(slot), new.note)
                    });
                let mut entry = offsets.add_partition(&slot.changelog.0, slot.changelog.1 as i32);
                entry.set_offset(Offset::Offset(end)).expect("offsets are never negative");
                entry.set_metadata(note.encode());
                for (partition, position) in
                    slot.positions.iter().filter(|(partition, _)| slot.reading.contains(partition))
                {
                    inputs
                        .entry(partition)
                        .and_modify(|lowest| *lowest = *position.min(lowest))
                        .or_insert(*position);
                }
            }
            for ((topic, number), position) in inputs {
                offsets
                    .add_partition(topic, *number as i32)
                    .set_offset(Offset::Offset(position))
                    .expect("offsets are never negative");
            }
            self.transaction.commit(&offsets, &self.membership)?;
        }
        for (slot, prepared) in self.slots.values_mut().zip(prepared) {
            prepared.map(|prepared| slot.confirm(prepared)).transpose()?;
        }
        // Committing should take a tenth of the time at most; and with a backlog nobody is waiting
        // for any one result, while each commit writes every key that changed once more.
        let shortest = if self.has_backlog { LONGEST_COMMIT_INTERVAL / 2 } else { Duration::ZERO };
        self.commit_at =
            Instant::now() + (9 * began.elapsed()).clamp(shortest, LONGEST_COMMIT_INTERVAL);
        self.is_dirty = false;
        Ok(())
    }

    /// Aborts, and takes every task and the reader back to the last commit.
    fn roll_back(&mut self) -> Outcome {
        self.transaction.abort()?;
        for (id, slot) in std::mem::take(&mut self.slots) {
            self.slots.insert(id, slot.roll_back(&self.setup)?);
        }
        self.stop_unread_inputs()?;
        self.is_dirty = false;
        self.follow_group()?;
        self.inputs.hasten();
        Ok(())
    }
}
