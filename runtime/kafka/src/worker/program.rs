//! One revision as a worker's tasks see it, with nothing of where it runs.

use std::sync::Arc;

use brooklet_engine::{Rejected, RejectedBy, Setup};
use brooklet_plan::Plan;

use crate::topics::TopicLimits;
use crate::writer::record_bytes;
use crate::{Job, Layout, Partition, Result, TaskId};

/// A notice that most records fail, say, goes by about this many of a task's latest.
const FINDINGS_MEMORY: u64 = 10_000;

pub(super) struct Program {
    pub(super) plan: Arc<Plan>,
    pub(super) setup: Arc<Setup>,
    pub(super) layout: Layout,
    pub(super) revision: u64,
    modules: Vec<String>,
    /// One for each sink, then the dead-letter topic's and the late topic's.
    limits: Vec<TopicLimits>,
}

impl Program {
    pub(super) fn of(job: &Job) -> Result<Program> {
        let Job { cluster, plan, layout, revision, modules, .. } = job;
        let limits = |topic: &str| cluster.topic_limits(topic);
        Program::new(plan.clone(), layout.clone(), *revision, modules.clone(), limits)
    }

    pub(super) fn new(
        plan: Arc<Plan>,
        layout: Layout,
        revision: u64,
        modules: Vec<String>,
        limits_of: impl Fn(&str) -> Result<TopicLimits>,
    ) -> Result<Program> {
        let sinks = &plan.pipeline.sinks;
        let rejects = [layout.dead_letter_topic(), layout.late_topic()];
        let topics = sinks.iter().map(|sink| &sink.topic).chain(&rejects);
        let limits = topics.map(|topic| limits_of(topic)).collect::<Result<Vec<_>>>()?;
        let setup = Arc::new(Setup {
            plan: plan.clone(),
            task_counts: plan.stages.iter().map(|stage| layout.tasks_of(&stage.name)).collect(),
            sink_bytes: (limits[..sinks.len()].iter())
                .map(|sink| record_bytes(sink.message_bytes))
                .collect(),
            traced: Vec::new(),
            findings_memory: FINDINGS_MEMORY,
        });
        Ok(Program { plan, setup, layout, revision, modules, limits })
    }

    pub(super) fn sink_limits(&self, sink: usize) -> TopicLimits {
        self.limits[sink]
    }

    /// The dead-letter and the late topic, each with the largest record that it takes.
    pub(super) fn reject_topics(&self) -> [(String, usize); 2] {
        let bytes = |index: usize| record_bytes(self.limits[index].message_bytes);
        let first = self.plan.pipeline.sinks.len();
        [
            (self.layout.dead_letter_topic(), bytes(first)),
            (self.layout.late_topic(), bytes(first + 1)),
        ]
    }

    pub(super) fn smallest_message_bytes(&self) -> usize {
        self.limits.iter().map(|limits| limits.message_bytes).min().unwrap_or(usize::MAX)
    }

    pub(super) fn changelog_of(&self, (stage, number): TaskId) -> Partition {
        (self.layout.changelog(&self.plan.stages[stage].name).into(), number)
    }

    pub(super) fn inbox_of(&self, (stage, number): TaskId) -> Option<Partition> {
        let stage = &self.plan.stages[stage];
        stage.has_inbox().then(|| (self.layout.inbox(&stage.name).into(), number))
    }

    /// The task whose changelog this is.
    pub(super) fn task_of(&self, (topic, number): &Partition) -> Option<TaskId> {
        let mut stages = self.plan.stages.iter();
        let stage = stages.position(|stage| *self.layout.changelog(&stage.name) == **topic)?;
        (*number < self.setup.task_counts[stage]).then_some((stage, *number))
    }

    pub(super) fn sign(&self, rejected: &mut Rejected, (stage, task): TaskId) {
        let mut functions = self.plan.functions.iter().zip(&self.modules);
        let used = functions.find(|(function, _)| function.step == rejected.step);
        rejected.author = Some(RejectedBy {
            generation: self.layout.generation().into(),
            stage: self.plan.stages[stage].name.clone(),
            task,
            revision: self.revision,
            module: used.map(|(_, module)| module.clone()),
        });
    }

    /// The task that wrote a dead letter, unless that was before a reset.
    pub(super) fn author_of(&self, letter: &Rejected) -> Option<TaskId> {
        let author = letter.author.as_ref()?;
        let stage = self.plan.stages.iter().position(|stage| stage.name == author.stage)?;
        (author.generation == self.layout.generation()).then_some((stage, author.task))
    }
}
