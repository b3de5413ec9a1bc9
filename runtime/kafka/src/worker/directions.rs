//! What a worker does for its node between two transactions: new revisions, orders and questions.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::peers::Peers;
use super::program::Program;
use super::session::Session;
use super::{Outcome, Setback};
use crate::link::Directions;
use crate::probe::Question;
use crate::{Job, Orders, lock, now};

/// How long tasks may take to pass on the records inside them, which the next revision might have
/// no step for.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

impl Session<'_> {
    /// Breaks while a new revision waits for the tasks, which must then be given no more input.
    pub(super) fn follow_directions(&mut self) -> Outcome<ControlFlow<()>> {
        let Directions { job, orders, attempt, serial } = self.link.directions();
        if !Arc::ptr_eq(&job, &self.job) {
            self.commit()?;
            let waited = self.revision_waits_since.get_or_insert_with(Instant::now).elapsed();
            let is_busy = self.tasks.slots.values().any(|slot| slot.task.has_work());
            if is_busy && !self.tasks.orders.paused && waited < DRAIN_PATIENCE {
                self.follow_group()?;
                return Ok(ControlFlow::Break(()));
            }
            self.revise(job)?;
        }
        if !Arc::ptr_eq(&orders, &self.tasks.orders) {
            self.obey(orders)?;
        }
        self.status.attempt = attempt;
        if std::mem::replace(&mut self.serial, serial) != serial {
            self.status.hasten();
        }
        Ok(ControlFlow::Continue(()))
    }

    fn revise(&mut self, job: Arc<Job>) -> Outcome {
        let program = Program::of(&job)?;
        if program.smallest_message_bytes() < self.tasks.program.smallest_message_bytes() {
            return Err(Setback::Restart("a new sink takes only smaller batches".into()));
        }
        let functions = (job.functions)().map_err(Setback::Fail)?;
        (self.job, self.peers, self.revision_waits_since) = (job, Peers::default(), None);
        self.tasks.revise(program, functions, now())?;
        tracing::info!(revision = self.job.revision, "running a new revision");
        self.link.stop_answering();
        self.finish_restores()?;
        self.publish_status();
        Ok(())
    }

    fn obey(&mut self, orders: Arc<Orders>) -> Outcome {
        if orders.paused {
            self.commit()?;
            self.tasks.slots.values_mut().for_each(|slot| slot.reading.clear());
            self.stop_unread_inputs();
        }
        self.tasks.orders = orders;
        Ok(())
    }

    pub(super) fn answer_questions(&mut self) {
        let questions = std::mem::take(&mut *lock(&self.link.questions));
        for Question { task, look } in questions {
            if let Some(slot) = self.tasks.slots.get_mut(&task) {
                // It changes nothing, so its panic need cost only its own answer.
                drop(catch_unwind(AssertUnwindSafe(|| look(&slot.task, &mut *slot.state))));
            }
        }
    }
}
