//! Creating, describing and deleting topics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brooklet_plan::definition::TopicSpec;
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::time::Span;
use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use crate::cluster::REQUEST_TIMEOUT;
use crate::{Cluster, Error, Partition, Result};

/// What a topic will take, and how long it keeps it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicConfig {
    pub message_bytes: usize,
    pub retention: Option<Span>,
    /// How long compaction keeps a delete.
    pub deletes_kept: Option<Span>,
}

impl TopicConfig {
    /// The largest record that fits in one of its messages.
    pub fn record_bytes(&self) -> usize {
        /// Room that a message needs beyond its key, value and headers: its batch's header, its own
        /// framing, a window's headers, and what compression adds to bytes that it cannot shrink.
        const FRAMING_BYTES: usize = 320;
        let framing = FRAMING_BYTES + self.message_bytes / 4096;
        self.message_bytes.saturating_sub(framing).min(RECORD_BYTES.get())
    }
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(3 * REQUEST_TIMEOUT))
        .operation_timeout(Some(2 * REQUEST_TIMEOUT))
}

fn new_topic<'a>(name: &'a str, spec: &'a TopicSpec) -> NewTopic<'a> {
    let or_brokers_default = |count: Option<u32>| count.map_or(-1, |count| count as i32);
    let replication = TopicReplication::Fixed(or_brokers_default(spec.replication));
    let topic = NewTopic::new(name, or_brokers_default(spec.partitions), replication);
    spec.config.iter().fold(topic, |topic, (name, value)| topic.set(name, value))
}

impl Cluster {
    /// Creates a topic unless it exists, and returns how many partitions it has.
    pub fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<u32> {
        Ok(self.ensure_topics(&[(name.to_owned(), spec.clone())])?[name])
    }

    pub fn ensure_topics(&self, wanted: &[(String, TopicSpec)]) -> Result<BTreeMap<String, u32>> {
        let mut existing = self.topics()?;
        let mut missing: BTreeMap<&str, &TopicSpec> = BTreeMap::new();
        for (name, spec) in wanted.iter().filter(|(name, _)| !existing.contains_key(name)) {
            missing.entry(name).or_insert(spec);
        }
        match self.embedded_broker() {
            Some(broker) => missing.iter().try_for_each(|(name, spec)| {
                broker.create_topic(name, spec.partitions.unwrap_or(1))
            })?,
            None if missing.is_empty() => {}
            None => self.create_topics(&missing)?,
        }
        // Brokers learn of a topic a moment after the controller has confirmed it.
        let deadline = Instant::now() + 2 * REQUEST_TIMEOUT;
        while let Some(name) = missing.keys().find(|name| !existing.contains_key(**name)) {
            if Instant::now() > deadline {
                return Err(Error::Unavailable(format!(
                    "Kafka created the topic {name:?}, and does not list it yet"
                )));
            }
            std::thread::sleep(Duration::from_millis(10));
            existing = self.topics()?;
        }
        Ok(existing)
    }

    fn create_topics(&self, specs: &BTreeMap<&str, &TopicSpec>) -> Result<()> {
        let topics: Vec<_> = specs.iter().map(|(name, spec)| new_topic(name, spec)).collect();
        for outcome in self.answer(block_on(self.admin().create_topics(&topics, &options())))? {
            let Err((name, code)) = outcome else { continue };
            let message = format!("Kafka did not create the topic {name:?}: {code}");
            match (code, specs.get(name.as_str())) {
                (RDKafkaErrorCode::TopicAlreadyExists, _) => {}
                (RDKafkaErrorCode::RequestTimedOut | RDKafkaErrorCode::NotController, _) => {
                    return Err(Error::Unavailable(message));
                }
                (RDKafkaErrorCode::InvalidConfig, Some(spec)) => {
                    return Err(Error::Refused(format!(
                        "{message}{}",
                        self.blame_setting(&name, spec)
                    )));
                }
                _ => return Err(Error::Refused(message)),
            }
        }
        Ok(())
    }

    /// The wrapper drops the broker's own words, so each setting is tried alone to find the wrong one.
    fn blame_setting(&self, name: &str, spec: &TopicSpec) -> String {
        let is_refused = |(setting, value): &(&String, &String)| {
            let topic = NewTopic { config: vec![(setting, value)], ..new_topic(name, spec) };
            let outcomes =
                block_on(self.admin().create_topics([&topic], &options().validate_only(true)));
            outcomes.is_ok_and(|outcomes| outcomes.iter().any(Result::is_err))
        };
        let refused = spec.config.iter().take(64).find(is_refused);
        refused.map_or_else(String::new, |(setting, value)| {
            format!("; it does not take {setting:?} = {value:?}")
        })
    }

    /// The embedded broker cannot delete; its topics go when it does.
    pub fn delete_topics(&self, names: &[String]) -> Result<()> {
        if names.is_empty() || self.embedded_broker().is_some() {
            return Ok(());
        }
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let outcomes = self.answer(block_on(self.admin().delete_topics(&names, &options())))?;
        match outcomes
            .into_iter()
            .filter_map(Result::err)
            .find(|(_, code)| *code != RDKafkaErrorCode::UnknownTopicOrPartition)
        {
            Some((name, code)) => {
                Err(Error::Unavailable(format!("Kafka did not delete the topic {name:?}: {code}")))
            }
            None => Ok(()),
        }
    }

    /// Asks Kafka to drop the records before these offsets. The next request makes up for a failure.
    pub fn purge(&self, before: &BTreeMap<Partition, i64>) {
        if !before.is_empty() && self.embedded_broker().is_none() {
            let mut list = TopicPartitionList::new();
            for ((topic, number), offset) in before {
                drop(list.add_partition_offset(
                    topic,
                    number.cast_signed(),
                    Offset::Offset(*offset),
                ));
            }
            drop(self.admin().delete_records(&list, &options()));
        }
    }

    /// Kafka's defaults stand in for what a broker does not tell.
    pub fn topic_config(&self, name: &str) -> Result<TopicConfig> {
        let mut limits = TopicConfig { message_bytes: 1 << 20, ..TopicConfig::default() };
        if self.embedded_broker().is_none() {
            let described = self.answer(block_on(
                self.admin().describe_configs(&[ResourceSpecifier::Topic(name)], &options()),
            ))?;
            for config in described.into_iter().flatten() {
                let text = |setting| config.get(setting).and_then(|entry| entry.value.as_deref());
                let deletes =
                    text("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
                limits.message_bytes = text("max.message.bytes")
                    .and_then(|bytes| bytes.parse().ok())
                    .unwrap_or(limits.message_bytes);
                limits.deletes_kept =
                    text("delete.retention.ms").and_then(|ms| ms.parse().ok()).map(Span);
                limits.retention = text("retention.ms")
                    .and_then(|ms| ms.parse().ok())
                    .filter(|ms| deletes && *ms >= 0)
                    .map(Span);
            }
        }
        Ok(limits)
    }
}
