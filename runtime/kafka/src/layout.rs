//! What a pipeline has in Kafka: its topics, its group, and how its stages are divided.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_client::Producer;
use brooklet_plan::definition::{Source, Start, Subscription, TopicSpec};
use brooklet_plan::{Plan, Stage};
use brooklet_record::batch::Row;
use brooklet_record::limits::TOPICS_PER_PATTERN;
use brooklet_record::text::suggest;
use serde::{Deserialize, Serialize};

use crate::changelog::{CHANGELOG_FORMAT, CHECKPOINT_KEY, Committed};
use crate::cluster::Mark;
use crate::writer::internal_message_bytes;
use crate::{Cluster, Error, Partition, Result, now};

/// How long a changelog remembers deletes. A local store must be younger than half of this.
pub(crate) const TOMBSTONE_RETENTION: Duration = Duration::from_secs(24 * 3600);

/// Fixed at first deployment, and again at each reset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    prefix: String,
    pipeline: String,
    /// Part of every internal name, so that state from before a reset is never picked up.
    generation: String,
    stages: BTreeMap<String, StageLayout>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StageLayout {
    tasks: u32,
    has_inbox: bool,
    /// The most partitions among its source's topics.
    partitions: u32,
}

/// The changelog and repartition topics that a plan needs.
pub fn internal_topics(plan: &Plan, prefix: &str, generation: &str) -> Vec<String> {
    Layout::new(plan, prefix, generation.into(), |_| 1)
        .internal_topics()
        .into_iter()
        .map(|(name, _)| name)
        .collect()
}

impl Layout {
    pub(crate) fn new(
        plan: &Plan,
        prefix: &str,
        generation: String,
        partitions: impl Fn(&Source) -> u32,
    ) -> Layout {
        let stages = plan.stages.iter().zip(plan.task_counts(&partitions)).enumerate().map(
            |(index, (stage, tasks))| {
                let partitions = plan.source_of(index).map_or(0, &partitions);
                (
                    stage.name.clone(),
                    StageLayout { tasks, has_inbox: stage.has_inbox(), partitions },
                )
            },
        );
        Layout {
            prefix: prefix.into(),
            pipeline: plan.pipeline.name.clone(),
            generation,
            stages: stages.collect(),
        }
    }

    /// Begins a generation: creates the topics that are missing, and fixes where reading starts.
    /// `start` takes the place of each stream's own. A table read from a time would lack rows.
    pub fn create(
        cluster: &Cluster,
        plan: &Plan,
        prefix: &str,
        start: Option<Start>,
    ) -> Result<Layout> {
        let generation = format!("{:08x}", fastrand::u32(..));
        let named = Layout::new(plan, prefix, generation.clone(), |_| 1);
        let topics = named.ensure_users_topics(cluster, plan)?;
        let mut inputs = BTreeMap::new();
        for source in &plan.pipeline.sources {
            inputs.insert(source.name.as_str(), named.partitions_of(source, plan, &topics)?);
        }
        let most_partitions = |source: &Source| {
            inputs[source.name.as_str()].iter().map(|(_, number)| number + 1).max().unwrap_or(1)
        };
        let layout = Layout::new(plan, prefix, generation, most_partitions);
        let created = cluster
            .ensure_topics(&layout.internal_topics())
            .and_then(|_| layout.write_first_checkpoints(cluster, plan, &inputs, start));
        if created.is_err() {
            // If this fails too, the first error says why.
            drop(layout.remove(cluster));
        }
        created.map(|()| layout)
    }

    /// Prepares for a later revision of the same generation.
    pub fn adopt(&self, cluster: &Cluster, plan: &Plan) -> Result<()> {
        self.ensure_users_topics(cluster, plan).map(drop)
    }

    /// Deletes the internal topics, which stops any node that still runs this generation.
    pub fn remove(&self, cluster: &Cluster) -> Result<()> {
        cluster.delete_topics(
            &self.internal_topics().into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
        )
    }

