//! The records of a changelog partition, which holds one task.
//!
//! The key `0x00` holds the task's checkpoint, as JSON. Every other key is `0x01` and a key of the
//! task's state. Each partition gets its first checkpoint when the topic is made, so one that has
//! none has lost its contents.

use std::collections::BTreeMap;

use brooklet_engine::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::Partition;

/// The version of the changelog's records and of the state entries in them.
pub const CHANGELOG_FORMAT: u32 = 2;

pub(crate) const CHECKPOINT_KEY: &[u8] = &[0];
pub(crate) const STATE_PREFIX: &[u8] = &[1];

/// Where a task stood at a commit. The group's offsets are only a copy of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Committed {
    pub(crate) format: u32,
    pub(crate) revision: u64,
    /// The next offset to read, by topic and partition.
    pub(crate) offsets: BTreeMap<String, BTreeMap<u32, i64>>,
    /// By partition of the dead-letter topic: it has taken back its letters below this offset.
    pub(crate) redriven: BTreeMap<u32, i64>,
    /// How many entries its state has, by which a restore knows that none is missing.
    pub(crate) entries: u64,
    /// It has stopped waiting for the stages that bring it a table.
    #[serde(default)]
    pub(crate) released: bool,
    /// It has once handled all of its input, and given the results.
    pub(crate) loaded: bool,
    pub(crate) task: Checkpoint,
}

impl Committed {
    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a checkpoint is plain data")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Committed, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable = |error| format!("its checkpoint is unreadable: {error}");
        match serde_json::from_slice::<Versioned>(bytes).map_err(unreadable)?.format {
            // One flag stood for both. Its entries need no change: format 2 only adds to them.
            1 => (serde_json::from_slice(bytes).map_err(unreadable))
                .map(|old: Committed| Committed { released: old.loaded, ..old }),
            CHANGELOG_FORMAT => serde_json::from_slice(bytes).map_err(unreadable),
            other => Err(format!(
                "it has format {other}, and this release reads up to format {CHANGELOG_FORMAT}; upgrade this node"
            )),
        }
    }

    pub(crate) fn positions(&self) -> BTreeMap<Partition, i64> {
        let of_topic = |(topic, offsets): (&String, &BTreeMap<u32, i64>)| {
            offsets
                .iter()
                .map(|(number, offset)| ((topic.as_str().into(), *number), *offset))
                .collect::<Vec<_>>()
        };
        self.offsets.iter().flat_map(of_topic).collect()
    }

    pub(crate) fn set_position(&mut self, (topic, number): &Partition, offset: i64) {
        self.offsets.entry(topic.to_string()).or_default().insert(*number, offset);
    }
}
