//! Following the cluster's topics: new partitions, new topics of a pattern, and what has gone.
//!
//! Task n of N reads the partitions p with p mod N = n. One that is found later starts at offset 0,
//! so that whatever expired before it was found shows as a gap.
//!
//! A watermark that moved on without a new partition could make that one's records late. So each
//! commit first asks whether a topic has grown, and if so the transaction is done again with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brooklet_kafka::{Partition, Position, TopicInfo};
use brooklet_plan::definition::{End, Subscription};

use super::error::{Result, WorkerError};
use super::interval::Interval;
use super::protocol::{Answer, Now, Purpose, Query};
use super::requests::Requests;
use super::revision::{Revision, TaskId};
use super::task::ActiveTask;
use super::tasks::Tasks;

/// A broker that has just started may not list a topic yet, so one absence proves nothing.
const BELIEVED_AFTER: Duration = Duration::from_secs(4);

type Topics = BTreeMap<String, TopicInfo>;

/// Since when every listing has lacked each topic that the pipeline needs. It outlasts sessions,
/// which such a topic may keep from getting anywhere.
#[derive(Default)]
pub(super) struct Absences(BTreeMap<String, Duration>);

impl Absences {
    /// Gives a topic that is missing, and fails once one has been for long.
    pub(super) fn check(
        &mut self,
        revision: &Revision,
        topics: &Topics,
        now: Now,
    ) -> Result<Option<&String>> {
        let missing = revision.named_topics().into_iter().filter(|it| !topics.contains_key(it));
        let since = |topic: &String| self.0.get(topic).copied().unwrap_or(now.uptime);
        self.0 = missing.map(|topic| (topic.clone(), since(&topic))).collect();
        if let Some(topic) =
            self.0.iter().find(|it| now.uptime >= *it.1 + BELIEVED_AFTER).map(|it| it.0.clone())
        {
            self.0.clear();
            return Err(deleted(&topic, revision));
        }
        Ok(self.0.keys().next())
    }
}

fn deleted(topic: &str, revision: &Revision) -> WorkerError {
    if revision.output_topics().any(|it| it == topic) {
        WorkerError::Fatal(format!(
            "the topic {topic:?}, which it writes to, has been deleted; deploy the pipeline again to make it anew"
        ))
    } else if revision.layout.internal_topic_names().any(|it| it == topic) {
        WorkerError::state_is_lost(topic, "has been deleted")
    } else {
        WorkerError::Fatal(format!(
            "the source topic {topic:?} has been deleted; once it is there again, \
             `brooklet resume --skip-lost` reads it and keeps the state"
        ))
    }
}

#[derive(Default)]
pub(super) struct Discovery {
    pub(super) interval: Interval<2_000>,
    pub(super) notices: Vec<String>,
}

impl Discovery {
    pub(super) fn review(
        &mut self,
        tasks: &mut Tasks,
        (requests, absences): (&mut Requests, &mut Absences),
        is_resting: bool,
        now: Now,
    ) -> Result {
        if let Some(Answer { topics, .. }) = requests.take_answer(Purpose::Discovery)? {
            absences.check(&tasks.revision, &topics, now)?;
            tasks.configs.note_partitions(&tasks.revision, &topics);
            let Inputs { most_replicas, unmatched } = follow_inputs(tasks, &topics, now)?;
            self.notices = unmatched;
            self.notices.extend(too_few_replicas(&tasks.revision, &topics, most_replicas));
        }
        let slowness = if is_resting && absences.0.is_empty() { 3 } else { 1 };
        if !requests.is_asking(Purpose::Discovery) && self.interval.is_due_slowed(slowness, now) {
            requests.ask(Purpose::Discovery, query(&tasks.revision));
        }
        Ok(())
    }
}

pub(super) fn query(revision: &Revision) -> Query {
    let mut sources = revision.plan.pipeline.sources.iter();
    let all_topics = sources.any(|it| matches!(it.subscription, Subscription::Pattern { .. }));
    Query { all_topics, topics: revision.named_topics(), ..Query::default() }
}

#[derive(Default)]
pub(super) struct Inputs {
    most_replicas: u32,
    /// A notice for each pattern that matches no topic.
    unmatched: Vec<String>,
}

