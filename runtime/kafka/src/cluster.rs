//! A handle on one Kafka cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::brokers::Brokers;
use crate::embedded::Embedded;
use crate::error::{RequestError, RetryBudget};
use crate::settings::{self, Settings};
use crate::{Access, Error, Reader, Result, lock};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const SPARE_CONNECTIONS: usize = 8;

/// A Kafka cluster. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Connections>,
    pub(crate) replication: Replication,
}

/// What an operator has chosen for the topics that Brooklet creates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replication {
    pub replicas: Option<u32>,
    pub min_in_sync: Option<u32>,
}

struct Connections {
    brokers: String,
    settings: Settings,
    access: Arc<Access>,
    /// For look-ups. Each serves one caller at a time.
    spare: Mutex<Vec<Brokers>>,
    embedded: Option<Embedded>,
}

impl Cluster {
    /// `settings` have librdkafka's names or Java's, and may name the brokers. None need be up yet.
    pub fn connect(brokers: &str, settings: BTreeMap<String, String>) -> Result<Cluster> {
        Cluster::new(brokers.into(), settings, None)
    }

    /// Starts a broker inside this process. It is for trying things, and guarantees nothing.
    pub fn embedded() -> Result<Cluster> {
        let (embedded, address) = Embedded::start()?;
        Cluster::new(address, BTreeMap::new(), Some(embedded))
    }

    fn new(brokers: String, settings: Settings, embedded: Option<Embedded>) -> Result<Cluster> {
        let (settings, unused, problems) = settings::translate(settings);
        let named = settings.get("bootstrap.servers").or(settings.get("metadata.broker.list"));
        let brokers = named.cloned().unwrap_or(brokers);
        let access = Access::new(&brokers, &settings, problems)?;
        if !unused.is_empty() {
            tracing::warn!("these Kafka settings have no effect here: {}", unused.join(", "));
        }
        let access = Arc::new(Access { is_embedded: embedded.is_some(), ..access });
        let shared = Connections { access, brokers, settings, spare: Mutex::default(), embedded };
        Ok(Cluster { shared: Arc::new(shared), replication: Replication::default() })
    }

    pub fn with_replication(self, replication: Replication) -> Result<Cluster> {
        match replication.min_in_sync.zip(replication.replicas) {
            Some((needed, replicas)) if needed > replicas => Err(Error::Refused(format!(
                "a topic with {replicas} replicas can never have {needed} in sync"
            ))),
            _ => Ok(Cluster { replication, ..self }),
        }
    }

    pub fn reader(&self) -> Result<Reader> {
        // The embedded broker does not end a fetch early when records come.
        let longest_wait = Duration::from_millis(if self.is_embedded() { 100 } else { 2500 });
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

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn is_embedded(&self) -> bool {
        self.shared.embedded.is_some()
    }

    pub(crate) fn look_up<T>(
        &self,
        attempt: impl Fn(&mut Brokers, RetryBudget) -> Result<T, RequestError>,
    ) -> Result<T> {
        self.keep_trying(REQUEST_TIMEOUT, attempt)
    }

    /// Repeats `attempt` while its failure may pass, for `total` at most.
    pub(crate) fn keep_trying<T>(
        &self,
        total: Duration,
        attempt: impl Fn(&mut Brokers, RetryBudget) -> Result<T, RequestError>,
    ) -> Result<T> {
        let (spare, budget) = (lock(&self.shared.spare).pop(), RetryBudget::of(total));
        let mut brokers = spare.unwrap_or_else(|| Brokers::new(self.shared.access.clone()));
        let outcome = budget.repeat(|| attempt(&mut brokers, budget));
        let mut spare = lock(&self.shared.spare);
        if spare.len() < SPARE_CONNECTIONS {
            spare.push(brokers);
        }
        outcome
    }
}
