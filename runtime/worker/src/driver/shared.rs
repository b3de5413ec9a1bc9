//! What a pipeline's workers share with the rest of their node.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use brooklet_engine::Task;
use brooklet_engine::state::State;

use super::job::Job;
use super::tap::Taps;
use crate::TaskId;
use crate::core::protocol::{Directions, Published};

pub(super) struct Shared {
    /// The job is that of the directions' revision.
    pub(super) desired: Mutex<(Arc<Job>, Directions)>,
    pub(super) taps: Taps,
    pub(super) workers: Mutex<Vec<Arc<Mailbox>>>,
}

pub(super) type Look = Box<dyn FnOnce(&Task, &mut dyn State) + Send>;

/// One worker's end.
#[derive(Default)]
pub(super) struct Mailbox {
    pub(super) should_stop: AtomicBool,
    pub(super) published: Mutex<Published>,
    pub(super) looks: Mutex<Vec<(TaskId, Look)>>,
}
