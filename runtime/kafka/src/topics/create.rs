//! Creating topics that are safe, within what the cluster's policy allows.
//!
//! A policy cannot be read, but a controller will say whether it would create a topic. So the
//! replicas, and each setting that is only preferred, are found by asking.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brooklet_plan::definition::TopicSpec;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;

use super::CHANGE_MILLIS;
use crate::cluster::REQUEST_TIMEOUT;
use crate::connection::{text, topic_name};
use crate::directory::BROKERS_IN_TURN;
use crate::error::RequestError;
use crate::{Cluster, Error, Result};

const SAFE_REPLICAS: u32 = 3;
const MIN_IN_SYNC: &str = "min.insync.replicas";

#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    pub spec: TopicSpec,
    /// Settings that it gets where the cluster allows, each with its values in order of preference.
    pub preferred: Vec<(&'static str, Vec<String>)>,
}

impl NewTopic {
    pub fn new(name: &str, spec: &TopicSpec) -> NewTopic {
        NewTopic { name: name.into(), spec: spec.clone(), preferred: Vec::new() }
    }

    fn with_first_choices(&self) -> NewTopic {
        let mut topic = NewTopic::new(&self.name, &self.spec);
        let firsts =
            self.preferred.iter().filter_map(|(name, values)| Some((name, values.first()?)));
        topic.spec.config.extend(firsts.map(|(name, value)| (name.to_string(), value.clone())));
        topic
    }

    fn creatable(&self) -> CreatableTopic {
        let configs = self.spec.config.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let replicas = self.spec.replication.map_or(-1, |it| it.try_into().unwrap_or(i16::MAX));
        CreatableTopic::default()
            .with_name(topic_name(&self.name))
            .with_num_partitions(self.spec.partitions.map_or(-1, u32::cast_signed))
            .with_replication_factor(replicas)
            .with_configs(configs.collect())
    }
}

/// What a controller said of one topic. An error is one that asking again will not mend.
type Verdict = Result<CreatableTopicResult>;

impl Cluster {
    /// Creates a topic unless it exists, and returns how many partitions it has.
    pub fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<u32> {
        Ok(self.ensure_topics(&[NewTopic::new(name, spec)])?[name])
    }

