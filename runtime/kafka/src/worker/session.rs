//! A worker's loop: own, restore, read, work, commit.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_engine::batch::Batch;
use brooklet_engine::plan::Stage;

use super::broker::Kafka;
use super::every::Every;
use super::inputs::{Inputs, check_partitioning};
use super::membership::Membership;
use super::peers::Peers;
use super::program::Program;
use super::redrive::Redrive;
use super::rest::Rest;
use super::status::Status;
use super::tasks::{Spell, Tasks};
use super::{Outcome, Setback};
use crate::link::{Directions, Link};
use crate::native::Wait;
use crate::{Error, Job, Reader, lock, now};

const READ_RECORDS: usize = 4096;
/// How long tasks may work, or the reader wait, before the worker looks at anything else.
const TURN: Duration = Duration::from_millis(100);
/// The same just before a commit. An update that is left owing costs two more changelog records.
const UPDATES_TURN: Duration = Duration::from_millis(700);
const RESTING_TURN: Duration = Duration::from_millis(400);
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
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
    pub(super) rest: Rest,
    /// Dropped last: leaving the group hands the tasks over, and all else must be closed by then.
    pub(super) membership: Rc<Membership>,
    /// Of the directions that it has taken up.
    pub(super) serial: u64,
    /// Since when a new revision has been waiting for the tasks to finish what they have begun.
    pub(super) revision_waits_since: Option<Instant>,
    commit_at: Instant,
    /// The last read came back full, so more input is waiting.
    has_backlog: bool,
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
            reader: job.cluster.reader_in_group(&layout.group(), Wait::Short)?,
            job,
            link,
            status,
            redrive: None,
            inputs: Inputs::default(),
            peers: Peers::default(),
            rest: Rest::default(),
            membership,
            serial,
            revision_waits_since: None,
            commit_at: Instant::now(),
            has_backlog: false,
            group_poll: Every::millis(25),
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
        let is_due = || Instant::now() >= self.commit_at;
        if self.tasks.is_dirty && (is_due() || self.tasks.changed_bytes() >= CHANGED_BYTES) {
            self.commit()?;
            self.follow_group()?;
        }
        Ok(())
    }

    fn read(&mut self) -> Outcome {
        self.fit_reader()?;
        self.fetch_where_there_is_room()?;
        let awake = self.tasks.slots.values().filter(|_| !self.tasks.orders.paused);
        let next_timer = awake.filter_map(|slot| slot.task.deadline()).min();
        let until_timer = next_timer.map(|due| (due - now()).to_duration());
        let until_commit =
            self.tasks.is_dirty.then(|| self.commit_at.saturating_duration_since(Instant::now()));
        let turn = if self.is_resting() { RESTING_TURN } else { TURN };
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
        let records: usize = fetched.iter().map(|run| run.batch.len()).sum();
        self.has_backlog = records >= READ_RECORDS / 2;
        if records > 0 {
            self.rest.stirred_at = began + waited;
        }
        fetched.into_iter().try_for_each(|run| self.tasks.deliver(run))?;
        self.finish_restores()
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
        self.rest.committed_at = Instant::now();
        // Committing should take a tenth of the time at most; and with a backlog nobody is waiting
        // for any one result, while each commit writes every key that changed once more.
        let shortest = if self.has_backlog { LONGEST_COMMIT_INTERVAL / 2 } else { Duration::ZERO };
        self.commit_at =
            Instant::now() + (9 * began.elapsed()).clamp(shortest, LONGEST_COMMIT_INTERVAL);
        Ok(())
    }

    /// Aborts, and takes every task and the reader back to the last commit.
    fn roll_back(&mut self) -> Outcome {
        self.tasks.roll_back(now())?;
        self.stop_unread_inputs()?;
        self.follow_group()?;
        self.inputs.hasten();
        Ok(())
    }
}
