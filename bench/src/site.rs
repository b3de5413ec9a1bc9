//! Where a run takes place: its services, its nodes' disks and all their logs.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use brooklet_kafka::Cluster;
use brooklet_plan::definition::TopicSpec;
use rdkafka::ClientConfig;

use crate::services::Services;
use crate::stop;

/// For a topic whose partitions are not what is measured.
pub(crate) const PARTITIONS: u32 = 4;

pub(crate) struct Site {
    pub(crate) brooklet: PathBuf,
    pub(crate) cluster: Cluster,
    pub(crate) services: Services,
    pub(crate) logs: PathBuf,
    disks: PathBuf,
    starts: AtomicU32,
}

impl Site {
    /// Leaves nothing behind but the logs, and those only if they are wanted or `work` fails.
    pub(crate) fn run(
        brooklet: &Path,
        brokers: usize,
        keep_logs: bool,
        work: impl FnOnce(&Site) -> Result<()>,
    ) -> Result<()> {
        // Postgres may run as another user, who has to pass through.
        let folder = tempfile::Builder::new().prefix("brooklet-run.").tempdir()?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
        let logs = tempfile::Builder::new().prefix("brooklet-logs.").tempdir()?;
        eprintln!("Starting Apache Kafka and Postgres");
        let services = Services::start(folder.path().join("services"), brokers)?;
        let site = Site {
            brooklet: brooklet.into(),
            cluster: Cluster::connect(&services.brokers, BTreeMap::new())?,
            services,
            logs: logs.path().into(),
            disks: folder.path().join("disks"),
            starts: AtomicU32::new(0),
        };
        let outcome = stop::all_on_error(work(&site));
        if keep_logs || (outcome.is_err() && !stop::was_interrupted()) {
            eprintln!("The logs are kept in {}", logs.keep().display());
            return outcome.and(site.services.copy_logs_to(&site.logs));
        }
        outcome
    }

    /// Creates `NAME.TOPIC` for each topic.
    pub(crate) fn create_topics(&self, name: &str, topics: &[&str], partitions: u32) -> Result<()> {
        let spec = TopicSpec { partitions: Some(partitions), ..TopicSpec::default() };
        for topic in topics {
            self.cluster.ensure_topic(&format!("{name}.{topic}"), &spec)?;
        }
        Ok(())
    }

    pub(crate) fn changelogs(&self, pipeline: &str) -> Result<Vec<String>> {
        let prefix = format!("brooklet.{pipeline}.");
        let is_changelog =
            |topic: &String| topic.starts_with(&prefix) && topic.ends_with(".changelog");
        let changelogs: Vec<_> = self.cluster.topics()?.into_keys().filter(is_changelog).collect();
        ensure!(!changelogs.is_empty(), "{pipeline} has no changelog topic");
        Ok(changelogs)
    }

    /// For a client of the library's own, which shares no code with what it checks.
    pub(crate) fn client(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.services.brokers);
        config.set("reconnect.backoff.max.ms", "500").set("enable.metrics.push", "false");
        if self.services.broker_count > 1 {
            // By default it would wait a minute for a frozen broker, which would pass for our pause.
            config
                .set("socket.timeout.ms", "3000")
                .set("topic.metadata.refresh.interval.ms", "1000");
            config.set("socket.connection.setup.timeout.ms", "3000");
        }
        for (name, value) in settings {
            config.set(*name, *value);
        }
        config
    }

    pub(crate) fn disk(&self, node: &str) -> PathBuf {
        self.disks.join(node)
    }

    /// Each start of a node has a log of its own. They sort in the order of the starts.
    pub(crate) fn new_log(&self, node: &str) -> PathBuf {
        self.logs
            .join(format!("{:03}-node-{node}.log", self.starts.fetch_add(1, Ordering::Relaxed)))
    }
}