    /// Returns all the topics that there then are. Of two with one name, the first counts.
    pub fn ensure_topics(&self, wanted: &[NewTopic]) -> Result<BTreeMap<String, u32>> {
        let mut existing = self.topics()?;
        let mut missing: BTreeMap<&str, &NewTopic> = BTreeMap::new();
        for topic in wanted.iter().filter(|topic| !existing.contains_key(&topic.name)) {
            missing.entry(&topic.name).or_insert(topic);
        }
        match self.embedded_broker() {
            _ if missing.is_empty() => return Ok(existing),
            Some(broker) => missing.iter().try_for_each(|(name, topic)| {
                broker.create_topic(name, topic.spec.partitions.unwrap_or(1))
            })?,
            None => self.create_topics(missing.values().copied().cloned().collect())?,
        }
        // Each broker learns of a topic a moment after the controller has confirmed it.
        let (deadline, mut sightings) = (Instant::now() + 2 * REQUEST_TIMEOUT, 0);
        while sightings < BROKERS_IN_TURN {
            existing = self.topics()?;
            sightings += 1;
            if let Some(name) = missing.keys().find(|name| !existing.contains_key(**name)) {
                if Instant::now() > deadline {
                    return Err(Error::Unavailable(format!(
                        "Kafka created the topic {name:?}, and does not list it yet"
                    )));
                }
                sightings = 0;
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(existing)
    }

    /// Why Kafka would refuse to create each of these that it would. None is created.
    pub fn refusals(&self, mut topics: Vec<NewTopic>) -> Result<BTreeMap<String, String>> {
        if self.is_embedded() {
            return Ok(BTreeMap::new());
        }
        self.choose_replicas(&mut topics)?;
        let verdicts = topics.iter().zip(self.submit(&topics, true)?);
        Ok(verdicts
            .filter_map(|(it, said)| Some((it.name.clone(), said.err()?.to_string())))
            .collect())
    }

    fn create_topics(&self, mut topics: Vec<NewTopic>) -> Result<()> {
        self.choose_replicas(&mut topics)?;
        let as_preferred = Vec::from_iter(topics.iter().map(NewTopic::with_first_choices));
        for (topic, verdict) in topics.iter().zip(self.submit(&as_preferred, false)?) {
            match verdict {
                Err(_) if !topic.preferred.is_empty() => {
                    self.submit(&[self.fit_to_policy(topic)?], false)?.remove(0)?
                }
                verdict => verdict?,
            };
        }
        Ok(())
    }

    /// Gives each topic that leaves it open the operator's number of replicas; or else the cluster's
    /// default, raised to three where there are brokers for that.
    fn choose_replicas(&self, topics: &mut [NewTopic]) -> Result<()> {
        let mut open = Vec::from_iter(topics.iter_mut().filter(|it| it.spec.replication.is_none()));
        // Its own settings stay out of this, so that a wrong one is not taken for too few brokers.
        let bare = |topic: &NewTopic, replication| {
            let spec = TopicSpec { replication, config: BTreeMap::new(), ..topic.spec.clone() };
            NewTopic::new(&topic.name, &spec)
        };
        let try_all = |open: &[&mut NewTopic], replicas| {
            self.submit(&Vec::from_iter(open.iter().map(|topic| bare(topic, replicas))), true)
        };
        let defaults = try_all(&open, None)?;
        let default_replicas = |verdict: &Verdict| {
            verdict.as_ref().map_or(0, |it| it.replication_factor.try_into().unwrap_or(0))
        };
        let mut chosen = vec![self.replication.replicas; open.len()];
        for replicas in [SAFE_REPLICAS, SAFE_REPLICAS - 1] {
            let is_too_few = |(chosen, default): &(&mut Option<u32>, &Verdict)| {
                chosen.is_none() && default_replicas(default) < replicas
            };
            if chosen.iter_mut().zip(&defaults).any(|it| is_too_few(&it)) {
                let tried = chosen.iter_mut().zip(&defaults).zip(try_all(&open, Some(replicas))?);
                for ((chosen, _), _) in tried.filter(|(it, tried)| is_too_few(it) && tried.is_ok())
                {
                    *chosen = Some(replicas);
                }
            }
        }
        for ((topic, chosen), default) in open.iter_mut().zip(chosen).zip(&defaults) {
            topic.spec.replication = chosen;
            let configs = default.iter().flat_map(|it| it.configs.iter().flatten());
            let in_sync = configs.filter(|it| it.name.as_str() == MIN_IN_SYNC);
            let in_sync = in_sync.filter_map(|it| it.value.as_ref()?.parse().ok()).next();
            let is_safe = chosen.unwrap_or(default_replicas(default)) >= SAFE_REPLICAS;
            match self.replication.min_in_sync {
                _ if topic.spec.config.contains_key(MIN_IN_SYNC) => {}
                Some(count) => {
                    drop(topic.spec.config.insert(MIN_IN_SYNC.into(), count.to_string()))
                }
                None if is_safe && in_sync < Some(2_u32) => {
                    topic.preferred.insert(0, (MIN_IN_SYNC, vec!["2".into()]));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The topic with each preferred setting that the cluster takes beside those before it.
    fn fit_to_policy(&self, topic: &NewTopic) -> Result<NewTopic> {
        let mut fitted = NewTopic::new(&topic.name, &topic.spec);
        for (name, values) in &topic.preferred {
            for value in values {
                let mut tried = fitted.clone();
                tried.spec.config.insert(name.to_string(), value.clone());
                if self.submit(std::slice::from_ref(&tried), true)?.remove(0).is_ok() {
                    fitted = tried;
                    break;
                }
                tracing::debug!(topic = topic.name, "the cluster does not take {name}={value}");
            }
        }
        Ok(fitted)
    }

    /// One verdict for each topic, in their order.
    fn submit(&self, topics: &[NewTopic], validate_only: bool) -> Result<Vec<Verdict>> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let request = CreateTopicsRequest::default()
            .with_topics(topics.iter().map(NewTopic::creatable).collect())
            .with_timeout_ms(CHANGE_MILLIS)
            .with_validate_only(validate_only);
        self.ask_controller(&request, |answer| {
            let verdict = |NewTopic { name, .. }: &NewTopic| {
                let doing = || format!("creating the topic {name:?}");
                let result = answer.topics.iter().find(|it| it.name.as_str() == name);
                let result =
                    result.ok_or_else(|| RequestError::Passing(doing() + " went unanswered"))?;
                let (code, detail) = (result.error_code, result.error_message.as_deref());
                match RequestError::check_with_detail(code, detail, doing) {
                    _ if code == ResponseError::TopicAlreadyExists.code() => Ok(Ok(result.clone())),
                    Ok(()) => Ok(Ok(result.clone())),
                    Err(RequestError::Final(refusal @ Error::Refused(_))) => Ok(Err(refusal)),
                    Err(failure) => Err(failure),
                }
            };
            topics.iter().map(verdict).collect()
        })
    }
}
