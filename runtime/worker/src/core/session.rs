//! One life of a worker's clients, and the order in which its rules take their turns.
//!
//! ```text
//! ┌→ follow directions → poll the group → review → read → work ─┬→ give updates → write → commit ─┐
//! └─────────────────────────────────────────────────────────────┴─────────────────────────────────┘
//! ```
//!
//! The group is polled only when all is committed, since another member may start on a revoked task
//! at once. A new revision, a pause and a stop take effect there too.

use std::time::Duration;

use brooklet_engine::Counters;
use brooklet_kafka::Partition;
use brooklet_plan::Stage;

use super::backpressure::Fetching;
use super::cadence::{Cadence, Load};
use super::commit::{self, Commit};
use super::discovery::{self, Absences, Discovery};
use super::ending::Ending;
use super::error::{Result, WorkerError};
use super::exchange::Occasion;
use super::finishing::Finishing;
use super::gaps::Gap;
use super::idleness::Idleness;
use super::interval::Interval;
use super::loading::Loading;
use super::outbox::Outbox;
use super::ownership::{Ownership, take_restored};
use super::pacing::{Pacing, hold_those_ahead};
use super::protocol::{
    Channel, Directions, Event, Now, Offsets, Produce, Purpose, Request, TimeSlice,
};
use super::redrive::Redrive;
use super::requests::Requests;
use super::sealing::Sealing;
use super::sizing::Sizing;
use super::status::{self, Status};
use super::tasks::Tasks;
use super::tombstones::{self, Tombstones};

/// How long tasks may work, or the reader wait, before the worker looks at anything else.
const TURN: Duration = Duration::from_millis(100);
/// The same just before a commit. An update that is left owing costs two more changelog records.
const UPDATES_TURN: Duration = Duration::from_millis(700);
/// The same while it has no task, and so is listening for the group.
const JOINING_TURN: Duration = Duration::from_millis(10);
const RESTING_TURN: Duration = Duration::from_millis(400);
/// With nothing to commit for this long, a worker rests.
const REST_AFTER: Duration = Duration::from_secs(3);
/// How long tasks may take to pass on the records inside them, which the next revision might have
/// no step for.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);
/// A restore that has not moved for this long is waiting for something.
const RESTORE_PATIENCE: Duration = Duration::from_secs(5);
/// A worker's first tasks wait this long for its others, to whom they could then hand records.
const START_PATIENCE: Duration = Duration::from_secs(1);

/// What the session does next. The times are uptimes.
#[derive(Default)]
enum Phase {
    #[default]
    Direct,
    Review,
    Read,
    Reading {
        since: Duration,
    },
    Work {
        until: Duration,
    },
    Update {
        until: Duration,
    },
    Write(Commit),
    Fence(Commit),
    Confirm(Commit),
    Explain(Gap),
}

/// What a session has of its worker.
pub(super) struct Context<'a> {
    pub(super) directions: &'a Directions,
    pub(super) requests: &'a mut Requests,
    pub(super) status: &'a mut Status,
    pub(super) sizing: &'a mut Sizing,
    pub(super) absences: &'a mut Absences,
    pub(super) is_stopping: bool,
    pub(super) is_embedded: bool,
    pub(super) now: Now,
}

/// What a step means for the worker.
pub(super) enum Progress {
    /// It has taken up the directions.
    Directed,
    Committed {
        counters: Counters,
        dead_letters: u64,
        has_records: bool,
    },
    Stopped,
}

