//! The flags that name a Kafka cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use brooklet_kafka::{Cluster, parse_properties};
use brooklet_plan::definition::{TopicSpec, check_topic_name};

use crate::output::{counted, note};

#[derive(clap::Args)]
pub(super) struct BrokerArgs {
    /// Kafka's brokers, separated by commas
    #[arg(long, value_name = "HOST:PORT", env = "BROOKLET_BROKERS", hide_env_values = true)]
    #[arg(required_unless_present = "kafka_config")]
    brokers: Option<String>,
    /// A file of Java's or librdkafka's client properties, for TLS and SASL
    #[arg(long, value_name = "FILE", env = "BROOKLET_KAFKA_CONFIG", hide_env_values = true)]
    kafka_config: Option<PathBuf>,
}

impl BrokerArgs {
    pub(super) fn connect(&self) -> anyhow::Result<Cluster> {
        connect(self.brokers.as_deref().unwrap_or_default(), self.kafka_config.as_deref())
    }
}

pub(super) fn connect(brokers: &str, config: Option<&Path>) -> anyhow::Result<Cluster> {
    let mut settings = BTreeMap::new();
    if let Some(path) = config {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the --kafka-config file {}", path.display()))?;
        // The line itself is not quoted: it may be a password.
        settings = parse_properties(&text).map_err(|line| {
            anyhow!("{}, line {line}: write each setting as NAME=VALUE", path.display())
        })?;
    }
    let names_brokers =
        ["bootstrap.servers", "metadata.broker.list"].map(|it| settings.contains_key(it));
    ensure!(
        config.is_none() || !brokers.is_empty() || names_brokers.contains(&true),
        "give --brokers, or set bootstrap.servers in the --kafka-config file"
    );
    Ok(Cluster::connect(brokers, settings)?)
}

/// Reads a topic's name from the command line.
pub(super) fn topic_name(name: &str) -> Result<String, String> {
    check_topic_name(name).map(|()| name.into())
}

/// Makes sure that there is a topic to write to, and returns its partition count.
pub(super) fn find_or_create(
    cluster: &Cluster,
    topic: &str,
    partitions: Option<u32>,
) -> anyhow::Result<u32> {
    if let Some(&partitions) = cluster.topics()?.get(topic) {
        return Ok(partitions);
    }
    let partitions =
        cluster.ensure_topic(topic, &TopicSpec { partitions, ..TopicSpec::default() })?;
    note(format_args!(
        "Created the topic {topic} with {}.",
        counted(partitions as usize, "partition")
    ));
    Ok(partitions)
}
