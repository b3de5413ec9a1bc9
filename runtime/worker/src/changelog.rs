//! The records of a changelog partition, which holds one task.
//!
//! The key `0x00` holds the task's checkpoint, as JSON. Every other key is `0x01` and a key of the
//! task's state. Each partition gets its first checkpoint when the topic is made, so one that has
//! none has lost its contents.

use std::collections::BTreeMap;

use brooklet_engine::{Activity, Checkpoint};
use brooklet_kafka::{Partition, Position, TopicUuid};
use brooklet_record::time::Time;
use serde::{Deserialize, Serialize};

/// The version of the changelog's records and of the state entries in them.
pub const CHANGELOG_FORMAT: u32 = 2;

pub const CHECKPOINT_KEY: &[u8] = &[0];
pub const STATE_PREFIX: &[u8] = &[1];

/// By topic, and then by the number of its partition.
type ByPartition<T> = BTreeMap<String, BTreeMap<u32, T>>;

/// Where a task stood at a commit. The group's offsets are only a copy of this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    pub format: u32,
    pub revision: u64,
    /// The next offset to read, by topic and partition.
    pub offsets: ByPartition<i64>,
    /// The topic's id and the leader epoch that go with each of those offsets, where Kafka told.
    #[serde(default)]
    pub logs: ByPartition<(Option<TopicUuid>, Option<i32>)>,
    /// For a source with an `end`: the offset before which each partition ends, once that is known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ends: ByPartition<i64>,
    /// For a table's source: it has read all that had been written by then.
    #[serde(default)]
    pub level_at: Option<Time>,
    /// The id of the dead-letter topic.
    #[serde(default)]
    pub redriven_in: Option<TopicUuid>,
    /// By partition of the dead-letter topic: it has taken back its letters below this offset.
    pub redriven: BTreeMap<u32, i64>,
    /// How many entries its state has, by which a restore knows that none is missing.
    pub entries: u64,
    /// It has stopped waiting for the stages that bring it a table.
    #[serde(default)]
    pub released: bool,
    /// It has once handled all of its input, and given the results.
    pub loaded: bool,
    /// No more input will come, and it has given all of its results.
    #[serde(default)]
    pub finished: bool,
    #[serde(default, skip_serializing_if = "Seal::is_open")]
    pub seal: Seal,
    pub task: Checkpoint,
}

/// How far a task has come to a stop for a move. Each field is the id of the order to do so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// It has given all that its input so far causes, and gives no more.
    pub drained_for: Option<u64>,
    /// Its state is final too.
    pub sealed_for: Option<u64>,
}

impl Seal {
    pub(crate) fn is_open(&self) -> bool {
        self.drained_for.is_none()
    }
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

    pub fn positions(&self) -> impl Iterator<Item = (Partition, Position)> {
        self.offsets.iter().flat_map(|(topic, offsets)| {
            let (name, logs) = (std::sync::Arc::<str>::from(&**topic), self.logs.get(topic));
            offsets.iter().map(move |(number, &offset)| {
                let log = logs.and_then(|logs| logs.get(number));
                let (topic_id, leader_epoch) = log.copied().unwrap_or_default();
                ((name.clone(), *number), Position { offset, topic_id, leader_epoch })
            })
        })
    }

    pub(crate) fn end_of(&self, (topic, number): &Partition) -> Option<i64> {
        self.ends.get(&**topic)?.get(number).copied()
    }

    pub(crate) fn set_end(&mut self, (topic, number): &Partition, end: i64) {
        self.ends.entry(topic.to_string()).or_default().insert(*number, end);
    }

    pub fn set_position(&mut self, (topic, number): &Partition, position: Position) {
        let Position { offset, topic_id, leader_epoch } = position;
        self.offsets.entry(topic.to_string()).or_default().insert(*number, offset);
        if topic_id.is_some() || leader_epoch.is_some() {
            let logs = self.logs.entry(topic.to_string()).or_default();
            logs.insert(*number, (topic_id, leader_epoch));
        }
    }
}

/// What a task tells the others, as the metadata of its changelog's offset in the group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub activity: Activity,
    /// The lowest time among its partitions that have a backlog.
    pub behind: Option<Time>,
    pub loaded: bool,
    #[serde(default)]
    pub finished: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drained_for: Option<u64>,
}

impl Note {
    pub fn encode(self) -> String {
        serde_json::to_string(&self).expect("a note is plain data")
    }

    /// A task that has not been heard from holds everything back.
    pub fn decode(text: Option<&String>) -> Note {
        let unknown = Note { activity: Activity::UNKNOWN, ..Note::default() };
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(unknown)
    }
}