    /// The oldest offset that each source partition still has, by topic.
    pub fn source_beginnings(
        &self,
        cluster: &Cluster,
        plan: &Plan,
    ) -> Result<BTreeMap<String, BTreeMap<u32, i64>>> {
        let topics = cluster.topics()?;
        let mut beginnings: BTreeMap<String, BTreeMap<u32, i64>> = BTreeMap::new();
        for source in &plan.pipeline.sources {
            let partitions = self.partitions_of(source, plan, &topics)?;
            let offsets = cluster.offsets(&partitions, Mark::Beginning)?;
            for ((topic, number), offset) in offsets.into_iter().filter(|(_, offset)| *offset > 0) {
                beginnings.entry(topic.to_string()).or_default().insert(number, offset);
            }
        }
        Ok(beginnings)
    }

    /// Where each partition of the dead-letter topic ends.
    pub fn dead_letter_ends(&self, cluster: &Cluster) -> Result<BTreeMap<u32, i64>> {
        let ends = cluster.offsets(&cluster.partitions(&self.dead_letter_topic())?, Mark::End)?;
        Ok(ends.into_iter().map(|((_, number), offset)| (number, offset)).collect())
    }

    pub fn stage_names(&self) -> impl Iterator<Item = String> {
        self.stages.keys().cloned()
    }

    pub fn task_count(&self) -> u32 {
        self.stages.values().map(|stage| stage.tasks).sum()
    }

    pub fn dead_letter_topic(&self) -> String {
        format!("{}{}.dead-letters", self.prefix, self.pipeline)
    }

    pub fn late_topic(&self) -> String {
        format!("{}{}.late", self.prefix, self.pipeline)
    }

    /// The consumer group, under which lag tools show the pipeline.
    pub fn group(&self) -> String {
        format!("{}brooklet.{}.{}", self.prefix, self.pipeline, self.generation)
    }

    pub fn generation(&self) -> &str {
        &self.generation
    }

    pub fn changelog(&self, stage: &str) -> String {
        format!("{}.{stage}.changelog", self.group())
    }

    pub(crate) fn inbox(&self, stage: &str) -> String {
        format!("{}.{stage}.repartition", self.group())
    }

    pub fn tasks_of(&self, stage: &str) -> u32 {
        self.stages.get(stage).map_or(1, |stage| stage.tasks)
    }

    /// How many partitions a stage's source had when its state began.
    pub(crate) fn first_partition_count(&self, stage: &str) -> u32 {
        self.stages.get(stage).map_or(0, |stage| stage.partitions)
    }

    /// The partitions that a source reads among `topics`.
    pub(crate) fn partitions_of(
        &self,
        source: &Source,
        plan: &Plan,
        topics: &BTreeMap<String, u32>,
    ) -> Result<Vec<Partition>> {
        let rejects = [self.dead_letter_topic(), self.late_topic()];
        let internal = format!("{}brooklet.", self.prefix);
        let is_own = |topic: &String| {
            topic.starts_with("__")
                || (topic.starts_with(&internal)
                    && (topic.ends_with(".changelog") || topic.ends_with(".repartition")))
                || rejects.contains(topic)
                || plan.pipeline.sinks.iter().any(|sink| sink.topic == *topic)
        };
        let is_pattern = matches!(source.subscription, Subscription::Pattern { .. });
        let read: Vec<_> = topics
            .iter()
            .filter(|(topic, _)| {
                source.subscription.matches(topic) && !(is_pattern && is_own(topic))
            })
            .collect();
        if read.len() > TOPICS_PER_PATTERN.get() {
            return Err(Error::Refused(format!(
                "source {:?}: the pattern matches {} topics, past the limit of {TOPICS_PER_PATTERN}; \
                 narrow it, or raise {}",
                source.name,
                read.len(),
                TOPICS_PER_PATTERN.flag()
            )));
        }
        Ok(read
            .into_iter()
            .flat_map(|(topic, count)| (0..*count).map(|number| (topic.as_str().into(), number)))
            .collect())
    }

