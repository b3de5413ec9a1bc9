//! A handle on one Kafka cluster, and the settings of its clients.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use crate::brokers::Brokers;
use crate::embedded::Embedded;
use crate::{Access, Error, Reader, Result, lock};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const SPARE_CONNECTIONS: usize = 8;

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
    /// For look-ups. Each serves one caller at a time.
    spare: Mutex<Vec<Brokers>>,
    admin: AdminClient<Quiet>,
    embedded: Option<Embedded>,
}

/// Keeps librdkafka's retries out of the log.
pub(crate) struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("{error}: {reason}");
    }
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
        let admin = client_config(&brokers, &settings, &[])
            .create_with_context(Quiet)
            .map_err(bad_settings)?;
        let access = Arc::new(Access {
            is_embedded: embedded.is_some(),
            ..Access::new(&brokers, &settings)?
        });
        let shared = Arc::new(Connections {
            access,
            brokers,
            settings,
            spare: Mutex::default(),
            admin,
            embedded,
        });
        Ok(Cluster { shared })
    }

    pub fn reader(&self) -> Result<Reader> {
        // The embedded broker does not end a fetch early when records come.
        let longest_wait =
            Duration::from_millis(if self.shared.embedded.is_some() { 100 } else { 2500 });
        // Records end a fetch at once, but a partition that is newly started waits for its end.
        Reader::new(self.shared.access.clone(), Duration::from_millis(50)..=longest_wait)
    }

    pub fn access(&self) -> &Arc<Access> {
        &self.shared.access
    }

    pub fn brokers(&self) -> &str {
        &self.shared.brokers
    }

    pub(crate) fn embedded_broker(&self) -> Option<&Embedded> {
        self.shared.embedded.as_ref()
    }

    pub(crate) fn admin(&self) -> &AdminClient<Quiet> {
        &self.shared.admin
    }

    /// A client's configuration: `defaults`, unless the operator's settings say otherwise.
    pub(crate) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        client_config(&self.shared.brokers, &self.shared.settings, defaults)
    }

    pub fn is_embedded(&self) -> bool {
        self.shared.embedded.is_some()
    }

    pub(crate) fn with_connections<T>(&self, act: impl FnOnce(&mut Brokers) -> T) -> T {
        let spare = lock(&self.shared.spare).pop();
        let mut brokers = spare.unwrap_or_else(|| Brokers::new(self.shared.access.clone()));
        let outcome = act(&mut brokers);
        let mut spare = lock(&self.shared.spare);
        if spare.len() < SPARE_CONNECTIONS {
            spare.push(brokers);
        }
        outcome
    }

    /// Words the failure of a request of librdkafka's.
    pub(crate) fn answer<T>(&self, result: Result<T, KafkaError>) -> Result<T> {
        result.map_err(|error| {
            let cause = error.rdkafka_error_code().map_or(error.to_string(), |it| it.to_string());
            Error::Unavailable(format!(
                "Kafka at {} is not answering: {cause}",
                self.shared.brokers
            ))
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
