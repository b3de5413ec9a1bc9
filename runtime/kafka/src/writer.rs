//! Writing records to a topic, outside any pipeline.

use std::time::Duration;

use brooklet_engine::batch::{Row, WindowStamp, headers};
use brooklet_engine::limits::{RECORD_BYTES, STATE_VALUE_BYTES};
use rdkafka::ClientConfig;
use rdkafka::types::RDKafkaErrorCode;

use crate::native::{Fault, Producer};
use crate::{Cluster, Error, Result};

/// Room that a message needs beyond its key, value and headers: its batch's header, its own
/// framing, a window's headers, and what compression adds to bytes that it cannot shrink.
const FRAMING_BYTES: usize = 320;

/// The largest message on Brooklet's own topics: a full record, with whatever it is packed beside.
pub(crate) fn internal_message_bytes() -> usize {
    // Never less than with the default limits, under which the topics may have been written.
    2 * RECORD_BYTES.get().max(STATE_VALUE_BYTES.get()).max(16 << 20) + (2 << 20)
}

/// The largest record that fits in a message of `message_bytes`.
pub(crate) fn record_bytes(message_bytes: usize) -> usize {
    message_bytes.saturating_sub(FRAMING_BYTES + message_bytes / 4096).min(RECORD_BYTES.get())
}

/// A batch of several records is refused whole if it passes a topic's limit, so batches stay under
/// `smallest_limit`.
pub(crate) fn producer_config(
    cluster: &Cluster,
    smallest_limit: usize,
    defaults: &[(&str, &str)],
) -> ClientConfig {
    let (batch, message) = (
        record_bytes(smallest_limit).clamp(1, 256 << 10).to_string(),
        internal_message_bytes().to_string(),
    );
    let common = [
        ("enable.idempotence", "true"),
        // The Java client's choice, so that sinks line up with topics that it wrote.
        ("partitioner", "murmur2_random"),
        ("compression.type", "lz4"),
        ("batch.size", &batch),
        ("message.max.bytes", &message),
        ("queue.buffering.max.kbytes", "49152"),
        ("queue.buffering.max.messages", "50000"),
    ];
    cluster.config(&[&common, defaults].concat())
}

/// Appends the headers that tell a result's window.
pub(crate) fn push_window(packed: &mut Vec<u8>, window: WindowStamp) {
    headers::push(packed, b"window-start", Some(window.start.0.to_string().as_bytes()));
    headers::push(packed, b"window-end", Some(window.end.0.to_string().as_bytes()));
    headers::push(packed, b"window-final", Some(if window.is_final { b"true" } else { b"false" }));
}

pub struct Writer {
    topic: String,
    max_bytes: usize,
    producer: Producer,
}

impl Cluster {
    pub fn writer(&self, topic: &str) -> Result<Writer> {
        self.partitions(topic)?;
        let limit = self.topic_limits(topic)?.message_bytes;
        let producer =
            Producer::new(producer_config(self, limit, &[("message.timeout.ms", "30000")]))?;
        Ok(Writer { topic: topic.into(), max_bytes: record_bytes(limit), producer })
    }
}

impl Writer {
    /// The largest record that the topic takes, counting key, value and headers.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// Queues a record, waiting while the queue is full. One without a time gets the present.
    pub fn send(&mut self, row: &Row<'_>, partition: Option<u32>) -> Result<()> {
        if row.bytes() > self.max_bytes {
            return Err(Error::Refused(format!(
                "a record has {} bytes, and topic {:?} takes {}; raise the topic's max.message.bytes",
                row.bytes(),
                self.topic,
                self.max_bytes
            )));
        }
        let mut packed = row.headers.to_vec();
        row.stamp.window.into_iter().for_each(|window| push_window(&mut packed, window));
        // To the library 0 means the present, and Kafka has no earlier times.
        let timestamp = row.stamp.time.finite().map_or(0, |millis| millis.max(1));
        self.producer
            .send(&self.topic, partition, timestamp, &Row { headers: &packed, ..*row })
            .map_err(classify)
    }

    /// Waits until every record is acknowledged, and fails if any was refused.
    pub fn flush(&mut self) -> Result<()> {
        self.producer.flush(Duration::from_secs(35)).map_err(classify)
    }
}

/// Whether the broker would refuse the same records again.
pub(crate) fn is_lasting(fault: &Fault) -> bool {
    use RDKafkaErrorCode as Code;
    matches!(
        fault.code,
        Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::InvalidTransactionTimeout
    )
}

fn classify(fault: Fault) -> Error {
    if is_lasting(&fault) || fault.code == RDKafkaErrorCode::UnknownPartition {
        Error::Refused(fault.message)
    } else {
        fault.into()
    }
}
