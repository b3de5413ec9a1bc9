//! What workers and their runner share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use brooklet_engine::Counters;

use crate::probe::Question;
use crate::tap::Taps;
use crate::{Job, Orders, Report, TaskId, lock};

/// What all of a runner's workers should be doing.
#[derive(Clone)]
pub(crate) struct Directions {
    pub(crate) job: Arc<Job>,
    pub(crate) orders: Arc<Orders>,
    /// Rises whenever a failed worker should try again.
    pub(crate) attempt: u64,
    /// Rises with every change.
    pub(crate) serial: u64,
}

/// What has been committed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) counters: Counters,
    pub(crate) dead_letters: u64,
}

pub(crate) struct Common {
    pub(crate) directions: Mutex<Directions>,
    pub(crate) taps: Taps,
    pub(crate) tally: Mutex<Tally>,
}

/// One worker's end.
pub(crate) struct Link {
    pub(crate) common: Arc<Common>,
    stop: AtomicBool,
    pub(crate) report: Mutex<Report>,
    /// The serial of the directions that its report reflects.
    pub(crate) reported: AtomicU64,
    /// The tasks that it can answer questions about.
    pub(crate) running: Mutex<Vec<TaskId>>,
    pub(crate) questions: Mutex<Vec<Question>>,
}

impl Link {
    pub(crate) fn new(common: Arc<Common>) -> Link {
        let (stop, report, reported, running, questions) = Default::default();
        Link { common, stop, report, reported, running, questions }
    }

    pub(crate) fn directions(&self) -> Directions {
        lock(&self.common.directions).clone()
    }

    pub(crate) fn ask_to_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Its tasks are closed, so those who ask about them need not wait.
    pub(crate) fn stop_answering(&self) {
        lock(&self.running).clear();
        lock(&self.questions).clear();
    }
}
