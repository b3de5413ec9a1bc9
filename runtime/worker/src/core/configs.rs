//! What the topics take and keep, which an operator may change while the pipeline runs.
//!
//! A sink fails a record that its topic is known to refuse. Where a broker refuses one even so, the
//! transaction is aborted, and the sink is told that record's fingerprint before it meets it again.

use std::collections::BTreeMap;

use brooklet_engine::SinkRules;
use brooklet_formats::Payloads;
use brooklet_kafka::{TopicConfig, TopicInfo};
use brooklet_plan::definition::Sink;
use brooklet_record::time::Span;

use super::error::{Result, WorkerError};
use super::interval::Interval;
use super::protocol::{Answer, Now, Purpose, Query, Request};
use super::requests::Requests;
use super::revision::Revision;

/// The time that a record is given to reach its broker.
const JOURNEY: Span = Span::seconds(60);

#[derive(Default)]
pub(super) struct Configs {
    known: BTreeMap<String, TopicConfig>,
    /// How many partitions each sink's topic has.
    partitions: BTreeMap<String, u32>,
    /// By topic and fingerprint, the broker's reason. Each is forgotten at the next look but one,
    /// since the topic may have been mended.
    refused: BTreeMap<String, BTreeMap<u64, String>>,
    is_refusal_new: bool,
    /// The tasks have yet to be told.
    pub(super) has_changed: bool,
    pub(super) interval: Interval<10_000>,
    /// How many looks have found that dead letters expire.
    expiry_sightings: u32,
}

impl Configs {
    pub(super) fn new(revision: &Revision, answer: Answer) -> Configs {
        let mut configs = Configs { known: answer.configs, ..Configs::default() };
        configs.note_partitions(revision, &answer.topics);
        Configs { has_changed: false, ..configs }
    }

    pub(super) fn note_partitions(
        &mut self,
        revision: &Revision,
        topics: &BTreeMap<String, TopicInfo>,
    ) {
        for Sink { topic, .. } in &revision.plan.pipeline.sinks {
            if let Some(count) = topics.get(topic).map(|it| it.partitions).filter(|it| *it > 0) {
                self.has_changed |= self.partitions.insert(topic.clone(), count) != Some(count);
            }
        }
    }

    pub(super) fn of(&self, topic: &str) -> TopicConfig {
        self.known.get(topic).copied().unwrap_or_default()
    }

    /// A batch is refused whole if it passes its topic's limit.
    pub(super) fn batch_bytes(&self, revision: &Revision) -> usize {
        let written = revision.output_topics().chain(revision.layout.internal_topic_names());
        written.map(|topic| self.of(&topic).record_bytes()).min().unwrap_or(usize::MAX)
    }

    pub(super) fn sink_rules(&self, revision: &Revision) -> Vec<SinkRules> {
        let rules = |sink: &Sink| {
            let config = self.of(&sink.topic);
            let kept = config.retention.map(|age| Span(age.0 / 2));
            let accepted = config.oldest_accepted.map(|age| Span(age.0 - JOURNEY.0.min(age.0 / 2)));
            SinkRules {
                record_bytes: config.record_bytes(),
                is_encoded: matches!(revision.payloads, Payloads::Encoded(_)),
                needs_key: config.is_compacted,
                partitions: self.partitions.get(&sink.topic).copied(),
                oldest_timestamp: kept
                    .into_iter()
                    .chain(accepted)
                    .min()
                    .filter(|_| sink.timestamp.is_none()),
                refused: self.refused.get(&sink.topic).cloned().unwrap_or_default(),
            }
        };
        revision.plan.pipeline.sinks.iter().map(rules).collect()
    }

    /// Only a sink's record can become a dead letter. Any other is tried once more, with the
    /// topic's settings read afresh.
    pub(super) fn note_refusal(
        &mut self,
        revision: &Revision,
        (topic, cause, records): (String, String, Vec<(u64, String)>),
        requests: &mut Requests,
    ) -> Result {
        let is_sink = revision.plan.pipeline.sinks.iter().any(|sink| sink.topic == topic);
        let refused = self.refused.entry(topic).or_default();
        if !is_sink && !refused.is_empty() && !records.is_empty() {
            return Err(WorkerError::Fatal(cause));
        }
        refused.extend(records);
        (self.is_refusal_new, self.has_changed) = (true, true);
        let query = Query { configs: revision.named_topics(), ..Query::default() };
        requests.ask_and_wait(Purpose::Configs, query);
        Ok(())
    }

    /// `tables` are the topics that are being read as tables.
    pub(super) fn review(
        &mut self,
        revision: &Revision,
        tables: impl Iterator<Item = String>,
        requests: &mut Requests,
        (is_resting, now): (bool, Now),
    ) -> Result {
        if let Some(answer) = requests.take_answer(Purpose::Configs)? {
            for (topic, config) in answer.configs {
                self.has_changed |= self.known.insert(topic, config).is_some_and(|it| it != config);
            }
            if !std::mem::take(&mut self.is_refusal_new) {
                self.has_changed |= !std::mem::take(&mut self.refused).is_empty();
            }
            self.keep_dead_letters(revision, requests);
        }
        let slowness = if is_resting { 6 } else { 1 };
        if !requests.is_asking(Purpose::Configs) && self.interval.is_due_slowed(slowness, now) {
            let configs = revision.named_topics().into_iter().chain(tables).collect();
            requests.ask(Purpose::Configs, Query { configs, ..Query::default() });
        }
        Ok(())
    }

    fn keep_dead_letters(&mut self, revision: &Revision, requests: &mut Requests) {
        let topic = revision.layout.dead_letter_topic();
        self.expiry_sightings = match self.of(&topic).inherits_retention {
            true => self.expiry_sightings.saturating_add(1),
            false => 0,
        };
        if self.expiry_sightings == 1 {
            requests.push(Request::LiftRetention(topic));
        }
    }

    pub(super) fn notice(&self, revision: &Revision) -> Option<String> {
        (self.expiry_sightings > 1).then(|| {
            format!(
                "dead letters expire, since Kafka does not let this node change the retention of {:?}; \
                 set retention.ms on that topic, to -1 or to as long as you want them",
                revision.layout.dead_letter_topic()
            )
        })
    }
}
