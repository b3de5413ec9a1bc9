//! The records of a changelog partition, which holds one task.
//!
//! The key `0x00` holds the task's checkpoint, as JSON. Every other key is `0x01` and a key of the
//! task's state. Each partition gets its first checkpoint when the topic is made, so one that has
//! none has lost its contents.

use std::collections::BTreeMap;

use brooklet_engine::{Activity, Checkpoint};
use brooklet_record::time::Time;
use serde::{Deserialize, Serialize};

/// As in `brooklet_kafka`. This file stands alone, so that a fuzz target can include it.
type Partition = (std::sync::Arc<str>, u32);

/// The version of the changelog's records and of the state entries in them.
pub const CHANGELOG_FORMAT: u32 = 2;

pub const CHECKPOINT_KEY: &[u8] = &[0];
pub const STATE_PREFIX: &[u8] = &[1];

/// Where a task stood at a commit. The group's offsets are only a copy of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    pub format: u32,
    pub revision: u64,
    /// The next offset to read, by topic and partition.
    pub offsets: BTreeMap<String, BTreeMap<u32, i64>>,
    /// By partition of the dead-letter topic: it has taken back its letters below this offset.
    pub redriven: BTreeMap<u32, i64>,
    /// How many entries its state has, by which a restore knows that none is missing.
    pub entries: u64,
    /// It has stopped waiting for the stages that bring it a table.
    #[serde(default)]
    pub released: bool,
    /// It has once handled all of its input, and given the results.
    pub loaded: bool,
    pub task: Checkpoint,
}

impl Committed {
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a checkpoint is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Committed, String> {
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

    pub fn positions(&self) -> BTreeMap<Partition, i64> {
        let of_topic = |(topic, offsets): (&String, &BTreeMap<u32, i64>)| {
            offsets
                .iter()
                .map(|(number, offset)| ((topic.as_str().into(), *number), *offset))
                .collect::<Vec<_>>()
        };
        self.offsets.iter().flat_map(of_topic).collect()
    }

    pub fn set_position(&mut self, (topic, number): &Partition, offset: i64) {
        self.offsets.entry(topic.to_string()).or_default().insert(*number, offset);
    }
}

/// What a task tells the others, as the metadata of its changelog's offset in the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub activity: Activity,
    /// The lowest time among its partitions that have a backlog.
    pub behind: Option<Time>,
    pub loaded: bool,
}

impl Note {
    pub fn encode(self) -> String {
        serde_json::to_string(&self).expect("a note is plain data")
    }

    /// A task that has not been heard from holds everything back.
    pub fn decode(text: Option<&String>) -> Note {
        let unknown = Note { activity: Activity::UNKNOWN, behind: None, loaded: false };
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(unknown)
    }
}
