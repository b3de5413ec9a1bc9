//! Finding where the partitions of a source with an `end` end.
//!
//! For `latest`, the first checkpoint has the offsets. For a time, the engine ends a partition whose
//! clock has passed it. The others end where they stand once the wall clock has: they are asked for
//! together with the list of topics, so that no partition from before that moment is missed.

use std::collections::BTreeSet;

use brooklet_plan::definition::End;
use brooklet_record::time::Time;

use super::discovery;
use super::error::Result;
use super::interval::Interval;
use super::protocol::{Now, Purpose, Query};
use super::requests::Requests;
use super::revision::TaskId;
use super::task::ActiveTask;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Ending {
    interval: Interval<300>,
    /// The tasks whose end had come when the query on its way was made.
    asked_for: BTreeSet<TaskId>,
}

impl Ending {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        now: Now,
    ) -> Result {
        let plan = tasks.revision.plan.clone();
        if plan.pipeline.sources.iter().all(|source| source.end == End::Never) {
            return Ok(());
        }
        tasks.active.values_mut().for_each(close_what_the_engine_ended);
        if let Some(answer) = requests.take_answer(Purpose::Ending)? {
            discovery::follow_inputs(tasks, &answer.topics, now)?;
            for active in tasks.active.values_mut().filter(|it| self.asked_for.contains(&it.id)) {
                for (partition, input) in active.inputs.iter_mut().filter(|it| !it.1.is_inbox) {
                    let last_fetched = input.has_vanished.then(|| input.fetch_position().offset);
                    input.end = last_fetched.or(input.end).or(answer.ends.get(partition).copied());
                }
                if active.sources().all(|(_, input)| input.has_ended) {
                    active.task.end_input();
                }
                tasks.is_dirty = true;
            }
        }
        if requests.is_asking(Purpose::Ending) || !self.interval.is_due(now) {
            return Ok(());
        }
        let has_end_come = |active: &&ActiveTask| {
            plan.source_of(active.id.0).is_some_and(|source| match source.end {
                End::Never => false,
                End::Latest => true,
                End::At(time) => now.wall >= time + source.grace,
            })
        };
        let unsettled =
            Vec::from_iter(tasks.active.values().filter(has_end_come).filter(|it| lacks_ends(it)));
        self.asked_for = unsettled.iter().map(|active| active.id).collect();
        if !unsettled.is_empty() {
            let ends =
                unsettled.iter().flat_map(|it| it.sources().map(|(it, _)| it.clone())).collect();
            requests.ask(Purpose::Ending, Query { ends, ..discovery::query(&tasks.revision) });
        }
        Ok(())
    }
}

fn close_what_the_engine_ended(active: &mut ActiveTask) {
    for ((topic, number), input) in active.inputs.iter_mut().filter(|it| !it.1.has_ended) {
        if active.task.highest_time(topic, *number) == Time::END {
            input.close();
        }
    }
}

fn lacks_ends(active: &ActiveTask) -> bool {
    let mut open = active.sources().map(|(_, input)| input).filter(|it| !it.has_ended).peekable();
    !active.task.has_input_ended()
        && (open.peek().is_none() || open.any(|input| input.end.is_none() || input.has_vanished))
}
