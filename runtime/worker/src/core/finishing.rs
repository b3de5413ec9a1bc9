//! Telling when a pipeline whose sources all end has committed its last result.
//!
//! A source's task is *finished* once its input has ended and it has no work. A later stage's task
//! waits until the notes of all that send to it say so, and then reads its inbox to the end. The
//! watermark alone would not tell, since a table's rows do not hold it back.

use std::collections::{BTreeMap, BTreeSet};

use super::error::Result;
use super::interval::Interval;
use super::notes;
use super::protocol::{Now, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::task::ActiveTask;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Finishing {
    interval: Interval<300>,
    /// The tasks whose senders have finished, with their inbox's end once that is known. It counts
    /// only if it was asked for after the task came here.
    inbox_ends: BTreeMap<TaskId, Option<i64>>,
}

impl Finishing {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        if !tasks.revision.plan.pipeline.is_bounded() {
            return Ok(());
        }
        self.follow_senders(tasks, requests, now)?;
        let has_done = |it: &&mut ActiveTask| !it.finished && !it.task.has_work();
        for active in tasks.active.values_mut().filter(has_done) {
            active.finished = match self.inbox_ends.get(&active.id) {
                Some(Some(end)) => {
                    active.inputs.values().all(|inbox| inbox.position.offset >= *end)
                }
                _ => active.task.has_input_ended(),
            };
            tasks.is_dirty |= active.finished;
        }
        Ok(())
    }

    fn follow_senders(&mut self, tasks: &Tasks, requests: &mut Requests, now: Now) -> Result {
        let (revision, plan) = (&tasks.revision, &tasks.revision.plan);
        let is_waiting = |it: &&ActiveTask| !it.finished && plan.source_of(it.id.0).is_none();
        let waiting = Vec::from_iter(tasks.active.values().filter(is_waiting).map(|it| it.id));
        let senders = BTreeSet::from_iter(waiting.iter().flat_map(|id| plan.causes_of(id.0)));
        if let Some(answer) = requests.take_answer(Purpose::Finishing)? {
            let notes = notes::of_stages(tasks, &senders, &answer);
            let unfinished =
                BTreeSet::from_iter(notes.iter().filter(|it| !it.1.finished).map(|(id, _)| id.0));
            for id in &waiting {
                if let Some(end) = self.inbox_ends.get_mut(id) {
                    *end =
                        end.or(revision.inbox_of(*id).and_then(|it| answer.ends.get(&it).copied()));
                } else if plan.causes_of(id.0).all(|stage| !unfinished.contains(&stage)) {
                    self.inbox_ends.insert(*id, None);
                    self.interval.hasten();
                }
            }
        }
        if !waiting.is_empty()
            && !requests.is_asking(Purpose::Finishing)
            && self.interval.is_due(now)
        {
            let unknown = self.inbox_ends.iter().filter(|(_, end)| end.is_none());
            let ends = unknown.filter_map(|(id, _)| revision.inbox_of(*id)).collect();
            let notes = notes::to_ask_for(tasks, &senders);
            requests.ask(Purpose::Finishing, Query { ends, notes, ..Query::default() });
        }
        Ok(())
    }
}
