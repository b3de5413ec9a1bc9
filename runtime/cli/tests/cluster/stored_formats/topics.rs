//! Topics' records as JSON, byte for byte.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_kafka::Cluster;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::{Site, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const CHECKPOINT_KEY: &str = "%00";

/// By their full names.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Topics(pub(super) BTreeMap<String, Vec<Partition>>);

#[derive(Serialize, Deserialize)]
pub(super) struct Partition {
    /// The offset of the first record. Those before it had been consumed.
    first: i64,
    pub(super) records: Vec<Kept>,
}

/// All of its bytes are percent-encoded.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    key: Option<String>,
    value: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, Option<String>)>,
}

fn escape(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| percent_encode(bytes, ESCAPED).to_string())
}

fn unescape(text: &Option<String>) -> Option<Vec<u8>> {
    text.as_ref().map(|text| percent_decode_str(text).collect())
}

impl Topics {
    pub(super) fn from_json(text: &str) -> Topics {
        serde_json::from_str(text).unwrap()
    }

    /// Reads a topic, in place of any earlier copy. A repartition topic is read from where the
    /// checkpoints that are already here say that its tasks stand.
    pub(super) fn copy(&mut self, site: &Site, topic: &str) {
        let consumer: BaseConsumer = (site.client_config())
            .set("group.id", format!("{}-test-reader", site.name))
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "error")
            .create()
            .unwrap();
        let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
        let numbers = 0..metadata.topics()[0].partitions().len();
        let partitions = numbers.map(|number| {
            let first = self.place_in(topic, number).unwrap_or(0);
            Partition { first, records: read(&consumer, topic, number as i32, first) }
        });
        let partitions = partitions.collect();
        self.0.insert(topic.into(), partitions);
    }

    fn place_in(&self, topic: &str, number: usize) -> Option<i64> {
        let changelog = &self.0[&format!("{}.changelog", topic.strip_suffix(".repartition")?)];
        let mut records = changelog[number].records.iter();
        let checkpoint = records.rfind(|record| record.key.as_deref() == Some(CHECKPOINT_KEY));
        let checkpoint = unescape(&checkpoint.unwrap().value).unwrap();
        let checkpoint: Value = serde_json::from_slice(&checkpoint).unwrap();
        Some(checkpoint["offsets"][topic][number.to_string()].as_i64().unwrap())
    }

    /// Kafka gives each topic a new id, which takes the place of the old one in the checkpoints.
    pub(super) fn put_back(mut self, site: &Site) {
        for (topic, partitions) in &self.0 {
            let policy = if topic.ends_with(".changelog") { "compact" } else { "delete" };
            site.create_topic_named(topic, partitions.len() as i32, &[("cleanup.policy", policy)]);
        }
        let records = self.0.values_mut().flatten().flat_map(|partition| &mut partition.records);
        for record in records.filter(|record| record.key.as_deref() == Some(CHECKPOINT_KEY)) {
            record.renew_topic_ids(site);
        }
        let producer: BaseProducer =
            site.client_config().set("enable.idempotence", "true").create().unwrap();
        // If a task read one of these, it would fail.
        let consumed = Kept { value: Some("consumed".into()), ..Kept::default() };
        for (topic, partitions) in &self.0 {
            for (number, Partition { first, records }) in (0..).zip(partitions) {
                for record in (0..*first).map(|_| &consumed).chain(records) {
                    record.send(&producer, topic, number);
                }
            }
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Each task's changelog, under the name of its local store.
    pub(super) fn changelogs(&self) -> impl Iterator<Item = (String, &Partition)> {
        let changelogs = self.0.iter().filter(|(name, _)| name.ends_with(".changelog"));
        changelogs.flat_map(|(topic, partitions)| {
            (0..).zip(partitions).map(move |(number, it)| (format!("{topic}/{number}"), it))
        })
    }
}

impl Partition {
    /// A changelog's entries as they were at `checkpoint`.
    pub(super) fn state_at(&self, checkpoint: &[u8]) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let checkpoint = escape(Some(checkpoint));
        let end = self.records.iter().rposition(|record| record.value == checkpoint);
        let mut state = BTreeMap::new();
        for record in &self.records[..end.expect("the changelog has the store's checkpoint")] {
            match (&unescape(&record.key).unwrap()[..], unescape(&record.value)) {
                ([1, key @ ..], Some(value)) => drop(state.insert(key.to_vec(), value)),
                ([1, key @ ..], None) => drop(state.remove(key)),
                _ => {}
            }
        }
        state
    }
}

pub(super) fn id_of(site: &Site, topic: &str) -> String {
    let cluster = Cluster::connect(&site.brokers, BTreeMap::new()).unwrap();
    let id = wait_for("the topic's id", || cluster.topic_id(topic).unwrap(), Option::is_some);
    id.unwrap().to_string()
}

impl Kept {
    fn renew_topic_ids(&mut self, site: &Site) {
        let checkpoint: Value = serde_json::from_slice(&unescape(&self.value).unwrap()).unwrap();
        for (topic, logs) in checkpoint["logs"].as_object().into_iter().flatten() {
            for old in logs.as_object().unwrap().values().filter_map(|log| log[0].as_str()) {
                self.value = self.value.take().map(|text| text.replace(old, &id_of(site, topic)));
            }
        }
    }

    fn send(&self, producer: &BaseProducer, topic: &str, partition: i32) {
        let (key, value) = (unescape(&self.key), unescape(&self.value));
        let headers = self.headers.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
            headers.insert(Header { key, value: unescape(value).as_ref() })
        });
        let record =
            BaseRecord { key: key.as_ref(), payload: value.as_ref(), ..BaseRecord::to(topic) };
        let sent = producer.send(record.partition(partition).headers(headers));
        sent.map_err(|(error, _)| error).unwrap();
    }
}

fn read(consumer: &BaseConsumer, topic: &str, partition: i32, first: i64) -> Vec<Kept> {
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(topic, partition, Offset::Offset(first)).unwrap();
    consumer.assign(&assignment).unwrap();
    let mut records = Vec::new();
    loop {
        let message = match consumer.poll(PATIENCE).unwrap() {
            Err(KafkaError::PartitionEOF(_)) => return records,
            message => message.expect("if the node purged these first, make the fixtures again"),
        };
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        records.push(Kept {
            key: escape(message.key()),
            value: escape(message.payload()),
            headers: headers.map(|header| (header.key.into(), escape(header.value))).collect(),
        });
    }
}
