use std::collections::BTreeMap;

use brooklet_kafka::Partition;
use serde::{Deserialize, Serialize};

/// What an operator has asked of a pipeline. Giving the same orders again does nothing more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// Workers keep their tasks and state, and read nothing.
    pub paused: bool,
    /// By topic and partition: input below this offset, if it is gone, may be passed over.
    pub skip_to: BTreeMap<String, BTreeMap<u32, i64>>,
    /// By partition of the dead-letter topic: letters below this offset go back in, each once.
    pub redrive_to: BTreeMap<u32, i64>,
}

impl Orders {
    pub(crate) fn may_skip_to(&self, (topic, number): &Partition) -> i64 {
        self.skip_to.get(&**topic).and_then(|offsets| offsets.get(number)).copied().unwrap_or(0)
    }
}
