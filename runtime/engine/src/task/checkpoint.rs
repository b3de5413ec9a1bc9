use std::collections::BTreeMap;

use brooklet_record::time::Time;
use brooklet_record::wire::Malformed;
use serde::{Deserialize, Serialize};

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
    /// The source's watermark.
    pub(super) watermark: Time,
    /// The highest time read, by topic and partition.
    pub(super) highest: BTreeMap<String, BTreeMap<u32, Time>>,
    pub(super) nodes: BTreeMap<String, NodeCheckpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NodeCheckpoint {
    pub(super) incoming: Time,
    pub(super) outgoing: Time,
    /// How many state entries its backlog fills.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) backlog: usize,
    /// For an inbox: each sender's stage, task and progress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) senders: Vec<(u32, u32, Progress)>,
}

impl Checkpoint {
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