pub(super) struct Session {
    pub(super) tasks: Tasks,
    pub(super) outbox: Outbox,
    phase: Phase,
    ownership: Ownership,
    discovery: Discovery,
    fetching: Fetching,
    idleness: Idleness,
    loading: Loading,
    ending: Ending,
    finishing: Finishing,
    sealing: Sealing,
    pacing: Pacing,
    redrive: Redrive,
    tombstones: Tombstones,
    cadence: Cadence,
    commit_began: Duration,
    /// Since when a new revision has been waiting for the tasks to finish what they have begun.
    revision_waits_since: Option<Duration>,
    restore_moved_at: Option<Duration>,
    first_task_at: Option<Duration>,
    /// The producer's batch size and time-out.
    producer_limits: (usize, Duration),
    purged: Offsets,
    group_poll: Interval<10>,
    health_check: Interval<1_000>,
    purge: Interval<10_000>,
    /// Kafka forgets the notes that go with a topic which the group does not subscribe to.
    renewal: Interval<3_600_000>,
}

impl Session {
    pub(super) fn new(tasks: Tasks, now: Now) -> Session {
        Session {
            tasks,
            outbox: Outbox::default(),
            phase: Phase::Direct,
            ownership: Ownership::default(),
            discovery: Discovery::default(),
            fetching: Fetching::default(),
            idleness: Idleness::default(),
            loading: Loading::default(),
            ending: Ending::default(),
            finishing: Finishing::default(),
            sealing: Sealing::default(),
            pacing: Pacing::default(),
            redrive: Redrive::default(),
            tombstones: Tombstones::default(),
            cadence: Cadence::new(now.uptime),
            commit_began: now.uptime,
            revision_waits_since: None,
            restore_moved_at: None,
            first_task_at: None,
            producer_limits: Default::default(),
            purged: Offsets::new(),
            group_poll: Interval::default(),
            health_check: Interval::default(),
            purge: Interval::default(),
            renewal: Interval::default(),
        }
    }

    /// Whether it has something to commit, or cannot get at its tasks.
    pub(super) fn has_work(&self, now: Now) -> bool {
        let is_restoring_well =
            self.restore_moved_at.is_some_and(|at| now.uptime < at + RESTORE_PATIENCE);
        self.tasks.is_dirty
            || self.ownership.is_waiting()
            || (!self.tasks.restoring.is_empty() && !is_restoring_well)
            || self.tasks.awaited_revision().is_some()
    }

    pub(super) fn notices(&self, node: &str) -> impl Iterator<Item = String> + use<> {
        status::notices(&self.tasks, &self.outbox, node)
            .into_iter()
            .chain(self.discovery.notices.clone())
    }

    /// Takes the next step, now that the driver has carried out all requests of the last.
    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Result<Option<Progress>> {
        let (now, mut progress) = (cx.now, None);
        self.phase = match std::mem::take(&mut self.phase) {
            Phase::Direct => return Ok(self.follow_directions(cx)),
            Phase::Review => self.review(cx)?,
            Phase::Read => self.read(cx),
            Phase::Reading { since } => self.begin_work(now.uptime - since, now),
            Phase::Work { until } if self.keeps_working(true, until, cx) => Phase::Work { until },
            Phase::Work { .. }
                if self.next_commit(cx.sizing).is_some_and(|due| due <= now.uptime) =>
            {
                self.begin_commit(now)
            }
            Phase::Work { .. } => Phase::Direct,
            Phase::Update { until } if self.keeps_working(false, until, cx) => {
                Phase::Update { until }
            }
            Phase::Update { .. } => self.prepare(cx.requests)?,
            Phase::Write(commit) => self.write(commit, cx)?,
            Phase::Fence(commit) => {
                commit.conclude(&self.tasks, cx.requests);
                Phase::Confirm(commit)
            }
            Phase::Confirm(commit) => {
                self.outbox.written_bytes = 0;
                let (counters, has_records) = commit.confirm(&mut self.tasks)?;
                let dead_letters = std::mem::take(&mut self.outbox.dead_letters);
                // After an abort there is at first nothing to commit, which proves no recovery.
                if let Some(opened_at) = self.outbox.opened_at.take() {
                    if has_records {
                        cx.sizing.note_commit(now.uptime - opened_at, now);
                    }
                    progress = Some(Progress::Committed { counters, dead_letters, has_records });
                }
                self.cadence.note_commit(self.commit_began, now.uptime);
                self.group_poll.hasten();
                Phase::Direct
            }
            Phase::Explain(gap) => {
                let answer = cx.requests.require_answer(Purpose::Gap)?;
                gap.resolve(&answer, &mut self.tasks, &self.ownership, now)?;
                self.note_other_tasks(cx);
                Phase::Direct
            }
        };
        Ok(progress)
    }

