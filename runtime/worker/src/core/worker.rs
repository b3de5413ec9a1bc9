//! A worker from its start to its end: sessions, and what it does between them.
//!
//! After an error that leaves a commit's outcome unknown, it is the changelog that knows. So the
//! worker drops its clients and tasks, waits a moment, and begins a new session, which restores.
//! After an error that no retry can mend, it waits for a new revision or a `resume`.

use std::time::Duration;

use brooklet_engine::state::State;
use brooklet_engine::{Counters, Task};
use brooklet_plan::Stage;

use super::discovery::Absences;
use super::error::{Result, WorkerError};
use super::protocol::{Directions, Event, Now, Produce, Published, Request, TimeSlice};
use super::requests::Requests;
use super::revision::TaskId;
use super::session::{Context, Progress, Session};
use super::sizing::Sizing;
use super::stall::Stall;
use super::status::Status;
use super::tasks::Tasks;
use crate::Report;

/// How often a worker that has no session reports.
const NAP: Duration = Duration::from_millis(100);
/// A session that lasted this long is followed by the next at once.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);

enum Life {
    /// Until this uptime, because of this.
    BackingOff(Duration, Option<String>),
    Connecting,
    Running(Box<Session>),
    /// Why, and at which step.
    Failed(String, Option<String>),
    Stopped,
}

pub(crate) struct Worker {
    node: String,
    /// Its Kafka is the embedded broker.
    is_embedded: bool,
    directions: Directions,
    /// The attempt and the serial of the directions that it last took up.
    followed: (u64, u64),
    is_stopping: bool,
    life: Life,
    requests: Requests,
    /// The driver is ending a transaction. If that fails, the transaction's outcome is unknown.
    is_ending_transaction: bool,
    status: Status,
    sizing: Sizing,
    stall: Stall,
    absences: Absences,
    session_began: Duration,
    backoff: Duration,
    /// What it has committed, over all sessions.
    counters: Counters,
    dead_letters: u64,
}

impl Worker {
    pub(crate) fn new(node: String, is_embedded: bool, directions: Directions) -> Worker {
        Worker {
            node,
            is_embedded,
            directions,
            followed: (0, 0),
            is_stopping: false,
            life: Life::BackingOff(Duration::ZERO, None),
            requests: Requests::default(),
            is_ending_transaction: false,
            status: Status::default(),
            sizing: Sizing::default(),
            stall: Stall::default(),
            absences: Absences::default(),
            session_began: Duration::ZERO,
            backoff: Duration::ZERO,
            counters: Counters::default(),
            dead_letters: 0,
        }
    }

    /// What the driver is to do next.
    pub(crate) fn poll(&mut self, now: Now) -> Request {
        self.is_ending_transaction = false;
        loop {
            if let Some(request) = self.requests.pop() {
                self.is_ending_transaction = matches!(request, Request::Commit | Request::Abort);
                return request;
            }
            self.advance(now).unwrap_or_else(|error| self.recover(error, now));
        }
    }

    pub(crate) fn handle(&mut self, event: Event, now: Now) {
        self.apply(event, now).unwrap_or_else(|error| self.recover(error, now));
    }

    /// For [`Request::Work`].
    pub(crate) fn work(&mut self, slice: &TimeSlice<'_>) -> Result {
        let Life::Running(session) = &mut self.life else { return Ok(()) };
        session.work(slice, &self.sizing)
    }

    /// For [`Request::Produce`].
    pub(crate) fn produce(&mut self, now: Now, produce: &mut Produce<'_>) -> Result {
        self.session().map_or(Ok(()), |session| session.produce(now, produce))
    }

    /// For [`Request::ServeProbes`].
    pub(crate) fn task(&mut self, id: TaskId) -> Option<(&Task, &mut dyn State)> {
        let active = self.session()?.tasks.active.get_mut(&id)?;
        Some((&active.task, &mut *active.store))
    }

    fn session(&mut self) -> Option<&mut Session> {
        if let Life::Running(session) = &mut self.life { Some(session) } else { None }
    }

