use std::collections::BTreeMap;

use brooklet_record::time::Time;
use brooklet_record::wire::Malformed;
use serde::{Deserialize, Serialize};

use crate::repartition::TaskSet;
use crate::{Counters, Findings, Progress, StepCounters};

/// What a task must remember beside its state. Everything is under a name, not a position, so that
/// a later revision can read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub counters: Counters,
    /// By source, step and sink.
    pub steps: BTreeMap<String, StepCounters>,
    #[serde(default)]
    pub findings: Findings,
    /// Records that were read, and had not been handled.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub waiting: usize,
    /// How many state entries its mailbox fills.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) mail: usize,
    /// The source's watermark.
    pub(crate) watermark: Time,
    /// The highest time read, by topic and partition.
    pub(crate) highest: BTreeMap<String, BTreeMap<u32, Time>>,
    pub(crate) nodes: BTreeMap<String, NodeCheckpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeCheckpoint {
    pub(crate) incoming: Time,
    pub(super) outgoing: Time,
    /// How many state entries its backlog fills.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) backlog: usize,
    /// For an inbox: the id of a stage, some of its tasks, and how far they have all come.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) senders: Vec<(u32, TaskSet, Progress)>,
    /// For a node that was added to a running pipeline: the highest time that had been read by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) missed_through: Option<Time>,
}

impl Checkpoint {
    /// Whether all of its source's partitions had ended.
    pub fn has_input_ended(&self) -> bool {
        self.watermark == Time::END
    }

    /// Refuses counts that no task can have reached, and that adding to might overflow.
    pub(super) fn check(&self) -> Result<(), Malformed> {
        let Counters { read, written, late, failed, skipped, missed, lost } = self.counters;
        let of_steps = self.steps.values().flat_map(|step| {
            let skipped = step.skipped.iter().map(|(_, count)| count);
            skipped.chain([
                step.given,
                step.late,
                step.failed,
                step.ambiguous_times,
                step.raised_timestamps,
            ])
        });
        let counts = of_steps.chain([read, written, late, failed, skipped, missed, lost]);
        match counts.max().is_some_and(|count| count > 1 << 56) {
            true => Err(Malformed("a count in its checkpoint is impossibly large".into())),
            false => Ok(()),
        }
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
