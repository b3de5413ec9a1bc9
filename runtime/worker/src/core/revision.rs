//! One revision of a pipeline, as its tasks see it.

use std::sync::Arc;

use brooklet_engine::{Rejected, RejectedBy, Setup, SinkRules};
use brooklet_kafka::Partition;
use brooklet_plan::Plan;
use brooklet_plan::definition::Subscription;

use crate::Layout;

/// A notice that most records fail, say, goes by about this many of a task's latest.
const FINDINGS_MEMORY: u64 = 10_000;

/// A stage's index in its plan, and a task's number.
pub type TaskId = (usize, u32);

pub struct Revision {
    pub number: u64,
    pub plan: Arc<Plan>,
    pub layout: Layout,
    /// `NAME@VERSION` for each of the plan's functions, which dead letters name.
    pub modules: Vec<String>,
}

impl Revision {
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
            task_counts: (0..self.plan.stages.len()).map(|it| self.task_count(it)).collect(),
            sinks,
            traced: Vec::new(),
            findings_memory: FINDINGS_MEMORY,
        }
    }

    pub(super) fn stage_name(&self, stage: usize) -> &str {
        &self.plan.stages[stage].name
    }

    pub(super) fn task_count(&self, stage: usize) -> u32 {
        self.layout.tasks_of(self.stage_name(stage))
    }

    pub(crate) fn changelog_of(&self, (stage, number): TaskId) -> Partition {
        (self.layout.changelog(self.stage_name(stage)).into(), number)
    }

    pub(super) fn inbox_of(&self, (stage, number): TaskId) -> Option<Partition> {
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

    /// The task that wrote a dead letter, unless that was before a reset.
    pub(super) fn task_that_rejected(&self, letter: &Rejected) -> Option<TaskId> {
        let by = letter.author.as_ref()?;
        let stage = self.plan.stages.iter().position(|stage| stage.name == by.stage)?;
        (by.generation == self.layout.generation()).then_some((stage, by.task))
    }
}
