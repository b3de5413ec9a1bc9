//! A connection to Kafka, for questions about topics and offsets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brooklet_client::{Access, Reader};
use brooklet_record::time::Time;
use rdkafka::admin::AdminClient;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::embedded::Embedded;
use crate::{Error, Partition, Result, lock};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Settings that delivery depends on, and which an operator's file therefore cannot change.
const RESERVED: [&str; 12] = [
    "auto.offset.reset",
    "allow.auto.create.topics",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "partitioner",
    "transactional.id",
];

/// A Kafka cluster. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Connections>,
}

struct Connections {
    brokers: String,
    settings: BTreeMap<String, String>,
    access: Arc<Access>,
    /// Reads uncommitted, so the end that it is told is the true one.
    questioner: BaseConsumer<LastError>,
    admin: AdminClient<LastError>,
    embedded: Option<Embedded>,
}

/// Keeps a client's latest complaint, which says why a request timed out, and keeps its retries
/// out of the log.
#[derive(Default)]
pub(crate) struct LastError(Mutex<Option<String>>);

impl ClientContext for LastError {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *lock(&self.0) = Some(reason.into());
        }
    }
}

impl ConsumerContext for LastError {}

/// A place in a partition.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Beginning,
    /// After every record written, whether or not its transaction has ended.
    End,
    /// The first record with this timestamp or a later one.
    At(Time),
}

impl Cluster {
    /// `settings` have librdkafka's names, for TLS, SASL and tuning. No broker need be up yet.
    pub fn connect(brokers: &str, settings: BTreeMap<String, String>) -> Result<Cluster> {
        Cluster::new(brokers.into(), settings, None)
    }

    /// Starts a broker inside this process. It is for trying things, and guarantees nothing.
    pub fn embedded() -> Result<Cluster> {
        let (embedded, address) = Embedded::start()?;
        Cluster::new(address, BTreeMap::new(), Some(embedded))
    }

    fn new(
        brokers: String,
        settings: BTreeMap<String, String>,
        embedded: Option<Embedded>,
    ) -> Result<Cluster> {
        if let Some(name) = RESERVED.iter().find(|name| settings.contains_key(**name)) {
            return Err(Error::Refused(format!(
                "the Kafka setting {name:?} is Brooklet's to choose; remove it"
            )));
        }
        let mut config = client_config(&brokers, &settings, &[]);
        let admin = config.create_with_context(LastError::default()).map_err(bad_settings)?;
        let questioner = config
            .set("isolation.level", "read_uncommitted")
            .create_with_context(LastError::default());
        let shared = Arc::new(Connections {
            access: Arc::new(Access::new(&brokers, &settings)?),
            brokers,
            settings,
            questioner: questioner.map_err(bad_settings)?,
            admin,
            embedded,
        });
        Ok(Cluster { shared })
    }

    pub fn reader(&self) -> Result<Reader> {
        // The embedded broker does not end a fetch early when records come.
        let longest_wait =
            Duration::from_millis(if self.shared.embedded.is_some() { 100 } else { 2500 });
        Reader::new(self.shared.access.clone(), longest_wait)
    }

    pub(crate) fn access(&self) -> &Arc<Access> {
        &self.shared.access
    }

    pub fn brokers(&self) -> &str {
        &self.shared.brokers
    }

    pub(crate) fn embedded_broker(&self) -> Option<&Embedded> {
        self.shared.embedded.as_ref()
    }

    pub(crate) fn admin(&self) -> &AdminClient<LastError> {
        &self.shared.admin
    }