    pub(super) fn handle(&mut self, event: Event, cx: &mut Context<'_>) -> Result {
        match event {
            Event::Loaded(loaded) => {
                self.tasks.revise(loaded, cx.now.wall)?;
                tracing::info!(revision = self.tasks.revision.number, "running a new revision");
                (self.outbox, self.idleness, self.discovery, self.revision_waits_since) =
                    Default::default();
                self.note_other_tasks(cx);
            }
            Event::Flushed(ends) => {
                if let Phase::Fence(commit) = &mut self.phase {
                    commit.note_written(&self.tasks, &ends);
                    self.tasks.exchange.note_flushed(&self.tasks.revision, &ends);
                }
            }
            Event::Assigned(slots) => {
                self.ownership.assign(self.changelogs_of(slots), cx.requests, cx.now);
            }
            Event::Revoked(slots) => {
                for changelog in self.changelogs_of(slots) {
                    self.ownership.revoke(&changelog, &mut self.tasks);
                }
                self.note_other_tasks(cx);
            }
            Event::StoreOpened(changelog, store) => {
                self.ownership.begin_restore(changelog, store, &mut self.tasks)?;
                cx.status.interval.hasten();
            }
            Event::Fetched(Channel::Inputs, runs) => {
                for run in runs {
                    tombstones::check(&run, &self.tasks, cx.now.wall)?;
                    if self.tasks.deliver(run)? {
                        self.restore_moved_at = Some(cx.now.uptime);
                    }
                }
            }
            Event::Fetched(Channel::DeadLetters, runs) => self.redrive.fetched.extend(runs),
            Event::OutOfRange(Channel::Inputs, it) => {
                self.phase = self.investigate(Gap::Input(it), cx)
            }
            Event::OutOfRange(Channel::DeadLetters, it) => {
                Redrive::note_out_of_range(it, cx.requests)
            }
            _ => {}
        }
        Ok(())
    }

    fn changelogs_of(&self, slots: Vec<Partition>) -> Vec<Partition> {
        slots.into_iter().flat_map(|slot| self.tasks.revision.layout.slot_of(slot)).collect()
    }

    /// Tasks have come, gone or gone back, so what was asked about them no longer holds.
    fn note_other_tasks(&mut self, cx: &mut Context<'_>) {
        use Purpose::{Ending, Finishing, Loading, Sealing, Tombstones};
        (self.loading, self.ending, self.finishing, self.sealing, self.tombstones) =
            Default::default();
        [Loading, Ending, Finishing, Sealing, Tombstones]
            .into_iter()
            .for_each(|it| cx.requests.forget(it));
        self.tasks.configs.interval.hasten();
        self.discovery.interval.hasten();
        cx.status.interval.hasten();
    }

    fn follow_directions(&mut self, cx: &mut Context<'_>) -> Option<Progress> {
        let Directions { revision, orders, .. } = cx.directions;
        let is_revised = revision.number != self.tasks.revision.number && !cx.is_stopping;
        let must_drain = is_revised && self.tasks.has_work(false) && {
            let since = *self.revision_waits_since.get_or_insert(cx.now.uptime);
            cx.now.uptime < since + DRAIN_PATIENCE
        };
        let must_commit =
            self.tasks.is_dirty && (is_revised || orders.stops_work() || cx.is_stopping);
        if !self.tasks.is_dirty && !cx.is_stopping {
            cx.requests.push(Request::ServeProbes);
            if self.group_poll.is_due(cx.now) {
                cx.requests.push(Request::PollGroup);
            }
        }
        if must_commit || must_drain {
            self.phase = self.begin_commit(cx.now);
        } else if cx.is_stopping {
            return Some(Progress::Stopped);
        } else if is_revised {
            cx.requests.push(Request::Load);
        } else {
            // Whoever orders a redrive may just have mended a topic.
            if self.tasks.orders.redrive_to != orders.redrive_to {
                self.tasks.configs.interval.hasten();
            }
            (self.tasks.orders, self.phase) = (orders.clone(), Phase::Review);
            return Some(Progress::Directed);
        }
        None
    }

