//! A worker's loop: own, restore, read, work, commit.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_plan::Stage;
use brooklet_record::batch::Batch;

use super::broker::Kafka;
use super::cadence::{Cadence, Load};
use super::every::Every;
use super::inputs::{Inputs, check_partitioning};
use super::membership::Membership;
use super::peers::Peers;
use super::program::Program;
use super::queue::Queue;
use super::redrive::Redrive;
use super::status::Status;
use super::tasks::{Spell, Tasks};
use super::{Outcome, Setback};
use crate::link::{Directions, Link};
use crate::{Error, Job, Reader, lock, now};

const READ_RECORDS: usize = 8192;
/// How long tasks may work, or the reader wait, before the worker looks at anything else.
const TURN: Duration = Duration::from_millis(100);
/// The same just before a commit. An update that is left owing costs two more changelog records.
const UPDATES_TURN: Duration = Duration::from_millis(700);
/// The same while it has no task, and so is listening for the group.
const JOINING_TURN: Duration = Duration::from_millis(10);
const RESTING_TURN: Duration = Duration::from_millis(400);
/// With nothing to commit for this long, a worker rests.
const REST_AFTER: Duration = Duration::from_secs(3);
/// A commit comes early once this much state has changed, which bounds its size.
const CHANGED_BYTES: usize = 24 << 20;

pub(super) struct Session<'a> {
    pub(super) job: Arc<Job>,
    pub(super) link: &'a Link,
    pub(super) status: &'a mut Status,
    pub(super) tasks: Tasks,
    pub(super) reader: Reader,
    pub(super) redrive: Option<Redrive>,
    pub(super) inputs: Inputs,
    pub(super) peers: Peers,
    /// Dropped last: leaving the group hands the tasks over, and all else must be closed by then.
    pub(super) membership: Rc<Membership>,
    /// Of the directions that it has taken up.
    pub(super) serial: u64,
    /// Since when a new revision has been waiting for the tasks to finish what they have begun.
    pub(super) revision_waits_since: Option<Instant>,
    pub(super) cadence: Cadence,
    group_poll: Every,
    disk_check: Every,
}

/// A worker with state leaves its group while its disk is full, so that other nodes can take over.
fn require_room(job: &Job) -> Outcome {
    if job.plan.stages.iter().any(Stage::has_state) && !job.stores.has_room() {
        return Err(Setback::Restart(format!(
            "the disk of node {} is nearly full; make room in its data directory",
            job.node_id
        )));
    }
    Ok(())
}

