//! Following the cluster's topics: new partitions, new topics of a pattern, and what has gone.
//!
//! Task n of N reads the partitions p with p mod N = n. One that is found later starts at its
//! beginning.

use std::collections::BTreeMap;

use brooklet_kafka::Partition;
use brooklet_plan::definition::Subscription;

use super::error::{Result, WorkerError};
use super::interval::Interval;
use super::protocol::{Answer, Now, Purpose, Query};
use super::requests::Requests;
use super::revision::{Revision, TaskId};
use super::tasks::Tasks;

/// A broker that has just started may not list a topic yet, so one absence proves nothing.
const ABSENCES_TO_BELIEVE: u32 = 3;

#[derive(Default)]
pub(super) struct Discovery {
    pub(super) interval: Interval<2_000>,
    /// How many listings in a row have lacked each topic that the pipeline needs.
    absences: BTreeMap<String, u32>,
    /// Partitions whose beginnings are being looked up, each with the task that is to read it.
    new: Vec<(TaskId, Partition)>,
}

impl Discovery {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        requests: &mut Requests,
        is_resting: bool,
        now: Now,
    ) -> Result {
        if let Some(Answer { topics, .. }) = requests.take_answer(Purpose::Discovery)? {
            self.check_needed_topics(&tasks.revision, &topics)?;
            self.new = compare_with_inputs(tasks, &topics)?;
            let beginnings = self.new.iter().map(|(_, partition)| partition.clone()).collect();
            requests.ask(Purpose::NewPartitions, Query { beginnings, ..Query::default() });
        }
        if let Some(Answer { beginnings, .. }) = requests.take_answer(Purpose::NewPartitions)? {
            for (id, partition) in self.new.drain(..) {
                if let Some((active, offset)) =
                    tasks.active.get_mut(&id).zip(beginnings.get(&partition))
                    && !active.inputs.contains_key(&partition)
                {
                    active.add_input(partition, *offset, now.wall);
                    tasks.is_dirty = true;
                }
            }
        }
        let is_asking =
            [Purpose::Discovery, Purpose::NewPartitions].map(|it| requests.is_asking(it));
        let slowness = if is_resting && self.absences.is_empty() { 3 } else { 1 };
        if is_asking == [false; 2] && self.interval.is_due_slowed(slowness, now) {
            let mut sources = tasks.revision.plan.pipeline.sources.iter();
            let all_topics =
                sources.any(|it| matches!(it.subscription, Subscription::Pattern { .. }));
            let topics =
                needed_topics(&tasks.revision).into_iter().map(|(topic, _)| topic).collect();
            requests.ask(Purpose::Discovery, Query { all_topics, topics, ..Query::default() });
        }
        Ok(())
    }

    fn check_needed_topics(
        &mut self,
        revision: &Revision,
        topics: &BTreeMap<String, u32>,
    ) -> Result {
        self.absences.retain(|topic, _| !topics.contains_key(topic));
        for (topic, error) in needed_topics(revision) {
            if !topics.contains_key(&topic) {
                let absences = self.absences.entry(topic).or_default();
                *absences += 1;
                if *absences >= ABSENCES_TO_BELIEVE {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

/// The topics that the pipeline cannot do without, each with what its absence means.
fn needed_topics(Revision { plan, layout, .. }: &Revision) -> Vec<(String, WorkerError)> {
    let lost =
        |topic: String| (topic.clone(), WorkerError::state_is_lost(&topic, "has been deleted"));
    let mut needed = Vec::from_iter(layout.internal_topic_names().map(lost));
    for source in &plan.pipeline.sources {
        if let Subscription::Topic(topic) = &source.subscription {
            let cause = format!(
                "source {:?}: the topic {topic:?} has been deleted; create it again and reset the pipeline",
                source.name
            );
            needed.push((topic.clone(), WorkerError::Fatal(cause)));
        }
    }
    needed
}

/// Marks the inputs that have vanished, and returns the partitions that are new.
fn compare_with_inputs(
    tasks: &mut Tasks,
    topics: &BTreeMap<String, u32>,
) -> Result<Vec<(TaskId, Partition)>> {
    let (revision, mut new) = (&*tasks.revision, Vec::new());
    for (stage, source) in revision.plan.pipeline.sources.iter().enumerate() {
        let task_count = revision.task_count(stage);
        for partition in revision.layout.partitions_of(source, &revision.plan, topics)? {
            let id = (stage, partition.1 % task_count);
            if tasks.active.get(&id).is_some_and(|active| !active.inputs.contains_key(&partition)) {
                new.push((id, partition));
            }
        }
        if matches!(source.subscription, Subscription::Pattern { .. }) {
            let of_stage = tasks.active.values_mut().filter(|active| active.id.0 == stage);
            for ((topic, _), input) in of_stage.flat_map(|active| &mut active.inputs) {
                input.has_vanished = !input.is_inbox && !topics.contains_key(&**topic);
            }
        }
    }
    Ok(new)
}