/// Adds the partitions that are new, and marks those that have vanished.
pub(super) fn follow_inputs(tasks: &mut Tasks, topics: &Topics, now: Now) -> Result<Inputs> {
    let counts = TopicInfo::partition_counts(topics);
    let (revision, was_dirty, mut inputs) = (&*tasks.revision, tasks.is_dirty, Inputs::default());
    for (stage, source) in revision.plan.pipeline.sources.iter().enumerate() {
        let task_count = revision.task_count(stage);
        let present =
            BTreeSet::from_iter(revision.layout.partitions_of(source, &revision.plan, &counts)?);
        if present.is_empty() && matches!(source.subscription, Subscription::Pattern(_)) {
            inputs.unmatched.push(unmatched_pattern(revision, &source.name));
        }
        for partition in &present {
            let (topic, reader) = (&topics[&*partition.0], (stage, partition.1 % task_count));
            inputs.most_replicas = inputs.most_replicas.max(topic.replicas);
            let may_add = source.end != End::Latest && !(was_dirty && is_watched(revision, stage));
            let reader = tasks.active.get_mut(&reader);
            let reader = reader.filter(|active| may_add && !active.task.has_input_ended());
            if let Some(active) = reader.filter(|active| !active.inputs.contains_key(partition)) {
                let start = Position { topic_id: topic.id, ..Position::default() };
                active.add_input(partition.clone(), start, now.wall);
                tasks.is_dirty = true;
            }
        }
        // A topic that is read by name is waited for, so that no window closes without it.
        if matches!(&source.subscription, Subscription::Topic(it) if !topics.contains_key(it)) {
            continue;
        }
        let of_stage = tasks.active.values_mut().filter(|active| active.id.0 == stage);
        for (partition, input) in of_stage.flat_map(|active| &mut active.inputs) {
            input.has_vanished = !input.is_inbox && !present.contains(partition);
        }
    }
    Ok(inputs)
}

/// Whether each commit asks after the topic of this source.
fn is_watched(revision: &Revision, stage: usize) -> bool {
    let source = &revision.plan.pipeline.sources[stage];
    matches!(source.subscription, Subscription::Topic(_))
        && source.end != End::Latest
        && (!revision.plan.stages[stage].clock_peers.is_empty() || source.end != End::Never)
}

fn watched(revision: &Revision) -> impl Iterator<Item = (usize, &str)> {
    let sources = revision.plan.pipeline.sources.iter().enumerate();
    let watched = sources.filter(|(stage, _)| is_watched(revision, *stage));
    watched.map(|(stage, source)| (stage, source.subscription.as_str()))
}

/// What a commit asks.
pub(super) fn growth_query(revision: &Revision) -> Query {
    Query { topics: watched(revision).map(|(_, topic)| topic.into()).collect(), ..Query::default() }
}

/// The partitions that some task here should be reading, and is not.
pub(super) fn unread(tasks: &Tasks, topics: &Topics) -> Vec<(TaskId, Partition, Position)> {
    let mut unread = Vec::new();
    for (stage, name) in watched(&tasks.revision) {
        let Some(topic) = topics.get(name) else { continue };
        let (name, task_count) = (Arc::<str>::from(name), tasks.revision.task_count(stage));
        for number in 0..topic.partitions {
            let (reader, partition) = ((stage, number % task_count), (name.clone(), number));
            let lacks_it = |active: &ActiveTask| {
                !active.inputs.contains_key(&partition) && !active.committed.task.has_input_ended()
            };
            if tasks.active.get(&reader).is_some_and(lacks_it) {
                let start = Position { topic_id: topic.id, ..Position::default() };
                unread.push((reader, partition, start));
            }
        }
    }
    unread
}

fn unmatched_pattern(revision: &Revision, source: &str) -> String {
    let is_scoped = revision.plan.pipeline.patterns_within.is_some();
    let bounds = if is_scoped { " in its token's scope" } else { "" };
    format!("source {source:?}: its pattern matches no topic{bounds} yet")
}

fn too_few_replicas(revision: &Revision, topics: &Topics, of_input: u32) -> Option<String> {
    let layout = &revision.layout;
    let ours =
        layout.internal_topic_names().chain([layout.dead_letter_topic(), layout.late_topic()]);
    let has_fewer = |name: &String| topics.get(name).is_some_and(|it| it.replicas < of_input);
    let weaker = Vec::from_iter(ours.filter(has_fewer));
    (!weaker.is_empty()).then(|| {
        format!(
            "its input has {of_input} replicas, and these topics have fewer, so they are lost sooner: {}; \
             add replicas with kafka-reassign-partitions.sh",
            weaker.join(", ")
        )
    })
}