    fn review(&mut self, cx: &mut Context<'_>) -> Result<Phase> {
        let restored = take_restored(&mut self.tasks);
        let have_come = !restored.is_empty();
        for (id @ (stage, number), task) in restored {
            let (partition, end) = (task.changelog.clone(), task.end);
            match task.finish() {
                Err(WorkerError::Fatal(cause)) => {
                    return Ok(self.investigate(Gap::Changelog { partition, end, cause }, cx));
                }
                restored => self.tasks.activate(id, restored?, cx.now.wall)?,
            }
            let stage = self.tasks.revision.stage_name(stage);
            tracing::info!(stage, task = number, "running a task");
        }
        if have_come {
            self.cadence.task_started = cx.now.uptime;
            self.first_task_at.get_or_insert(cx.now.uptime);
            self.tasks.exchange.note_arrivals(&self.tasks.active, self.tasks.is_dirty);
            self.note_other_tasks(cx);
        }
        let (is_resting, now) = (self.is_resting(cx.now), cx.now);
        self.follow_configs(is_resting, cx)?;
        let (tasks, requests) = (&mut self.tasks, &mut *cx.requests);
        self.ownership.review(requests, cx.is_embedded, now)?;
        self.sealing.review(tasks, requests, now)?;
        if !tasks.orders.paused && !tasks.is_sealing() {
            self.discovery.review(tasks, (requests, cx.absences), is_resting, now)?;
            self.idleness.review(tasks, requests, is_resting, now)?;
            self.loading.review(tasks, requests, now)?;
            self.ending.review(tasks, requests, now)?;
            self.finishing.review(tasks, requests, now)?;
            self.pacing.review(tasks, requests, now)?;
            self.tombstones.review(tasks, requests, now)?;
        }
        if !tasks.orders.stops_work() {
            if !requests.is_asking(Purpose::Configs) && !tasks.configs.has_changed {
                self.redrive.review(tasks, requests)?;
            }
            tasks.write_markers(&mut self.outbox);
            if self.renewal.is_due(now) {
                tasks.active.values_mut().for_each(|active| active.committed_note = None);
                tasks.is_dirty |= !tasks.active.is_empty();
            }
        }
        if self.purge.is_due(now) && self.purged != commit::purgeable(tasks) {
            self.purged = commit::purgeable(tasks);
            requests.push(Request::Purge(self.purged.clone()));
        }
        if self.health_check.is_due(now) {
            requests.push(Request::CheckHealth);
        }
        Ok(Phase::Read)
    }

