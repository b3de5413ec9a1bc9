//! A worker: one thread that runs the tasks that its group gives it.
//!
//! It has three clients: a group member, whose partitions say which tasks it owns; a reader of
//! their input and changelogs; and a transactional producer. A [`Session`] is one life of those.
//! After an error that leaves a commit's outcome unknown, it is the changelog that knows, so the
//! worker begins a new session and restores from there.

mod broker;
mod cadence;
mod directions;
mod every;
mod generation;
mod inputs;
mod lag;
mod letters;
mod membership;
mod ownership;
mod pacing;
mod peers;
mod program;
mod queue;
mod redrive;
mod restore;
mod session;
#[cfg(test)]
mod simulation;
mod slot;
mod stalls;
mod status;
mod store;
mod tasks;
mod transaction;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use brooklet_engine::TaskError;
use brooklet_engine::state::StateError;

use self::session::Session;
use self::status::Status;
use crate::link::Link;
use crate::{Error, Report, lock};

/// How soon a worker that has no session hears that it should stop, or try again.
const NAP: Duration = Duration::from_millis(50);

/// Why a worker cannot simply go on.
#[derive(Debug)]
enum Setback {
    /// The transaction did not commit. Tasks go back to the last commit.
    Abort(String),
    /// The clients are in doubt. A new session begins.
    Restart(String),
    /// Someone must change something.
    Fail(String),
}

type Outcome<T = ()> = Result<T, Setback>;

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        match error {
            Error::Refused(cause) => Setback::Fail(cause),
            Error::Overtaken(cause) => Setback::Abort(cause),
            Error::Unavailable(_) | Error::OutOfRange { .. } => Setback::Restart(error.to_string()),
        }
    }
}

impl From<brooklet_store::Error> for Setback {
    fn from(error: brooklet_store::Error) -> Setback {
        Setback::Restart(error.to_string())
    }
}

impl From<TaskError> for Setback {
    fn from(error: TaskError) -> Setback {
        match error {
            TaskError::State(StateError::Store(_)) => Setback::Restart(error.to_string()),
            _ => Setback::Fail(error.to_string()),
        }
    }
}

/// Runs until `link` says to stop.
pub(crate) fn run(index: usize, link: &Link) {
    let pipeline = link.directions().job.plan.pipeline.name.clone();
    let _span = tracing::info_span!("worker", pipeline, index).entered();
    let mut pause = Duration::ZERO;
    while !link.is_stopping() {
        let (began, mut status) = (Instant::now(), Status::default());
        let directions = link.directions();
        status.attempt = directions.attempt;
        let session = || Session::open(directions, index, link, &mut status)?.run();
        let outcome = catch_unwind(AssertUnwindSafe(session)).unwrap_or_else(|_| {
            Err(Setback::Fail("a worker met a fault in Brooklet itself; see the node's log".into()))
        });
        link.stop_answering();
        match outcome {
            Ok(()) => break,
            // What failed may be what a new revision or new orders have just mended.
            Err(Setback::Fail(cause)) if link.directions().attempt != status.attempt => {
                tracing::debug!("trying once more after a change: {cause}");
            }
            Err(Setback::Fail(cause)) => stay_failed(link, &cause, &mut status),
            Err(Setback::Abort(cause) | Setback::Restart(cause)) => {
                let was_healthy = began.elapsed() > Duration::from_secs(30);
                let longer = (2 * pause).clamp(Duration::from_millis(100), Duration::from_secs(3));
                pause = if was_healthy { Duration::ZERO } else { longer };
                wait_to_start_again(link, &cause, pause);
            }
        }
    }
    lock(&link.report).tasks.clear();
}

/// Reports the failure, and the lag that grows behind it, until told to try again or to stop.
fn stay_failed(link: &Link, cause: &str, status: &mut Status) {
    tracing::error!("the pipeline has failed: {cause}");
    let job = link.directions().job;
    let revision = job.revision;
    *lock(&link.report) = Report { failure: Some(cause.into()), revision, ..Report::default() };
    loop {
        let directions = link.directions();
        if link.is_stopping() || directions.attempt != status.attempt {
            break;
        }
        let tasks = status.stopped_tasks(&job.cluster);
        lock(&link.report).tasks = tasks;
        link.reported.store(directions.serial, Ordering::Release);
        std::thread::sleep(NAP);
    }
    *lock(&link.report) = Report { revision, ..Report::default() };
}

fn wait_to_start_again(link: &Link, cause: &str, pause: Duration) {
    tracing::warn!("starting again: {cause}");
    let (notices, revision) = (vec![format!("retrying: {cause}")], link.directions().job.revision);
    *lock(&link.report) = Report { notices, revision, ..Report::default() };
    let resume_at = Instant::now() + pause;
    while !link.is_stopping() && Instant::now() < resume_at {
        std::thread::sleep(NAP);
    }
}
