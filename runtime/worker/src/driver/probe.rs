//! Looking into a node's running tasks from another thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use brooklet_engine::Task;
use brooklet_engine::state::State;
use brooklet_kafka::lock;

use super::shared::{Look, Shared};
use super::tap::Tap;
use crate::TaskId;

/// A worker commits at least once a second, unless Kafka holds it up.
const PATIENCE: Duration = Duration::from_secs(5);
const WAITING_LOOKS: usize = 2048;

#[derive(Clone)]
pub struct Probe(pub(super) Arc<Shared>);

impl Probe {
    /// Whether both look into the same workers. A reset makes new ones.
    pub fn is_same(&self, other: &Probe) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The tasks that run on this node.
    pub fn tasks(&self) -> Vec<TaskId> {
        lock(&self.0.workers)
            .iter()
            .flat_map(|worker| lock(&worker.published).running.clone())
            .collect()
    }

    /// Has each task's worker call its look between two transactions, and so on committed state.
    /// A look must change nothing and be quick. None for a task that does not run here, or did not
    /// answer.
    pub fn with_tasks<T: Send + 'static>(
        &self,
        looks: impl IntoIterator<
            Item = (TaskId, impl FnOnce(&Task, &mut dyn State) -> T + Send + 'static),
        >,
    ) -> Vec<Option<T>> {
        let workers = lock(&self.0.workers).clone();
        let mut replies = Vec::new();
        for (task, look) in looks {
            let (answer, reply) = mpsc::sync_channel(1);
            replies.push(reply);
            let owner =
                workers.iter().find(|worker| lock(&worker.published).running.contains(&task));
            let Some(mut looks_waiting) = owner.map(|worker| lock(&worker.looks)) else { continue };
            if looks_waiting.len() < WAITING_LOOKS {
                let look: Look = Box::new(move |task, state| drop(answer.send(look(task, state))));
                looks_waiting.push((task, look));
            }
        }
        let deadline = std::time::Instant::now() + PATIENCE;
        let left = || deadline.saturating_duration_since(std::time::Instant::now());
        replies.iter().map(|reply| reply.recv_timeout(left()).ok()).collect()
    }

    /// Follows what a source or step gives on this node, from now on.
    pub fn tap(&self, step: &str) -> Tap {
        self.0.taps.open(step)
    }
}
