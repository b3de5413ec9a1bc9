//! Writes input, each record once even if the broker restarts meanwhile.

use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::ClientContext;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;

use crate::site::Site;
use crate::stop::{self, PATIENCE, wait_for};

const SETTINGS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    // As the sinks have it, so that a key has the same partition going in and coming out.
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("delivery.report.only.error", "true"),
];

struct StopOnLoss;

impl ClientContext for StopOnLoss {}

impl ProducerContext for StopOnLoss {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            drop(stop::all_on_error::<()>(Err(anyhow!("input was not written: {error}"))));
        }
    }
}

pub(crate) struct Feed(BaseProducer<StopOnLoss>);

impl Site {
    /// It never gives a record up, since nobody could then say whether the broker has it.
    pub(crate) fn feed(&self) -> Result<Feed> {
        let mut config = self.client(&SETTINGS);
        // With more, a new leader may refuse one out of order, and librdkafka then repeats others.
        config.set("max.in.flight.requests.per.connection", "1");
        Ok(Feed(config.set("message.timeout.ms", "0").create_with_context(StopOnLoss)?))
    }

    /// Writes in one transaction, so that nodes which already run meet a whole backlog at once.
    pub(crate) fn load_backlog(&self, write: impl FnOnce(&Feed) -> Result<()>) -> Result<()> {
        let mut config = self.client(&SETTINGS);
        config.set("transactional.id", "backlog").set("transaction.timeout.ms", "900000");
        config.set("linger.ms", "200").set("queue.buffering.max.messages", "500000");
        let feed = Feed(config.create_with_context(StopOnLoss)?);
        feed.0.init_transactions(PATIENCE)?;
        feed.0.begin_transaction()?;
        write(&feed)?;
        feed.flush()?;
        Ok(feed.0.commit_transaction(PATIENCE)?)
    }
}

impl Feed {
    /// The record's timestamp is the present.
    pub(crate) fn send(
        &self,
        topic: &str,
        partition: Option<u32>,
        key: &str,
        value: &str,
    ) -> Result<()> {
        self.write(topic, partition, Some(key), value)
    }

    pub(crate) fn write(
        &self,
        topic: &str,
        partition: Option<u32>,
        key: Option<&str>,
        value: &str,
    ) -> Result<()> {
        let try_send = || {
            stop::check()?;
            let record = BaseRecord::to(topic).payload(value);
            match self.0.send(BaseRecord {
                partition: partition.map(u32::cast_signed),
                key,
                ..record
            }) {
                Ok(()) => Ok(Some(())),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    self.0.poll(Duration::ZERO);
                    Ok(None)
                }
                Err((error, _)) => Err(error.into()),
            }
        };
        try_send()?.map_or_else(|| wait_for("Kafka to take more input", try_send), Ok)
    }

    pub(crate) fn flush(&self) -> Result<()> {
        wait_for("Kafka to acknowledge the input", || {
            Ok(self.0.flush(Duration::from_millis(100)).ok())
        })?;
        stop::check()
    }
}
