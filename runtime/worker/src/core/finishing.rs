//! Telling when a pipeline whose sources all end has committed its last result.
//!
//! A source's task is *finished* once its input has ended and it has no work. A later stage's task
//! is once it has had all that finished tasks have sent it. The watermark alone would not tell,
//! since a table's rows do not hold it back.

use super::barrier::Barrier;
use super::error::Result;
use super::protocol::{Now, Purpose};
use super::requests::Requests;
use super::task::ActiveTask;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Finishing(Barrier);

impl Finishing {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let plan = &tasks.revision.plan;
        if !plan.pipeline.is_bounded() {
            return Ok(());
        }
        // A task that is sealed for a move has no work even though its timers are due.
        let is_next = |it: &&ActiveTask| {
            !it.finished
                && it.seal.is_open()
                && (plan.source_of(it.id.0).is_none() || it.task.has_input_ended())
        };
        let waiting = tasks.active.values().filter(is_next);
        let waiting = waiting.map(|it| (it.id, plan.causes_of(it.id.0).collect())).collect();
        let asking = (requests, Purpose::Finishing, now);
        for id in self.0.passed(waiting, |note| note.finished, tasks, asking)? {
            tasks.active.entry(id).and_modify(|active| active.finished = true);
            tasks.is_dirty = true;
        }
        Ok(())
    }
}
