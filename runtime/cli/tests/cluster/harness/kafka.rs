//! Writes and reads topics with plain clients, so that Brooklet's own do not vouch for themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, DeliveryResult, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use serde_json::Value;

use super::{Site, run, wait_for};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A record to write. Without a partition, its key is hashed as the Java client does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outgoing {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) time: Option<i64>,
    pub(crate) partition: Option<i32>,
}

pub(crate) fn record(key: &str, time: i64, value: impl AsRef<[u8]>) -> Outgoing {
    let value = Some(value.as_ref().into());
    Outgoing { key: Some(key.into()), value, time: Some(time), partition: None }
}

impl Outgoing {
    pub(crate) fn on_partition(self, partition: i32) -> Outgoing {
        Outgoing { partition: Some(partition), ..self }
    }
}

/// A record that was read.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) time: Option<i64>,
    pub(crate) partition: i32,
    pub(crate) headers: BTreeMap<String, String>,
}

impl Stored {
    pub(crate) fn key_text(&self) -> String {
        text(self.key.as_deref())
    }

    /// Null for a delete.
    pub(crate) fn json(&self) -> Value {
        self.value.as_ref().map_or(Value::Null, |value| serde_json::from_slice(value).unwrap())
    }

    fn of(message: &BorrowedMessage<'_>) -> Stored {
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        Stored {
            key: message.key().map(Into::into),
            value: message.payload().map(Into::into),
            time: message.timestamp().to_millis(),
            partition: message.partition(),
            headers: headers.map(|header| (header.key.into(), text(header.value))).collect(),
        }
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Stored { time, partition, headers, .. } = self;
        let (key, value) = (self.key_text(), text(self.value.as_deref()));
        write!(f, "{key}={value} at {time:?} in {partition} {headers:?}")
    }
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into()
}

/// Delivery reports are served on the test's own thread, so a refusal fails the test.
struct MustDeliver;

impl ClientContext for MustDeliver {}

impl ProducerContext for MustDeliver {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            assert!(std::thread::panicking(), "a record was not delivered: {error}");
        }
    }
}

impl Site {
    pub(crate) fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub(crate) fn create_topic(&self, short: &str, partitions: i32, config: &[(&str, &str)]) {
        self.create_topic_named(&self.topic(short), partitions, config);
    }

    pub(crate) fn create_topic_named(&self, name: &str, partitions: i32, config: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = config.into();
        let mut outcomes = self.administer(async |admin, options| {
            admin.create_topics([&topic], options).await.unwrap()
        });
        outcomes.remove(0).unwrap();
        let short = name.strip_prefix(&self.topic("")).unwrap_or(name);
        wait_for("the topic to show", || self.topics(), |topics| topics.contains(short));
    }

    pub(crate) fn grow(&self, short: &str, partitions: usize) {
        let topic = self.topic(short);
        self.administer(async |admin, options| {
            admin
                .create_partitions([&NewPartitions::new(&topic, partitions)], options)
                .await
                .unwrap()
        });
    }

    pub(crate) fn delete_topic(&self, short: &str) {
        let name = self.topic(short);
        self.administer(async |admin, options| {
            admin.delete_topics(&[&name], options).await.unwrap()
        });
        wait_for("the topic to go", || self.topics(), |topics| !topics.contains(short));
    }

    pub(crate) fn topic_setting(&self, name: &str, setting: &str) -> String {
        let mut described = self.administer(async |admin, options| {
            admin.describe_configs([&ResourceSpecifier::Topic(name)], options).await.unwrap()
        });
        described.remove(0).unwrap().get(setting).unwrap().value.clone().unwrap()
    }

