//! The flags that name a Kafka cluster and its schema registry.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use brooklet_kafka::{Cluster, Settings, parse_properties};
use brooklet_plan::definition::{TopicSpec, check_topic_name};
use brooklet_registry::{Access, Registry};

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
    #[command(flatten)]
    registry: RegistryArgs,
}

#[derive(clap::Args)]
pub(super) struct RegistryArgs {
    /// A schema registry. USER:PASSWORD@ before the host signs in [default: schema.registry.url in
    /// --kafka-config]
    #[arg(long, value_name = "URL", env = "BROOKLET_SCHEMA_REGISTRY", hide_env_values = true)]
    schema_registry: Option<String>,
    /// A bearer token for it. Prefer the variable: other users can see a flag
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    #[arg(env = "BROOKLET_SCHEMA_REGISTRY_TOKEN", hide_env_values = true)]
    schema_registry_token: Option<String>,
}

impl BrokerArgs {
    pub(super) fn connect(&self) -> anyhow::Result<(Cluster, Option<Registry>)> {
        let brokers = self.brokers.as_deref().unwrap_or_default();
        connect(brokers, self.kafka_config.as_deref(), &self.registry)
    }
}

impl RegistryArgs {
    /// Takes the registry's own out of `settings`.
    pub(super) fn open(&self, settings: &mut Settings) -> anyhow::Result<Option<Registry>> {
        let (url, token) = (self.schema_registry.as_deref(), self.schema_registry_token.as_deref());
        Ok(Access::take(url, token, settings)
            .map_err(|problem| anyhow!(problem))?
            .map(Registry::new))
    }
}

pub(super) fn read_settings(config: Option<&Path>) -> anyhow::Result<Settings> {
    let Some(path) = config else { return Ok(Settings::new()) };
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the --kafka-config file {}", path.display()))?;
    // The line itself is not quoted: it may be a password.
    parse_properties(&text).map_err(|line| {
        anyhow!("{}, line {line}: write each setting as NAME=VALUE", path.display())
    })
}

pub(super) fn connect(
    brokers: &str,
    config: Option<&Path>,
    registry: &RegistryArgs,
) -> anyhow::Result<(Cluster, Option<Registry>)> {
    let mut settings = read_settings(config)?;
    let registry = registry.open(&mut settings)?;
    let names_brokers =
        ["bootstrap.servers", "metadata.broker.list"].map(|it| settings.contains_key(it));
    ensure!(
        config.is_none() || !brokers.is_empty() || names_brokers.contains(&true),
        "give --brokers, or set bootstrap.servers in the --kafka-config file"
    );
    Ok((Cluster::connect(brokers, settings)?, registry))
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