    fn in_session<T: Default>(
        &mut self,
        now: Now,
        act: impl FnOnce(&mut Session, &mut Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let Worker {
            life: Life::Running(session),
            directions,
            requests,
            status,
            sizing,
            absences,
            ..
        } = self
        else {
            return Ok(T::default());
        };
        let (is_stopping, is_embedded) = (self.is_stopping, self.is_embedded);
        act(
            session,
            &mut Context {
                directions,
                requests,
                status,
                sizing,
                absences,
                is_stopping,
                is_embedded,
                now,
            },
        )
    }

    fn advance(&mut self, now: Now) -> Result {
        match &self.life {
            Life::Running(_) => match self.in_session(now, Session::advance)? {
                Some(Progress::Directed) => self.follow(now),
                Some(Progress::Committed { counters, dead_letters, has_records }) => {
                    self.counters += counters;
                    self.dead_letters += dead_letters;
                    self.stall.note_commit(has_records, now);
                }
                Some(Progress::Stopped) => self.end_session(Life::Stopped, now),
                None => {}
            },
            _ if self.is_stopping => {
                self.publish(Report::default());
                self.requests.push(Request::Exit);
            }
            Life::BackingOff(until, cause) if now.uptime < *until => {
                let notices = cause.iter().map(|cause| format!("retrying: {cause}")).collect();
                let left = *until - now.uptime;
                self.publish(Report {
                    notices,
                    revision: self.directions.revision.number,
                    ..Report::default()
                });
                self.requests.push(Request::Sleep(left.min(NAP)));
            }
            Life::Failed(cause, step) if self.followed.0 == self.directions.attempt => {
                let (failure, revision) = (Some(cause.clone()), self.directions.revision.number);
                let failed_step = step.clone();
                let tasks = self.status.stopped_tasks(&mut self.requests, now);
                self.followed.1 = self.directions.serial;
                self.publish(Report { failure, failed_step, revision, tasks, ..Report::default() });
                self.requests.push(Request::Sleep(NAP));
            }
            _ => {
                (self.life, self.status, self.session_began) =
                    (Life::Connecting, Status::default(), now.uptime);
                self.followed = (self.directions.attempt, 0);
                self.requests.clear();
                [Request::CheckHealth, Request::Connect(self.sizing.timeout), Request::Load]
                    .into_iter()
                    .for_each(|it| self.requests.push(it));
            }
        }
        Ok(())
    }

    /// Notes that the session runs as directed, and reports if that is news or it is time to.
    fn follow(&mut self, now: Now) {
        let directed = (self.directions.attempt, self.directions.serial);
        let is_news = std::mem::replace(&mut self.followed, directed) != directed;
        if let Life::Running(session) = &self.life
            && (self.status.is_due(&session.tasks, now) || is_news)
        {
            let mut report = self.status.report(&session.tasks, &mut self.requests, now);
            match self.status.trouble(&session.tasks, &self.requests) {
                Some(cause) => self.stall.note_error(&cause, now),
                None => self.stall.observe(session.has_work(now), now),
            }
            let throttled = [
                (self.status.reads_are_throttled, "reads"),
                (self.sizing.is_throttled(now), "writes"),
            ];
            let throttled = throttled.into_iter().filter(|(is_throttled, _)| *is_throttled);
            report.notices.extend(
                throttled.map(|(_, what)| format!("a quota of Kafka's is throttling its {what}")),
            );
            report.notices.extend(session.notices(&self.node));
            self.publish(report);
        }
    }

    fn publish(&mut self, report: Report) {
        let report = Report {
            committed_here: self.counters,
            dead_letters_here: self.dead_letters,
            ..report
        };
        let running =
            self.session().iter().flat_map(|it| it.tasks.active.keys()).copied().collect();
        let (attempt, serial) = self.followed;
        if self.directions.orders.stops_work() || report.failure.is_some() {
            self.stall = Stall::default();
        }
        self.requests.push(Request::Publish(Box::new(Published {
            report,
            attempt,
            serial,
            running,
            waiting: self.stall.waiting(),
            has_retired: false,
        })));
    }

    fn apply(&mut self, event: Event, now: Now) -> Result {
        match event {
            Event::Directed(directions) => self.directions = directions,
            Event::Stop => self.is_stopping = true,
            Event::Answered(id, answer) => self.requests.receive(id, answer),
            Event::Failed(WorkerError::Abortable(cause) | WorkerError::Fatal(cause))
                if self.is_ending_transaction =>
            {
                return Err(WorkerError::Restartable(cause));
            }
            Event::Failed(error) => return Err(error),
            Event::Panicked => {
                self.life = Life::Connecting;
                let cause = "a worker met a fault in Brooklet itself; see the node's log";
                return Err(WorkerError::Fatal(cause.into()));
            }
            Event::Throttled(wait) => {
                let written = self.session().map_or(0, |session| session.outbox.written_bytes);
                self.sizing.note_throttle(wait, written, now);
            }
            Event::Health { disk_has_room, trouble, reads_are_throttled } => {
                (self.status.trouble, self.status.reads_are_throttled) =
                    (trouble, reads_are_throttled);
                // It leaves its group meanwhile, so that other nodes can take over.
                if !disk_has_room
                    && self.directions.revision.plan.stages.iter().any(Stage::has_state)
                {
                    return Err(WorkerError::Restartable(format!(
                        "the disk of node {} is nearly full; make room in its data directory",
                        self.node
                    )));
                }
            }
            Event::Loaded(loaded) if matches!(self.life, Life::Connecting) => {
                // A move may be what leads away from a topic that is gone.
                if self.directions.orders.seal.is_none()
                    && let Some(topic) =
                        self.absences.check(&loaded.revision, &loaded.topics.topics, now)?
                {
                    return Err(WorkerError::Restartable(format!("Kafka has no topic {topic:?}")));
                }
                let tasks = Tasks::new(loaded, self.directions.orders.clone());
                self.life = Life::Running(Box::new(Session::new(tasks, now)));
            }
            event => self.in_session(now, |session, cx| session.handle(event, cx))?,
        }
        Ok(())
    }

    fn recover(&mut self, error: WorkerError, now: Now) {
        if let Some(outbox) = self.session().map(|session| &mut session.outbox)
            && let Some(opened_at) = outbox.opened_at.take()
        {
            let written = outbox.written_bytes;
            self.sizing.note_failure(now.uptime - opened_at, written, now);
        }
        match error {
            WorkerError::RecordsRefused { topic, cause, records } => {
                let refusal = (topic, cause.clone(), records);
                let noted = self.in_session(now, |Session { tasks, .. }, cx| {
                    tasks.configs.note_refusal(&tasks.revision, refusal, cx.requests)
                });
                self.recover(noted.err().unwrap_or(WorkerError::Abortable(cause)), now);
            }
            WorkerError::Abortable(cause) if self.session().is_some() => {
                tracing::info!("transaction aborted: {cause}");
                self.stall.note_error(&cause, now);
                self.in_session(now, Session::roll_back).unwrap_or_else(|it| self.recover(it, now));
            }
            WorkerError::Abortable(cause) | WorkerError::Restartable(cause) => {
                tracing::warn!("starting again: {cause}");
                self.stall.note_error(&cause, now);
                self.backoff = match now.uptime > self.session_began + HEALTHY_AFTER {
                    true => Duration::ZERO,
                    false => (2 * self.backoff).clamp(NAP, LONGEST_BACKOFF),
                };
                self.followed.1 = 0;
                let until = now.uptime + self.backoff.max(Duration::from_millis(1));
                let until = until.max(self.sizing.throttled_until.unwrap_or_default());
                self.end_session(Life::BackingOff(until, Some(cause)), now);
            }
            // If a new revision or new orders have come meanwhile, it tries again at once.
            WorkerError::Fatal(cause) => self.fail(cause, None, now),
            WorkerError::StepFailed { step, cause } => self.fail(cause, Some(step), now),
        }
    }

    fn fail(&mut self, cause: String, step: Option<String>, now: Now) {
        tracing::error!("the pipeline has failed: {cause}");
        self.end_session(Life::Failed(cause, step), now);
    }

    /// Saves what is committed, and ends an open transaction, which would hold up readers until it
    /// timed out. Leaving the group hands the tasks over, so that comes last.
    fn end_session(&mut self, next: Life, now: Now) {
        if let Life::Running(mut session) = std::mem::replace(&mut self.life, next) {
            self.status.report(&session.tasks, &mut self.requests, now);
            Vec::from_iter(session.tasks.active.keys().copied())
                .into_iter()
                .for_each(|id| session.tasks.give_up(id));
        }
        self.requests.clear();
        self.requests.push(Request::Disconnect);
    }
}