    /// Replaces all of a topic's own settings.
    pub(crate) fn configure_topic(&self, name: &str, settings: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(name));
        change.entries.extend(settings.iter().copied());
        let mut outcomes = self.administer(async |admin, options| {
            admin.alter_configs([&change], options).await.unwrap()
        });
        outcomes.remove(0).unwrap();
    }

    /// Deletes the records of a topic's first partition below `offset`.
    pub(crate) fn delete_records(&self, name: &str, offset: i64) {
        self.delete_records_of(name, 0, offset);
    }

    pub(crate) fn delete_records_of(&self, name: &str, partition: i32, offset: i64) {
        let mut before = TopicPartitionList::new();
        before.add_partition_offset(name, partition, Offset::Offset(offset)).unwrap();
        let consumer: BaseConsumer = self.client_config().create().unwrap();
        // A change of the topic's policy may take a moment to arrive.
        let delete = || {
            self.administer(async |admin, options| admin.delete_records(&before, options).await)
                .ok();
            consumer.fetch_watermarks(name, partition, TIMEOUT).unwrap().0
        };
        wait_for("the records to go", delete, |beginning| *beginning == offset);
    }

    pub(crate) fn is_on_kafka_2(&self) -> bool {
        super::setting("BROOKLET_TEST_KAFKA_LIBS").contains("/kafka-2.")
    }

    /// Kafka 3.6 renamed it.
    pub(crate) fn setting_for_oldest_timestamp(&self) -> &'static str {
        match self.is_on_kafka_2() {
            true => "message.timestamp.difference.max.ms",
            false => "message.timestamp.before.max.ms",
        }
    }

    /// How far a committed reader gets in its first partition.
    pub(crate) fn stable_end(&self, short: &str) -> i64 {
        self.bounds(&self.topic(short)).1
    }

    pub(crate) fn bounds(&self, name: &str) -> (i64, i64) {
        self.bounds_of(name, 0)
    }

    pub(crate) fn bounds_of(&self, name: &str, partition: i32) -> (i64, i64) {
        let consumer: BaseConsumer = self.client_config().create().unwrap();
        consumer.fetch_watermarks(name, partition, TIMEOUT).unwrap()
    }

    pub(crate) fn administer<T>(
        &self,
        request: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> T {
        let admin = self.client_config().create().unwrap();
        let options = AdminOptions::new().operation_timeout(Some(TIMEOUT));
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(request(&admin, &options))
    }

    /// Its topics by their short names, and its pipeline's internal ones by their full names.
    pub(crate) fn topics(&self) -> BTreeSet<String> {
        let consumer: BaseConsumer = self.client_config().create().unwrap();
        let (metadata, prefix) = (consumer.fetch_metadata(None, TIMEOUT).unwrap(), self.topic(""));
        let names = metadata.topics().iter().map(|topic| topic.name());
        let ours = names.filter(|name| name.contains(&self.name));
        ours.map(|name| name.strip_prefix(&prefix).unwrap_or(name).into()).collect()
    }

    /// Returns once the broker has them all.
    pub(crate) fn produce(&self, short: &str, records: impl IntoIterator<Item = Outgoing>) {
        let producer: BaseProducer<_> = (self.client_config())
            .set("partitioner", "murmur2_random")
            .set("enable.idempotence", "true")
            .set("queue.buffering.max.messages", "0")
            .create_with_context(MustDeliver)
            .unwrap();
        let topic = self.topic(short);
        for Outgoing { key, value, time, partition } in records {
            let record = BaseRecord {
                key: key.as_ref(),
                payload: value.as_ref(),
                timestamp: time,
                partition,
                ..BaseRecord::to(&topic)
            };
            producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Runs kcat on a topic, and returns its output.
    #[track_caller]
    pub(crate) fn kcat(&self, short: &str, flags: &[&str], stdin: &str) -> String {
        let mut kcat = Command::new("kcat");
        run(kcat.args(["-b", &self.brokers, "-t", &self.topic(short)]).args(flags), stdin)
    }

    /// What a `read_committed` consumer gets now, a partition at a time.
    pub(crate) fn read(&self, short: &str) -> Vec<Stored> {
        self.read_named(&self.topic(short))
    }

    pub(crate) fn read_named(&self, topic: &str) -> Vec<Stored> {
        let consumer: BaseConsumer = (self.client_config())
            .set("group.id", format!("{}-test-reader", self.name))
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .unwrap();
        let metadata = consumer.fetch_metadata(Some(topic), TIMEOUT).unwrap();
        let mut unfinished: BTreeSet<_> =
            metadata.topics()[0].partitions().iter().map(|partition| partition.id()).collect();
        assert!(!unfinished.is_empty(), "there is no topic {topic}");
        let mut assignment = TopicPartitionList::new();
        for &partition in &unfinished {
            assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let (mut records, started) = (Vec::new(), Instant::now());
        while !unfinished.is_empty() {
            assert!(started.elapsed() < TIMEOUT, "cannot reach the end of {topic}");
            match consumer.poll(Duration::from_millis(100)) {
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    unfinished.remove(&partition);
                }
                Some(message) => records.push(Stored::of(&message.unwrap())),
                None => (),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }

    /// Waits until at least `count` records are committed, and returns them all.
    #[track_caller]
    pub(crate) fn wait_for_records(&self, short: &str, count: usize) -> Vec<Stored> {
        let what = format!("{count} records in {short}");
        wait_for(&what, || self.read(short), |records| records.len() >= count)
    }

    /// A topic as a table: each key's last value, without the keys that were deleted.
    pub(crate) fn read_table(&self, short: &str) -> BTreeMap<String, Value> {
        let mut table: BTreeMap<_, _> =
            self.read(short).iter().map(|record| (record.key_text(), record.json())).collect();
        table.retain(|_, value| !value.is_null());
        table
    }
}
