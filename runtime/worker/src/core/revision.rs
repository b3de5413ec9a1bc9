//! One revision of a pipeline, as its tasks see it.

use std::sync::Arc;

use brooklet_engine::{Rejected, RejectedBy, Setup, SinkRules};
use brooklet_formats::Payloads;
use brooklet_kafka::Partition;
use brooklet_plan::Plan;
use brooklet_plan::definition::Subscription;

use crate::Layout;

/// A notice that most records fail, say, goes by about this many of a task's latest.
const FINDINGS_MEMORY: u64 = 10_000;

/// A stage's index in its plan, and a task's number.
pub type TaskId = (usize, u32);

#[derive(Clone)]
pub struct Revision {
    pub number: u64,
    pub plan: Arc<Plan>,
    pub layout: Layout,
    /// `NAME@VERSION` for each of the plan's functions, which dead letters name.
    pub modules: Vec<String>,
    pub payloads: Payloads,
}

impl Revision {
    /// Whether a key may have state in several tasks, as release 0.1.0 allowed.
    pub fn may_split_keys(&self) -> bool {
        let mut stages = self.plan.stages.iter();
        stages.any(|stage| stage.trusts_partitions && self.layout.tasks_of(&stage.name) > 1)
    }

    /// Each sink's topic, then the dead-letter topic and the late topic.
    pub(super) fn output_topics(&self) -> impl Iterator<Item = String> {
        let sinks = self.plan.pipeline.sinks.iter().map(|sink| sink.topic.clone());
        sinks.chain([self.layout.dead_letter_topic(), self.layout.late_topic()])
    }

    /// Every topic that it writes to, or reads by name.
    pub(crate) fn named_topics(&self) -> Vec<String> {
        let read = self.plan.pipeline.sources.iter().filter_map(|it| match &it.subscription {
            Subscription::Topic(topic) => Some(topic.clone()),
            Subscription::Pattern { .. } => None,
        });
        self.layout.internal_topic_names().chain(read).chain(self.output_topics()).collect()
    }

    pub(super) fn setup(&self, sinks: Vec<SinkRules>) -> Setup {
        Setup {
            plan: self.plan.clone(),
            placements: self.layout.placements(&self.plan),
            payloads: self.payloads.clone(),
            sinks,
            traced: Vec::new(),
            findings_memory: FINDINGS_MEMORY,
        }
    }

    pub(super) fn stage_name(&self, stage: usize) -> &str {
        &self.plan.stages[stage].name
    }

    pub(crate) fn task_count(&self, stage: usize) -> u32 {
        self.layout.tasks_of(self.stage_name(stage))
    }

    pub(crate) fn task_ids(&self) -> impl Iterator<Item = TaskId> {
        let stages = 0..self.plan.stages.len();
        stages.flat_map(|stage| (0..self.task_count(stage)).map(move |task| (stage, task)))
    }

    /// The tasks that run wherever this one does, itself included.
    pub(super) fn slot_of(&self, (own, number): TaskId) -> impl Iterator<Item = TaskId> {
        let is_mate = move |stage: &usize| {
            *stage == own || (self.layout.has_slots() && number < self.task_count(*stage))
        };
        (0..self.plan.stages.len()).filter(is_mate).map(move |stage| (stage, number))
    }

    pub(super) fn has_one_worker(&self) -> bool {
        self.layout.has_slots() && self.layout.width() == 1
    }

    pub(crate) fn changelog_of(&self, (stage, number): TaskId) -> Partition {
        (self.layout.changelog(self.stage_name(stage)).into(), number)
    }

    pub(crate) fn inbox_of(&self, (stage, number): TaskId) -> Option<Partition> {
        let stage = &self.plan.stages[stage];
        stage.has_inbox().then(|| (self.layout.inbox(&stage.name).into(), number))
    }

    /// The task whose changelog this is.
    pub(super) fn task_of(&self, (topic, number): &Partition) -> Option<TaskId> {
        let mut stages = self.plan.stages.iter();
        let stage = stages.position(|stage| *self.layout.changelog(&stage.name) == **topic)?;
        (*number < self.task_count(stage)).then_some((stage, *number))
    }

    /// Notes in a dead letter or a late record which task and code rejected it.
    pub(super) fn sign(&self, rejected: &mut Rejected, (stage, task): TaskId) {
        let mut functions = self.plan.functions.iter().zip(&self.modules);
        let used = functions.find(|(function, _)| function.step == rejected.step);
        rejected.author = Some(RejectedBy {
            generation: self.layout.generation().into(),
            stage: self.stage_name(stage).into(),
            task,
            revision: self.number,
            module: used.map(|(_, module)| module.clone()),
        });
    }

    /// The task that takes a dead letter back, unless that is from before a reset. One from before a
    /// move is given the present names, and goes where its record would go now.
    pub(super) fn readdress(&self, letter: &mut Rejected) -> Option<TaskId> {
        let (stages, by) = (&self.plan.stages, letter.author.clone()?);
        if by.generation == self.layout.generation() {
            return Some((stages.iter().position(|stage| stage.name == by.stage)?, by.task));
        }
        self.layout.rename_letter(letter)?;
        let node = &letter.place.as_ref()?.node;
        let homes =
            (0..stages.len()).filter(|it| stages[*it].nodes.iter().any(|it| it.name == *node));
        // A step without state runs once in each stage that it takes records from.
        let reads_its_topic = |stage: &usize| {
            let source =
                self.plan.source_of(stages[*stage].follows.first().copied().unwrap_or(*stage));
            source
                .zip(letter.origin.as_ref())
                .is_some_and(|(it, at)| it.subscription.matches(&at.topic))
        };
        let likeliest = homes.min_by_key(|it| (stages[*it].name != by.stage, !reads_its_topic(it)));
        // Where its step is gone, the first task makes it a dead letter again.
        let Some(stage) = likeliest else { return Some((0, 0)) };
        let placement = self.layout.placement_of(&stages[stage].name);
        let task = match stages[stage].source {
            Some(_) => letter.origin.as_ref().map_or(0, |at| at.partition % placement.tasks),
            None => {
                stages[stage].task_of(letter.record.key.as_deref().unwrap_or_default(), placement)
            }
        };
        Some((stage, task))
    }
}
