use std::collections::BTreeMap;

use brooklet_kafka::TopicUuid;
use brooklet_record::time::Time;

/// What an operator has asked of a pipeline. Giving the same orders again does nothing more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    /// Rises with every change.
    pub serial: u64,
    /// Workers bring their tasks to a stop, for a move. It is the serial that first said so.
    pub seal: Option<u64>,
    /// Workers keep their tasks and state, and read nothing.
    pub paused: bool,
    /// By source topic.
    pub written_off: BTreeMap<String, WrittenOff>,
    pub written_off_at: Time,
    /// By partition of the dead-letter topic: letters below this offset go back in, each once.
    pub redrive_to: BTreeMap<u32, i64>,
    /// The id of that topic.
    pub redrive_in: Option<TopicUuid>,
}

impl Orders {
    /// Records that are on their way must arrive before a move, even during a pause.
    pub(crate) fn stops_work(&self) -> bool {
        self.paused && self.seal.is_none()
    }
}

/// A topic as it was when an operator gave up what it had lost. A later loss needs another order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WrittenOff {
    pub topic_id: Option<TopicUuid>,
    /// By partition. A log is truncated only under a new leader epoch.
    pub leader_epochs: Vec<i32>,
    pub beginnings: BTreeMap<u32, i64>,
}