fn in_spell(length: Duration, link: &Link, act: impl FnOnce(&Spell<'_>) -> Outcome) -> Outcome {
    let deadline = Instant::now() + length;
    let observe = |step: &str, batch: &Batch| link.common.taps.offer(step, batch);
    act(&Spell { now: now(), is_over: &|| Instant::now() >= deadline, observe: &observe })
}

impl<'a> Session<'a> {
    pub(super) fn open(
        Directions { job, orders, serial, .. }: Directions,
        index: usize,
        link: &'a Link,
        status: &'a mut Status,
    ) -> Outcome<Session<'a>> {
        let (plan, layout) = (&job.plan, &job.layout);
        require_room(&job)?;
        job.cluster.topics()?;
        let changelogs: Vec<String> =
            plan.stages.iter().map(|stage| layout.changelog(&stage.name)).collect();
        let membership = Rc::new(Membership::join(&job.cluster, &layout.group(), &changelogs)?);
        let functions = (job.functions)().map_err(Setback::Fail)?;
        let program = Program::of(&job)?;
        let kafka =
            Kafka::connect(&job, index, program.smallest_message_bytes(), membership.clone())?;
        Ok(Session {
            tasks: Tasks::new(program, functions, orders, Box::new(kafka)),
            reader: job.cluster.reader()?,
            job,
            link,
            status,
            redrive: None,
            inputs: Inputs::default(),
            peers: Peers::default(),
            membership,
            serial,
            revision_waits_since: None,
            cadence: Cadence::new(Instant::now()),
            group_poll: Every::millis(10),
            disk_check: Every::millis(1_000),
        })
    }

    pub(super) fn run(mut self) -> Outcome {
        let outcome = loop {
            if self.link.is_stopping() {
                break self.commit();
            }
            let mut outcome = self.turn();
            if let Err(Setback::Abort(cause)) = &outcome {
                tracing::info!("transaction aborted: {cause}");
                outcome = self.roll_back();
            }
            if outcome.is_err() {
                break outcome;
            }
        };
        self.publish_status();
        self.tasks.close();
        outcome
    }

    fn turn(&mut self) -> Outcome {
        if self.follow_directions()?.is_break() {
            return Ok(());
        }
        if !self.tasks.is_dirty {
            self.answer_questions();
            if self.group_poll.is_due() {
                self.follow_group()?;
            }
        }
        if !self.tasks.orders.paused {
            self.review_inputs()?;
            self.review_peers()?;
        }
        self.review_status();
        if self.disk_check.is_due() {
            require_room(&self.job)?;
        }
        self.read_letters()?;
        if !self.tasks.has_work() {
            self.read()?;
        }
        in_spell(TURN, self.link, |spell| self.tasks.work(spell))?;
        let is_due = || Instant::now() >= self.next_commit();
        if self.tasks.is_dirty && (is_due() || self.tasks.changed_bytes() >= CHANGED_BYTES) {
            self.commit()?;
            self.follow_group()?;
        }
        Ok(())
    }

    fn read(&mut self) -> Outcome {
        self.fetch_where_there_is_room();
        let awake = self.tasks.slots.values().filter(|_| !self.tasks.orders.paused);
        let next_timer = awake.filter_map(|slot| slot.task.deadline()).min();
        let until_timer = next_timer.map(|due| (due - now()).to_duration());
        let next_commit = self.tasks.is_dirty.then(|| self.next_commit());
        let until_commit = next_commit.map(|due| due.saturating_duration_since(Instant::now()));
        let turn = match (self.is_resting(), self.tasks.slots.is_empty()) {
            (true, _) => RESTING_TURN,
            (false, true) => JOINING_TURN,
            (false, false) => TURN,
        };
        let wait = until_timer.into_iter().chain(until_commit).fold(turn, Duration::min);
        let began = Instant::now();
        let fetched = match self.reader.read(wait, READ_RECORDS) {
            Err(Error::OutOfRange { topic, partition }) => {
                return Err(self.explain_gap((topic, partition)));
            }
            fetched => fetched?,
        };
        let waited = began.elapsed();
        let queues = self.tasks.slots.values_mut().flat_map(|slot| slot.queues.values_mut());
        queues.for_each(|queue| queue.note_wait(waited));
        for run in fetched {
            self.cadence.note_fetch(&run, |partition| self.reader.known_end(partition));
            self.tasks.deliver(run)?;
        }
        self.finish_restores()
    }

    /// It then looks up less often, for every request and wake-up costs CPU. Input wakes it at once.
    pub(super) fn is_resting(&self) -> bool {
        !self.tasks.is_dirty
            && self.tasks.restores.is_empty()
            && self.redrive.is_none()
            && self.cadence.last_ended.elapsed() > REST_AFTER
    }

    fn next_commit(&self) -> Instant {
        let queues = self.tasks.slots.values().flat_map(|slot| slot.queues.values());
        let queued_bytes = queues.map(Queue::bytes).sum();
        self.cadence.next_commit(if self.cadence.is_behind(&self.inputs.fetching, queued_bytes) {
            Load::Behind
        } else if self.tasks.transaction.is_empty() {
            Load::Quiet
        } else {
            Load::HasOutput
        })
    }

    pub(super) fn commit(&mut self) -> Outcome {
        // Committing gives updates and fires timers.
        if self.tasks.orders.paused {
            return Ok(());
        }
        let began = Instant::now();
        let check = || check_partitioning(&self.job);
        in_spell(UPDATES_TURN, self.link, |spell| self.tasks.commit(spell, check))?;
        let committed = std::mem::take(&mut self.tasks.tally);
        let mut tally = lock(&self.link.common.tally);
        tally.counters += committed.counters;
        tally.dead_letters += committed.dead_letters;
        drop(tally);
        self.cadence.note_commit(began, Instant::now());
        Ok(())
    }

    /// Aborts, and takes every task and the reader back to the last commit.
    fn roll_back(&mut self) -> Outcome {
        self.tasks.roll_back(now())?;
        self.stop_unread_inputs();
        self.follow_group()?;
        self.inputs.hasten();
        Ok(())
    }
}