    fn follow_configs(&mut self, is_resting: bool, cx: &mut Context<'_>) -> Result {
        let Tasks { configs, revision, active, .. } = &mut self.tasks;
        let tables = active.values().filter(|it| it.level_at.is_some()).flat_map(|it| it.sources());
        let tables = tables.map(|((topic, _), _)| topic.to_string());
        configs.review(revision, tables, cx.requests, (is_resting, cx.now))?;
        if self.tasks.is_dirty {
            return Ok(());
        }
        if self.tasks.configs.has_changed {
            self.tasks.reconfigure(cx.now.wall)?;
        }
        let limits @ (batch_bytes, timeout) = (self.tasks.batch_bytes, cx.sizing.timeout);
        if std::mem::replace(&mut self.producer_limits, limits) != limits {
            cx.requests.push(Request::LimitProducer { batch_bytes, timeout });
        }
        Ok(())
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Phase {
        let now = cx.now;
        self.suspend_sources(now);
        self.fetching.adjust(&mut self.tasks, cx.requests);
        let until_commit = self.next_commit(cx.sizing).map(|due| due.saturating_sub(now.uptime));
        if self.is_over_budget(cx.sizing, 1) {
            cx.requests.push(Request::Sleep(until_commit.unwrap_or_default().min(TURN)));
            return Phase::Work { until: now.uptime };
        }
        if !self.tasks.has_work(true) {
            let awake = self.tasks.active.values().filter(|_| !self.tasks.orders.stops_work());
            let next_timer = awake.filter_map(|active| active.task.deadline()).min();
            let until_timer = next_timer.map(|due| (due - now.wall).to_duration());
            let turn = match (self.is_resting(now), self.tasks.active.is_empty()) {
                (true, _) => RESTING_TURN,
                (false, true) => JOINING_TURN,
                (false, false) => TURN,
            };
            let wait = until_timer.into_iter().chain(until_commit).fold(turn, Duration::min);
            cx.requests.push(Request::Read(Channel::Inputs, wait));
        }
        Phase::Reading { since: now.uptime }
    }

    fn suspend_sources(&mut self, now: Now) {
        let Tasks { exchange, active, restoring, revision, .. } = &mut self.tasks;
        let awaits_others = (self.ownership.is_waiting() || !restoring.is_empty())
            && revision.plan.stages.iter().any(Stage::has_inbox)
            && self.first_task_at.is_some_and(|at| now.uptime < at + START_PATIENCE);
        let must_wait = exchange.holds_sources(active, revision, now.uptime) || awaits_others;
        self.tasks.suspend_sources(must_wait || self.tasks.is_sealing());
    }

    /// It then looks up less often, for every request and wake-up costs CPU. Input wakes it at once.
    fn is_resting(&self, now: Now) -> bool {
        !self.tasks.is_dirty
            && self.tasks.restoring.is_empty()
            && self.tasks.orders.seal.is_none()
            && !self.ownership.is_waiting()
            && !self.redrive.is_running()
            && now.uptime > self.cadence.last_ended + REST_AFTER
    }

    fn begin_work(&mut self, waited: Duration, now: Now) -> Phase {
        for active in self.tasks.active.values_mut() {
            active.inputs.values_mut().for_each(|input| input.note_wait(waited));
            if active.task.deadline().is_some_and(|due| due <= now.wall) {
                active.task.wake();
            }
        }
        hold_those_ahead(&mut self.tasks);
        Phase::Work { until: now.uptime + TURN }
    }

    /// Whether the next commit would write so many `times` its budget.
    fn is_over_budget(&self, sizing: &Sizing, times: usize) -> bool {
        let outbox = &self.outbox;
        let bytes = || outbox.written_bytes + outbox.buffered_bytes() + self.tasks.changed_bytes();
        self.tasks.is_dirty && sizing.budget.is_some_and(|budget| bytes() >= times * budget)
    }

    /// Updates may take as much again as the input has.
    fn keeps_working(&mut self, feeds: bool, until: Duration, cx: &mut Context<'_>) -> bool {
        if self.is_over_budget(cx.sizing, if feeds { 1 } else { 2 }) {
            return false;
        }
        if self.outbox.is_full() {
            cx.requests.push(Request::Produce);
        } else if cx.now.uptime < until && self.tasks.has_work(feeds) {
            cx.requests.push(Request::Work { until });
        }
        !cx.requests.is_empty()
    }

    /// Lets the tasks work in turns until they have done, the slice is over or the outbox is full.
    pub(super) fn work(&mut self, slice: &TimeSlice<'_>, sizing: &Sizing) -> Result {
        let feeds = matches!(self.phase, Phase::Work { .. });
        let input = (feeds, sizing.budget.map_or(usize::MAX, |budget| budget / 2));
        loop {
            let round_goes_on = self.tasks.work(input, slice, &mut self.outbox)?;
            if !round_goes_on {
                hold_those_ahead(&mut self.tasks);
            }
            let has_done = !round_goes_on && !self.tasks.has_work(feeds);
            let is_full = self.outbox.is_full() || self.is_over_budget(sizing, 1);
            if has_done || is_full || (slice.is_over)() {
                return Ok(());
            }
        }
    }

    fn next_commit(&self, sizing: &Sizing) -> Option<Duration> {
        let load = match () {
            () if !self.tasks.is_dirty => return None,
            () if self.is_over_budget(sizing, 1) => Load::Full,
            () => Load::of(&self.tasks, self.outbox.has_output()),
        };
        let quota_allows = sizing.throttled_until.filter(|_| self.outbox.opened_at.is_none());
        Some(self.cadence.next_commit(load).max(quota_allows.unwrap_or_default()))
    }

    fn begin_commit(&mut self, now: Now) -> Phase {
        self.tasks.active.values_mut().for_each(|active| active.task.request_updates());
        self.commit_began = now.uptime;
        Phase::Update { until: now.uptime + UPDATES_TURN }
    }

    fn prepare(&mut self, requests: &mut Requests) -> Result<Phase> {
        self.tasks.announce(Occasion::Commit, &mut self.outbox, false);
        let commit = Commit::prepare(&mut self.tasks)?;
        if commit.is_empty() && !self.outbox.has_output() {
            return Ok(Phase::Confirm(commit));
        }
        requests.ask_and_wait(Purpose::Growth, discovery::growth_query(&self.tasks.revision));
        Ok(Phase::Write(commit))
    }

    fn write(&mut self, commit: Commit, cx: &mut Context<'_>) -> Result<Phase> {
        let answer = cx.requests.require_answer(Purpose::Growth)?;
        if discovery::unread(&self.tasks, &answer.topics).is_empty() {
            cx.requests.push(Request::Produce);
            cx.requests.push(Request::Flush);
            return Ok(Phase::Fence(commit));
        }
        tracing::info!("a topic has grown, so the transaction is done again");
        self.roll_back(cx)?;
        // Those that it had found since the last commit have gone with the transaction.
        for (id, partition, start) in discovery::unread(&self.tasks, &answer.topics) {
            self.tasks
                .active
                .entry(id)
                .and_modify(|it| it.add_input(partition, start, cx.now.wall));
        }
        self.tasks.is_dirty = true;
        Ok(Phase::Direct)
    }

    pub(super) fn produce(&mut self, now: Now, produce: &mut Produce<'_>) -> Result {
        self.outbox.opened_at.get_or_insert(now.uptime);
        let mut written = 0;
        let counted: &mut Produce<'_> = &mut |topic, partition, time, row| {
            written += row.bytes();
            produce(topic, partition, time, row)
        };
        let Tasks { revision, configs, .. } = &self.tasks;
        let outcome =
            self.outbox.drain(revision, configs, now.wall, counted).and_then(|()| match &mut self
                .phase
            {
                Phase::Fence(commit) => commit.write_changelogs(&self.tasks, now.wall, counted),
                _ => Ok(()),
            });
        self.outbox.written_bytes += written;
        outcome
    }

    /// Aborts, and takes every task back to the last commit.
    pub(super) fn roll_back(&mut self, cx: &mut Context<'_>) -> Result {
        cx.requests.cancel_commit();
        cx.requests.push(Request::Abort);
        self.outbox.roll_back();
        self.phase = Phase::Direct;
        self.group_poll.hasten();
        self.note_other_tasks(cx);
        self.tasks.roll_back(cx.now.wall)
    }

    fn investigate(&self, gap: Gap, cx: &mut Context<'_>) -> Phase {
        cx.requests.ask_and_wait(Purpose::Gap, gap.query(&self.tasks));
        Phase::Explain(gap)
    }
}
