//! A worker's loop: own, restore, read, work, commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_engine::function::Function;
use brooklet_engine::task::Setup;
use rdkafka::{Offset, TopicPartitionList};

use super::inputs::Inputs;
use super::membership::{Change, Membership};
use super::peers::Peers;
use super::restore::Restore;
use super::slot::{Slot, TaskId};
use super::status::Status;
use super::transaction::Transaction;
use super::{Outcome, Setback};
use crate::cluster::Mark;
use crate::runner::Link;
use crate::{Error, Fetched, Job, Partition, Reader, now};

const READ_RECORDS: usize = 4096;
/// How long tasks may work, or the reader wait, before the worker looks at anything else.
const TURN: Duration = Duration::from_millis(100);
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// A commit comes early once this many entries have changed, which bounds its size.
const CHANGED_ENTRIES: usize = 200_000;

/// Something to do now and then.
pub(super) struct Every {
    period: Duration,
    due: Instant,
}

impl Every {
    pub(super) fn millis(period: u64) -> Every {
        Every { period: Duration::from_millis(period), due: Instant::now() }
    }

    pub(super) fn is_due(&mut self) -> bool {
        let now = Instant::now();
        let is_due = now >= self.due;
        if is_due {
            self.due = now + self.period;
        }
        is_due
    }

    pub(super) fn hasten(&mut self) {
        self.due = Instant::now();
    }
}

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
}

impl<'a> Session<'a> {
    pub(super) fn open(job: &'a Job, index: usize, link: &'a Link) -> Outcome<Session<'a>> {
        let (plan, layout) = (&job.plan, &job.layout);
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
        outcome
    }

    fn turn(&mut self) -> Outcome {
        if !self.is_dirty && self.group_poll.is_due() {
            self.follow_group()?;
        }
        self.review_inputs()?;
        self.review_peers()?;
        self.review_status();
        if !self.slots.values().any(Slot::has_work) {
            self.read()?;
        }
        self.work()?;
        let is_large =
            || self.slots.values().map(Slot::changed_entries).sum::<usize>() >= CHANGED_ENTRIES;
        if self.is_dirty && (Instant::now() >= self.commit_at || is_large()) {
            self.commit()?;
            self.follow_group()?;
        }
        Ok(())
    }

    pub(super) fn changelog_of(&self, (stage, number): TaskId) -> Partition {
        (self.job.layout.changelog(&self.job.plan.stages[stage].name).into(), number)
    }

    fn task_of(&self, (topic, number): &Partition) -> Option<TaskId> {
        let stage = self
            .job
            .plan
            .stages
            .iter()
            .position(|stage| *self.job.layout.changelog(&stage.name) == **topic)?;
        (*number < self.setup.task_counts[stage]).then_some((stage, *number))
    }

    fn follow_group(&mut self) -> Outcome {
        for change in self.membership.poll()? {
            match change {
                Change::Gained(changelogs) => self.gain(changelogs)?,
                Change::Lost(changelogs) => {
                    changelogs.iter().try_for_each(|changelog| self.lose(changelog))?
                }
            }
            self.status.hasten();
        }
        Ok(())
    }

    fn gain(&mut self, changelogs: Vec<Partition>) -> Outcome {
        let cluster = &self.job.cluster;
        let (ends, beginnings) = (
            cluster.offsets(&changelogs, Mark::End)?,
            cluster.offsets(&changelogs, Mark::Beginning)?,
        );
        let mut starts = BTreeMap::new();
        for changelog in changelogs {
            let Some(id) = self.task_of(&changelog) else { continue };
            let restore =
                Restore::begin(changelog.clone(), beginnings[&changelog], ends[&changelog]);
            tracing::info!(
                stage = self.job.plan.stages[id.0].name,
                task = id.1,
                offsets = restore.remaining(),
                "restoring a task"
            );
            starts.insert(changelog, restore.position);
            self.restores.insert(id, restore);
        }
        self.reader.start(&starts)?;
        self.finish_restores()
    }

    fn lose(&mut self, changelog: &Partition) -> Outcome {
        let Some(id) = self.task_of(changelog) else { return Ok(()) };
        tracing::info!(stage = self.job.plan.stages[id.0].name, task = id.1, "giving up a task");
        if self.restores.remove(&id).is_some() {
            self.reader.stop([changelog])?;
        }
        self.slots.remove(&id);
        self.stop_unread_inputs()
    }

    fn finish_restores(&mut self) -> Outcome {
        let finished: Vec<_> =
            self.restores.extract_if(.., |_, restore| restore.remaining() == 0).collect();
        for (id, restore) in finished {
            let (stage, changelog) = (&self.job.plan.stages[id.0], restore.changelog.clone());
            self.reader.stop([&changelog])?;
            let restored = restore.finish()?;
            if restored.committed.revision > self.job.revision {
                let newer = restored.committed.revision;
                return Err(Setback::Restart(format!(
                    "revision {newer} has run already, and this node has not loaded it yet"
                )));
            }
            let inbox =
                stage.has_inbox().then(|| (self.job.layout.inbox(&stage.name).into(), id.1));
            self.slots.insert(id, Slot::new(id, &self.setup, changelog, inbox, restored)?);
            tracing::info!(stage = stage.name, task = id.1, "running a task");
            self.inputs.hasten();
            self.status.hasten();
        }
        Ok(())
    }

    fn read(&mut self) -> Outcome {
        let until_timer = self
            .slots
            .values()
            .filter_map(|slot| slot.task.deadline())
            .min()
            .map(|due| (due - now()).to_duration());
        let until_commit =
            self.is_dirty.then(|| self.commit_at.saturating_duration_since(Instant::now()));
        let wait = until_timer.into_iter().chain(until_commit).fold(TURN, Duration::min);
        let fetched = match self.reader.read(wait, READ_RECORDS) {
            Err(Error::OutOfRange { topic, partition }) => {
                return Err(self.explain_gap((topic, partition)));
            }
            fetched => fetched?,
        };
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
                slot.enqueue(run);
                break;
            }
            slot.enqueue(run.clone());
        }
        Ok(())
    }

    fn work(&mut self) -> Outcome {
        let (deadline, now) = (Instant::now() + TURN, now());
        for slot in self.slots.values_mut() {
            if slot.task.deadline().is_some_and(|due| due <= now) {
                slot.task.wake();
            }
            while slot.has_work() {
                self.is_dirty = true;
                slot.feed()?;
                if slot.task.has_work() {
                    slot.work(&mut self.functions, deadline, &mut self.transaction.buffer)?;
                    self.transaction.write_if_full()?;
                }
                if Instant::now() >= deadline {
                    break;
                }
            }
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
