//! What a topic will take, and how long it keeps it.

use std::collections::BTreeMap;

use brooklet_plan::definition::TopicSpec;
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::time::Span;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use crate::connection::text;
use crate::error::RequestError;
use crate::{Cluster, Result, TopicInfo};

/// Kafka's numbers for a kind of resource, and for where a setting was made.
const TOPIC: i8 = 2;
const SET_ON_TOPIC: i8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicConfig {
    pub message_bytes: usize,
    /// It then refuses a record without a key.
    pub is_compacted: bool,
    /// How long compaction keeps a delete.
    pub deletes_kept: Span,
    /// The age, by its own timestamp, at which a record is deleted.
    pub retention: Option<Span>,
    /// It deletes records only because its broker's topics do.
    pub inherits_retention: bool,
    /// The age at which a record is refused.
    pub oldest_accepted: Option<Span>,
}

/// Kafka's, for where a broker does not tell. Its retention is not guessed.
impl Default for TopicConfig {
    fn default() -> TopicConfig {
        TopicConfig {
            message_bytes: 1 << 20,
            is_compacted: false,
            deletes_kept: Span::seconds(24 * 3600),
            retention: None,
            inherits_retention: false,
            oldest_accepted: None,
        }
    }
}

struct Described(Vec<DescribeConfigsResourceResult>);

impl Described {
    fn entry(&self, name: &str) -> Option<&DescribeConfigsResourceResult> {
        self.0.iter().find(|entry| entry.name.as_str() == name)
    }

    fn has(&self, name: &str, word: &str) -> bool {
        self.entry(name).and_then(|it| it.value.as_ref()).is_some_and(|it| it.contains(word))
    }

    /// None for a limit that is turned off.
    fn limit(&self, name: &str) -> Option<i64> {
        let number = self.entry(name)?.value.as_ref()?.parse().ok();
        number.filter(|number| (0..i64::MAX).contains(number))
    }

    /// The names of the limits by which it deletes records, and that nobody set on the topic.
    fn inherited_retention(&self) -> impl Iterator<Item = &'static str> {
        ["retention.ms", "retention.bytes"].into_iter().filter(|name| {
            self.has("cleanup.policy", "delete")
                && self.limit(name).is_some()
                && self.entry(name).is_some_and(|it| it.config_source != SET_ON_TOPIC)
        })
    }

    fn config(&self) -> TopicConfig {
        let defaults = TopicConfig::default();
        let span = |name| self.limit(name).map(Span).filter(|span| *span <= Span::LONGEST);
        let goes_by_ours = !self.has("message.timestamp.type", "LogAppendTime");
        let deletes = self.has("cleanup.policy", "delete");
        let ages = ["message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"];
        let deletes_kept = self.entry("delete.retention.ms").map(|_| span("delete.retention.ms"));
        TopicConfig {
            message_bytes: (self.limit("max.message.bytes"))
                .map_or(defaults.message_bytes, |bytes| bytes as usize),
            is_compacted: self.has("cleanup.policy", "compact"),
            deletes_kept: deletes_kept
                .map_or(defaults.deletes_kept, |it| it.unwrap_or(Span::LONGEST)),
            retention: span("retention.ms").filter(|_| deletes && goes_by_ours),
            inherits_retention: self.inherited_retention().next().is_some(),
            oldest_accepted: ages.into_iter().filter_map(span).min().filter(|_| goes_by_ours),
        }
    }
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

impl Cluster {
    pub fn topic_config(&self, name: &str) -> Result<TopicConfig> {
        Ok(self.topic_configs(&[name.into()])?.remove(name).unwrap_or_default())
    }

    /// One that does not exist is left out.
    pub fn topic_configs(&self, names: &[String]) -> Result<BTreeMap<String, TopicConfig>> {
        let described = self.describe_configs(names)?.into_iter();
        Ok(described.map(|(name, described)| (name, described.config())).collect())
    }

    /// Each of these topics as Kafka has it, with the settings that its spec names. One that does
    /// not exist is left out.
    pub fn as_they_are(
        &self,
        specs: &[(String, TopicSpec)],
    ) -> Result<BTreeMap<String, TopicSpec>> {
        let names = Vec::from_iter(specs.iter().map(|(name, _)| name.clone()));
        let with_settings = specs.iter().filter(|(_, spec)| !spec.config.is_empty());
        let settings =
            self.describe_configs(&Vec::from_iter(with_settings.map(|it| it.0.clone())))?;
        let topics = self.describe(Some(&names))?;
        let as_it_is = |(name, spec): &(String, TopicSpec)| {
            let value_of = |setting: &String| {
                let value = settings.get(name)?.entry(setting)?.value.as_ref()?;
                Some((setting.clone(), value.to_string()))
            };
            let TopicInfo { partitions, replicas, .. } = *topics.get(name)?;
            let (partitions, replication) = (Some(partitions), Some(replicas));
            let config = spec.config.keys().filter_map(value_of).collect();
            Some((name.clone(), TopicSpec { partitions, replication, config }))
        };
        Ok(specs.iter().filter_map(as_it_is).collect())
    }

    /// Lifts the retention that a topic has only because its broker does. What was set on the topic
    /// itself is an operator's choice, and stays.
    pub fn lift_default_retention(&self, topic: &str) -> Result<()> {
        let described = self.describe_configs(&[topic.into()])?.remove(topic);
        let lift =
            |name| AlterableConfig::default().with_name(text(name)).with_value(Some(text("-1")));
        let changes = described.iter().flat_map(Described::inherited_retention);
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(text(topic))
            .with_configs(changes.map(lift).collect());
        if resource.configs.is_empty() {
            return Ok(());
        }
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.ask_controller(&request, |answer| {
            answer.responses.iter().try_for_each(|it| {
                let doing = || format!("changing the retention of {topic:?}");
                RequestError::check_with_detail(it.error_code, it.error_message.as_deref(), doing)
            })
        })
    }

    /// A topic that may not be described has no settings.
    fn describe_configs(&self, names: &[String]) -> Result<BTreeMap<String, Described>> {
        if names.is_empty() || self.is_embedded() {
            return Ok(names.iter().map(|name| (name.clone(), Described(Vec::new()))).collect());
        }
        let unique = std::collections::BTreeSet::from_iter(names);
        let resources = unique.into_iter().map(|name| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(name))
                .with_configuration_keys(None)
        });
        let request = DescribeConfigsRequest::default().with_resources(resources.collect());
        self.look_up(|brokers, budget| {
            let mut described = BTreeMap::new();
            for result in brokers.ask_any(&request, budget.left())?.results {
                let name = result.resource_name.to_string();
                match ResponseError::try_from_code(result.error_code) {
                    Some(ResponseError::UnknownTopicOrPartition) => continue,
                    Some(ResponseError::TopicAuthorizationFailed) => {}
                    _ => RequestError::check(result.error_code, || format!("describing {name:?}"))?,
                }
                described.insert(name, Described(result.configs));
            }
            Ok(described)
        })
    }
}