    /// A client's configuration: `defaults`, unless the operator's settings say otherwise.
    pub(crate) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        client_config(&self.shared.brokers, &self.shared.settings, defaults)
    }

    /// Every topic, with its partition count.
    pub fn topics(&self) -> Result<BTreeMap<String, u32>> {
        self.metadata(None)
    }

    /// None if there is no such topic.
    pub(crate) fn partition_count(&self, topic: &str) -> Result<Option<u32>> {
        // The embedded broker creates any topic that it is asked about by name.
        Ok(self.metadata(self.shared.embedded.is_none().then_some(topic))?.remove(topic))
    }

    pub(crate) fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        let (count, topic) = (
            self.partition_count(topic)?.ok_or_else(|| Error::no_topic(topic))?,
            Arc::<str>::from(topic),
        );
        Ok((0..count).map(|number| (topic.clone(), number)).collect())
    }

    fn metadata(&self, topic: Option<&str>) -> Result<BTreeMap<String, u32>> {
        let metadata =
            self.answer(self.shared.questioner.fetch_metadata(topic, REQUEST_TIMEOUT))?;
        let mut counts = BTreeMap::new();
        for topic in metadata.topics() {
            match topic.error() {
                Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) => {
                    return Err(Error::Refused(format!(
                        "Kafka does not let this client use the topic {:?}",
                        topic.name()
                    )));
                }
                _ if topic.partitions().is_empty() => {}
                _ => drop(counts.insert(topic.name().to_owned(), topic.partitions().len() as u32)),
            }
        }
        Ok(counts)
    }

    /// The offset of `mark` in each partition.
    pub(crate) fn offsets(
        &self,
        partitions: &[Partition],
        mark: Mark,
    ) -> Result<BTreeMap<Partition, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        // Asked for first, so that nothing written meanwhile is passed over.
        let ends = if matches!(mark, Mark::At(_)) {
            self.offsets(partitions, Mark::End)?
        } else {
            BTreeMap::new()
        };
        let asked = match mark {
            Mark::Beginning => Offset::Beginning,
            Mark::End => Offset::End,
            Mark::At(time) => Offset::Offset(time.0.max(0)),
        };
        let list = partition_list(partitions.iter().map(|partition| (partition, asked)));
        let answers =
            self.answer(self.shared.questioner.offsets_for_times(list, REQUEST_TIMEOUT))?;
        let mut offsets = BTreeMap::new();
        for answer in answers.elements() {
            self.answer(answer.error())?;
            let partition = (Arc::from(answer.topic()), answer.partition() as u32);
            let offset = answer
                .offset()
                .to_raw()
                .filter(|offset| *offset >= 0)
                .or(ends.get(&partition).copied());
            let missing = || {
                Error::Unavailable(format!(
                    "Kafka gave no offset for partition {} of {:?}",
                    partition.1, partition.0
                ))
            };
            offsets.insert(partition.clone(), offset.ok_or_else(missing)?);
        }
        Ok(offsets)
    }

    /// Words a request's failure, with the client's own account of it.
    pub(crate) fn answer<T>(&self, result: Result<T, KafkaError>) -> Result<T> {
        // Nothing else serves this client's events, which would otherwise pile up.
        for _ in 0..if result.is_ok() { 1 } else { 256 } {
            self.shared.questioner.poll(Duration::ZERO);
        }
        // Kept until a request succeeds, as the library does not repeat itself for every caller.
        let mut complaint = lock(&self.shared.questioner.context().0);
        if result.is_ok() {
            *complaint = None;
        }
        result.map_err(|error| {
            let cause = complaint.clone().unwrap_or_else(|| match error.rdkafka_error_code() {
                Some(RDKafkaErrorCode::BrokerTransportFailure) => {
                    "no connection was made; if it demands TLS or SASL, set security.protocol with --kafka-config".into()
                }
                code => code.map_or(error.to_string(), |code| code.to_string()),
            });
            Error::Unavailable(format!("Kafka at {} is not answering: {cause}", self.shared.brokers))
        })
    }
}

fn client_config(
    brokers: &str,
    settings: &BTreeMap<String, String>,
    defaults: &[(&str, &str)],
) -> ClientConfig {
    let common = [
        ("bootstrap.servers", brokers),
        ("client.id", "brooklet"),
        // Or a changelog that was deleted would come back empty and uncompacted.
        ("allow.auto.create.topics", "false"),
        ("socket.nagle.disable", "true"),
        ("retry.backoff.ms", "10"),
        ("reconnect.backoff.max.ms", "1000"),
        ("topic.metadata.refresh.interval.ms", "30000"),
        ("enable.metrics.push", "false"),
    ];
    let operators = settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut config = ClientConfig::new();
    for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(operators) {
        config.set(name, value);
    }
    config
}

/// The library's own message would repeat the value, which may be a password.
pub(crate) fn bad_settings(error: KafkaError) -> Error {
    Error::Refused(match error {
        KafkaError::ClientConfig(_, problem, name, value) if !value.is_empty() => {
            format!(
                "the Kafka setting {name:?} is wrong: {}",
                problem.replace(&format!("\"{value}\""), "\"…\"")
            )
        }
        other => format!("the Kafka settings are wrong: {other}"),
    })
}

pub(crate) fn partition_list<'a>(
    entries: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, number), offset) in entries {
        list.add_partition(topic, *number as i32)
            .set_offset(offset)
            .expect("offsets are never negative");
    }
    list
}