    /// Creates the topics that outlive the pipeline, and returns all that there are.
    fn ensure_users_topics(&self, cluster: &Cluster, plan: &Plan) -> Result<BTreeMap<String, u32>> {
        let pipeline = &plan.pipeline;
        let mut wanted: Vec<(String, TopicSpec)> = pipeline.topics.clone().into_iter().collect();
        let existing = cluster.topics()?;
        for source in &pipeline.sources {
            let Subscription::Topic(topic) = &source.subscription else { continue };
            if cluster.embedded_broker().is_none()
                && !existing.contains_key(topic)
                && !pipeline.topics.contains_key(topic)
            {
                let hint = suggest(topic, existing.keys().map(String::as_str));
                let hint = if hint.contains("did you mean") { hint } else { String::new() };
                return Err(Error::Refused(format!(
                    "source {:?}: Kafka has no topic {topic:?}; create it, or declare it under [topics]{hint}",
                    source.name
                )));
            }
            wanted.push((topic.clone(), TopicSpec::default()));
        }
        wanted.extend(pipeline.sinks.iter().map(|sink| (sink.topic.clone(), TopicSpec::default())));
        // A rejected record keeps its bytes, so these take whatever the host does.
        let rejects =
            topic_spec(1, &[("max.message.bytes", &internal_message_bytes().to_string())]);
        wanted.extend([(self.dead_letter_topic(), rejects.clone()), (self.late_topic(), rejects)]);
        cluster.ensure_topics(&wanted)
    }

    fn internal_topics(&self) -> Vec<(String, TopicSpec)> {
        let (largest, tombstones) =
            (internal_message_bytes().to_string(), TOMBSTONE_RETENTION.as_millis().to_string());
        // Only closed segments are compacted or purged, so they are kept small.
        let both = [
            ("max.message.bytes", &*largest),
            ("segment.bytes", "67108864"),
            ("segment.ms", "3600000"),
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
        ];
        let changelog =
            [&both[..], &[("cleanup.policy", "compact"), ("delete.retention.ms", &tombstones)]]
                .concat();
        let inbox = [&both[..], &[("cleanup.policy", "delete")]].concat();
        let changelogs = self
            .stages
            .iter()
            .map(|(name, stage)| (self.changelog(name), topic_spec(stage.tasks, &changelog)));
        let with_inbox = self.stages.iter().filter(|(_, stage)| stage.has_inbox);
        changelogs
            .chain(
                with_inbox.map(|(name, stage)| (self.inbox(name), topic_spec(stage.tasks, &inbox))),
            )
            .collect()
    }

    fn write_first_checkpoints(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        inputs: &BTreeMap<&str, Vec<Partition>>,
        start: Option<Start>,
    ) -> Result<()> {
        let timeout = Duration::from_secs(20);
        let mut producer =
            Producer::new(cluster.access(), None, internal_message_bytes(), timeout)?;
        for (index, stage) in plan.stages.iter().enumerate() {
            let mut offsets = BTreeMap::new();
            if let Some(source) = plan.source_of(index) {
                let mark = match start.filter(|_| !source.table).unwrap_or(source.start) {
                    Start::Earliest => Mark::Beginning,
                    Start::Latest => Mark::End,
                    Start::At(time) => Mark::At(time),
                };
                offsets = cluster.offsets(&inputs[source.name.as_str()], mark)?;
            }
            for (task, checkpoint) in (0..).zip(self.first_checkpoints(stage, &offsets)) {
                let row =
                    Row { key: Some(CHECKPOINT_KEY), value: Some(&checkpoint), ..Row::default() };
                producer.send(&self.changelog(&stage.name), Some(task), now().0, &row)?;
            }
        }
        producer.flush()
    }

    /// One for each task of a stage whose source begins at `offsets`.
    pub(crate) fn first_checkpoints(
        &self,
        stage: &Stage,
        offsets: &BTreeMap<Partition, i64>,
    ) -> Vec<Vec<u8>> {
        let first = Committed { format: CHANGELOG_FORMAT, ..Committed::default() };
        let mut checkpoints = vec![first; self.tasks_of(&stage.name) as usize];
        for (partition, offset) in offsets {
            let task = partition.1 as usize % checkpoints.len();
            checkpoints[task].set_position(partition, *offset);
        }
        for (task, checkpoint) in (0..).zip(&mut checkpoints).filter(|_| stage.has_inbox()) {
            checkpoint.set_position(&(self.inbox(&stage.name).into(), task), 0);
        }
        checkpoints.iter().map(Committed::encode).collect()
    }
}

fn topic_spec(partitions: u32, config: &[(&str, &str)]) -> TopicSpec {
    let config = config.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    TopicSpec { partitions: Some(partitions), replication: None, config }
}
