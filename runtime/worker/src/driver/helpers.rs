//! When a worker calls on its node's spare cores, and the functions that they run for it.
//!
//! Its tasks, its place in the group and its transaction stay its own, so helpers come and go with
//! no rebalance and no pause.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brooklet_crew::Crew;
use brooklet_engine::function::Function;
use brooklet_kafka::lock;

use super::job::Job;
use crate::core::protocol::Turn;

/// Waking a helper costs more than it saves a worker that catches up this often.
const BEHIND_AFTER: Duration = Duration::from_millis(50);
/// The helpers' functions are stopped once they have not been needed for this long.
const KEPT_FOR: Duration = Duration::from_secs(5);

pub(super) struct Helpers {
    /// That of the revision which the tasks run.
    job: Arc<Job>,
    pub(super) crew: Crew,
    caught_up_at: Instant,
    behind_at: Instant,
    /// None once they could not be started, and until the worker has rested.
    spare_functions: Mutex<Option<Vec<Instances>>>,
}

type Instances = Vec<Box<dyn Function>>;

impl Helpers {
    pub(super) fn new(job: Arc<Job>) -> Helpers {
        let (now, spare_functions) = (Instant::now(), Mutex::new(Some(Vec::new())));
        Helpers { job, crew: Crew::default(), caught_up_at: now, behind_at: now, spare_functions }
    }

    /// The worker has done all that it had, and has just read all that there is.
    pub(super) fn note_caught_up(&mut self) {
        (self.crew, self.caught_up_at) = (Crew::default(), Instant::now());
        if self.behind_at.elapsed() > KEPT_FOR {
            *lock(&self.spare_functions) = Some(Vec::new());
        }
    }

    /// Calls a crew if the worker has fallen behind.
    pub(super) fn review(&mut self) {
        if self.caught_up_at.elapsed() > BEHIND_AFTER {
            self.behind_at = Instant::now();
            if self.crew.is_alone() {
                self.crew = self.job.cores.crew();
            }
        }
    }

    pub(super) fn take_turns(&self, turns: Vec<Turn<'_>>, own: &mut [Box<dyn Function>]) {
        let span = tracing::Span::current();
        let help = |turns: &mut dyn Iterator<Item = Turn<'_>>| {
            let _span = span.enter();
            if let Some(mut functions) = self.lend_functions() {
                turns.for_each(|turn| turn(&mut functions));
                lock(&self.spare_functions).get_or_insert_default().push(functions);
            }
        };
        self.crew.share(turns, |turns| turns.for_each(|turn| turn(own)), help);
    }

    fn lend_functions(&self) -> Option<Instances> {
        let spare = lock(&self.spare_functions).as_mut()?.pop();
        spare.or_else(|| {
            let refuse = |cause| {
                tracing::warn!("no further core can be used: {cause}");
                *lock(&self.spare_functions) = None;
            };
            (self.job.functions)().map_err(refuse).ok()
        })
    }
}
