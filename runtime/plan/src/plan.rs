//! What the planner makes of a pipeline.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_record::fields::Spelling;
use brooklet_sql::Clause;
use serde::{Deserialize, Serialize};

use crate::definition::{FunctionLimits, FunctionName, Pipeline, Source};
use crate::former_names::FormerNames;
use crate::{FunctionInfo, Node, Operation};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub pipeline: Pipeline,
    /// Whoever runs a task supplies one instance of each, in this order.
    pub functions: Vec<FunctionUse>,
    /// The first stages are those of the sources, in the sources' order.
    pub stages: Vec<Stage>,
    pub keys: KeyRules,
    pub(crate) former_names: FormerNames,
    /// By node: the topics and patterns that it no longer reads, and may hold records of.
    pub(crate) former_inputs: BTreeMap<String, BTreeSet<String>>,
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
    /// Where a clause stands in the place of a module's function.
    pub sql: Option<SqlUse>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SqlUse {
    pub clause: Clause,
    /// The fields that it reads.
    pub fields: Vec<String>,
    /// What its state is kept under.
    pub(crate) aggregates: Vec<String>,
    #[serde(default)]
    pub(crate) keeps_values_apart: bool,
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
    /// The stages that must have taken in those tables' rows too, before its source is first read.
    pub looks_up_in: BTreeSet<usize>,
    /// It keeps state by its source's own partitions. Only a plan for release 0.1.0's state does.
    pub trusts_partitions: bool,
    /// It takes all of one source's records, under the keys that they have in Kafka.
    pub is_in_place: bool,
    /// The stages that send it records under the keys by which they have them themselves. If it
    /// places keys as one of those does, that one's records stay in their worker.
    pub follows: Vec<usize>,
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

    /// The aggregate that a node folds for, before it sends.
    pub fn aggregate_behind(&self, node: &Node) -> Option<&Node> {
        let Operation::Send { stage, folds_for: Some(_), .. } = node.operation else { return None };
        let mut of_step = self.stages[stage].nodes.iter().filter(|it| it.step == node.step);
        of_step.find(|it| matches!(it.operation, Operation::Aggregate(_)))
    }

    /// The stages whose records may give results in `stage`. A broadcast table's give none.
    pub fn causes_of(&self, stage: usize) -> impl Iterator<Item = usize> {
        let sends_there = move |node: &Node| matches!(node.operation, Operation::Send { stage: to, broadcast: false, .. } if to == stage);
        self.stages[stage]
            .upstream()
            .filter(move |from| self.stages[*from].nodes.iter().any(sends_there))
    }
}

impl Stage {
    /// Whether it has a repartition topic to read.
    pub fn has_inbox(&self) -> bool {
        self.upstream().next().is_some()
    }

    /// Whether any of its steps remembers records.
    pub fn has_state(&self) -> bool {
        self.nodes.iter().any(Node::has_state)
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
    pub has_joined_tuples: bool,
}
