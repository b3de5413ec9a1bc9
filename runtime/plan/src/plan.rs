//! What the planner makes of a pipeline.

use std::collections::BTreeSet;

use brooklet_record::fields::{Spelling, tuple};
use brooklet_record::limits::TASKS_PER_STAGE;
use brooklet_record::partitioner::partition_of;
use serde::{Deserialize, Serialize};

use crate::definition::{FunctionLimits, FunctionName, Pipeline, Source};
use crate::{FunctionInfo, Node, Operation};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub pipeline: Pipeline,
    /// Whoever runs a task supplies one instance of each, in this order.
    pub functions: Vec<FunctionUse>,
    /// The first stages are those of the sources, in the sources' order.
    pub stages: Vec<Stage>,
    pub keys: KeyRules,
}

/// A function as one source or step uses it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionUse {
    pub step: String,
    pub name: FunctionName,
    pub info: FunctionInfo,
    pub params: serde_json::Value,
    /// The step's inputs, which a record's side indexes.
    pub inputs: Vec<String>,
    pub limits: FunctionLimits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// The name of the source or step that it begins with.
    pub name: String,
    /// The source that it reads, as an index into the pipeline's.
    pub source: Option<usize>,
    /// The source stages whose clocks meet this one's at some step, itself included. Its idle
    /// partitions follow them. Empty if no step depends on this source's watermark.
    pub clock_peers: Vec<usize>,
    /// The stages that must have handled all of their input before its source is first read, or
    /// before it counts as loaded itself.
    pub waits_for: BTreeSet<usize>,
    /// Its state is keyed by its source's own partitioning, which therefore must not change.
    pub keyed_in_place: bool,
    /// All of its records have one key, so more tasks would have nothing to do.
    pub(crate) single_task: bool,
    /// A key of several fields goes to the task that state format 1 chose for it.
    pub(crate) routes_joined_tuples: bool,
    pub nodes: Vec<Node>,
}

impl Plan {
    pub fn source_of(&self, stage: usize) -> Option<&Source> {
        self.stages[stage].source.map(|source| &self.pipeline.sources[source])
    }

    /// The stages whose records may give results in `stage`. A broadcast table's give none.
    pub fn causes_of(&self, stage: usize) -> impl Iterator<Item = usize> {
        let sends_there = move |node: &Node| matches!(node.operation, Operation::Send { stage: to, broadcast: false, .. } if to == stage);
        self.stages[stage]
            .upstream()
            .filter(move |from| self.stages[*from].nodes.iter().any(sends_there))
    }

    /// How many tasks each stage gets, given the most partitions among each source's topics.
    pub fn task_counts(&self, partitions: impl Fn(&Source) -> u32) -> Vec<u32> {
        let mut counts: Vec<u32> = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let largest_input = match self.source_of(index) {
                Some(source) => partitions(source),
                None => {
                    stage.upstream().filter_map(|from| counts.get(from).copied()).max().unwrap_or(1)
                }
            };
            let count =
                if stage.single_task { 1 } else { self.pipeline.tasks.unwrap_or(largest_input) };
            counts.push(count.clamp(1, TASKS_PER_STAGE.get()));
        }
        counts
    }
}

impl Stage {
    /// The task, among `tasks`, that records of `key` are sent to.
    #[inline]
    pub fn task_of(&self, key: &[u8], tasks: u32) -> u32 {
        let joined = self.routes_joined_tuples.then(|| tuple::joined(key)).flatten();
        partition_of(joined.as_deref().unwrap_or(key), tasks)
    }

    /// Whether it has a repartition topic to read.
    pub fn has_inbox(&self) -> bool {
        self.upstream().next().is_some()
    }

    /// Whether any of its steps remembers records.
    pub fn has_state(&self) -> bool {
        self.nodes.iter().any(|node| node.operation.state_kind().is_some())
    }

    /// The stages that send to it. One may come twice.
    pub fn upstream(&self) -> impl Iterator<Item = usize> {
        let senders = self.nodes.iter().flat_map(|node| match &node.operation {
            Operation::Inbox { senders } => senders.as_slice(),
            _ => &[],
        });
        senders.map(|sender| sender.stage)
    }

    /// The sources and steps whose records come out in this stage, in order.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|node| node.ends_step).map(|node| node.step.as_str())
    }

    /// The sinks that it writes, as indexes into the pipeline's.
    pub fn sinks(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().filter_map(|node| match node.operation {
            Operation::Sink { sink } => Some(sink),
            _ => None,
        })
    }
}

/// How the keys in a pipeline's state are spelled. They stay so until a reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRules {
    pub spelling: Spelling,
    /// The state began in format 1, where a key of several fields was its parts joined by spaces.
    pub(crate) has_joined_tuples: bool,
}
