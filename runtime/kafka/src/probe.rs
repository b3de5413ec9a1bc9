//! Looking into a node's running tasks from another thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use brooklet_engine::Task;
use brooklet_engine::state::State;

use crate::runner::Crew;
use crate::{Tap, TaskId, lock};

/// A worker commits at least once a second, unless Kafka holds it up.
const PATIENCE: Duration = Duration::from_secs(5);
const WAITING_QUESTIONS: usize = 2048;

type Look = Box<dyn FnOnce(&Task, &mut dyn State) + Send>;

pub(crate) struct Question {
    pub(crate) task: TaskId,
    pub(crate) look: Look,
}

#[derive(Clone)]
pub struct Probe(pub(crate) Arc<Crew>);

impl Probe {
    /// Whether both look into the same runner. A reset makes a new one.
    pub fn is_same(&self, other: &Probe) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The tasks that run on this node.
    pub fn tasks(&self) -> Vec<TaskId> {
        self.0.links().iter().flat_map(|link| lock(&link.running).clone()).collect()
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
        let links = self.0.links();
        let mut replies = Vec::new();
        for (task, look) in looks {
            let (answer, reply) = mpsc::sync_channel(1);
            replies.push(reply);
            let owner = links.iter().find(|link| lock(&link.running).contains(&task));
            let Some(mut questions) = owner.map(|link| lock(&link.questions)) else { continue };
            if questions.len() < WAITING_QUESTIONS {
                let look: Look = Box::new(move |task, state| drop(answer.send(look(task, state))));
                questions.push(Question { task, look });
            }
        }
        let deadline = std::time::Instant::now() + PATIENCE;
        let left = || deadline.saturating_duration_since(std::time::Instant::now());
        replies.iter().map(|reply| reply.recv_timeout(left()).ok()).collect()
    }

    /// Follows what a source or step gives on this node, from now on.
    pub fn tap(&self, step: &str) -> Tap {
        self.0.common.taps.open(step)
    }
}
