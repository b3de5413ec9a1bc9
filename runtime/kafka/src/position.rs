//! A place in a partition, with what shows that the log is still the one that was read.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Kafka's id of a topic, which alone tells it from an earlier topic of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TopicUuid(pub [u8; 16]);

impl TopicUuid {
    /// Brokers before Kafka 2.8 have none.
    pub(crate) fn announced(id: Uuid) -> Option<TopicUuid> {
        (!id.is_nil()).then(|| TopicUuid(id.into_bytes()))
    }

    /// An id that is not known differs from none.
    pub fn differ(one: Option<TopicUuid>, other: Option<TopicUuid>) -> bool {
        one.zip(other).is_some_and(|(one, other)| one != other)
    }
}

/// As Kafka's own tools show it.
impl fmt::Display for TopicUuid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl From<TopicUuid> for String {
    fn from(id: TopicUuid) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for TopicUuid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<TopicUuid, &'static str> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(TopicUuid).ok_or("a topic's id is malformed")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Of the next record to read.
    pub offset: i64,
    pub topic_id: Option<TopicUuid>,
    /// Of the record before it. If the log's records of that epoch end below `offset`, the log
    /// has been truncated since.
    pub leader_epoch: Option<i32>,
}

impl From<i64> for Position {
    fn from(offset: i64) -> Position {
        Position { offset, ..Position::default() }
    }
}
