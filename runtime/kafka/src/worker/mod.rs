//! A worker: one thread that runs the tasks that its group gives it.
//!
//! It has three clients: a group member, whose partitions say which tasks it owns; a reader of
//! their input and changelogs; and a transactional producer. A [`Session`] is one life of those.
//! After an error that leaves a commit's outcome unknown, it is the changelog that knows, so the
//! worker begins a new session and restores from there.

mod every;
mod inputs;
mod membership;
mod ownership;
mod pacing;
mod peers;
mod queue;
mod restore;
mod session;
mod slot;
mod status;
mod transaction;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use brooklet_engine::state::StateError;
use brooklet_engine::task;

use self::session::Session;
use crate::native::Fault;
use crate::runner::Link;
use crate::writer::is_lasting;
use crate::{Error, Job, Report, lock};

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
        if error.is_users_mistake() {
            Setback::Fail(error.to_string())
        } else {
            Setback::Restart(error.to_string())
        }
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Setback {
        match fault {
            fault if is_lasting(&fault) => Setback::Fail(fault.message),
            Fault { abortable: true, message, .. } => Setback::Abort(message),
            Fault { message, .. } => Setback::Restart(message),
        }
    }
}

impl From<brooklet_store::Error> for Setback {
    fn from(error: brooklet_store::Error) -> Setback {
        Setback::Restart(error.to_string())
    }
}

impl From<task::Error> for Setback {
    fn from(error: task::Error) -> Setback {
        match error {
            task::Error::State(StateError::Store(_)) => Setback::Restart(error.to_string()),
            _ => Setback::Fail(error.to_string()),
        }
    }
}

/// Runs until `link` says to stop, or the pipeline fails.
pub(crate) fn run(job: &Job, index: usize, link: &Link) {
    let _span = tracing::info_span!("worker", pipeline = job.plan.pipeline.name, index).entered();
    let mut pause = Duration::ZERO;
    while !link.is_stopping() {
        let began = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| Session::open(job, index, link)?.run()));
        let cause = match outcome.unwrap_or_else(|_| {
            Err(Setback::Fail("a worker met a fault in Brooklet itself; see the node's log".into()))
        }) {
            Ok(()) => break,
            Err(Setback::Fail(cause)) => {
                tracing::error!("the pipeline has failed: {cause}");
                lock(&link.report).failure = Some(cause);
                return;
            }
            Err(Setback::Abort(cause) | Setback::Restart(cause)) => cause,
        };
        tracing::warn!("starting again: {cause}");
        *lock(&link.report) =
            Report { notices: vec![format!("retrying: {cause}")], ..Report::default() };
        let was_healthy = began.elapsed() > Duration::from_secs(30);
        pause = if was_healthy {
            Duration::ZERO
        } else {
            (2 * pause).clamp(Duration::from_millis(100), Duration::from_secs(3))
        };
        let resume_at = Instant::now() + pause;
        while !link.is_stopping() && Instant::now() < resume_at {
            std::thread::sleep(Duration::from_millis(25));
        }
    }
    lock(&link.report).tasks.clear();
}
