//! What a pipeline has in Kafka: its topics, its group, and how its stages are divided.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_kafka::{Error, NewTopic, Partition, Position, Result, TopicUuid};
use brooklet_plan::definition::{Source, Subscription, TopicSpec};
use brooklet_plan::{Plan, Stage};
use brooklet_record::limits::{RECORD_BYTES, STATE_VALUE_BYTES, TOPICS_PER_PATTERN};
use serde::{Deserialize, Serialize};

use crate::changelog::{CHANGELOG_FORMAT, Committed};

/// How long a changelog remembers deletes. A local store must be younger than half of this.
const TOMBSTONE_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// How the names of every pipeline's topics of rejected records end.
const REJECTS: [&str; 2] = ["dead-letters", "late"];
const UNLIMITED: &str = "-1";

/// Fixed at first deployment, and again at each reset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    prefix: String,
    pipeline: String,
    /// Part of every internal name, so that state from before a reset is never picked up.
    generation: String,
    stages: BTreeMap<String, StageLayout>,
    /// By topic, where reading began. Release 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub starts: BTreeMap<String, TopicStart>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicStart {
    pub id: Option<TopicUuid>,
    /// By partition. One that is left out was read from offset 0.
    pub offsets: BTreeMap<u32, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StageLayout {
    tasks: u32,
    has_inbox: bool,
    /// The most partitions among its source's topics.
    partitions: u32,
}

impl Layout {
    pub fn new(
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
            starts: BTreeMap::new(),
        }
    }

    /// Notes where a source begins. Of two that read one partition, the earlier counts.
    pub fn note_starts(&mut self, starts: &BTreeMap<Partition, Position>) {
        for ((topic, number), Position { offset, topic_id, .. }) in starts {
            let start = self.starts.entry(topic.to_string()).or_default();
            let earliest = start.offsets.entry(*number).or_insert(*offset);
            (start.id, *earliest) = (*topic_id, (*offset).min(*earliest));
        }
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
    pub fn partitions_of(
        &self,
        source: &Source,
        plan: &Plan,
        topics: &BTreeMap<String, u32>,
    ) -> Result<Vec<Partition>> {
        let rejects = [self.dead_letter_topic(), self.late_topic()];
        // What other pipelines reject is read only by a pattern that spells it out.
        let words =
            source.subscription.as_str().split(|it: char| !it.is_alphanumeric() && it != '-');
        let unwanted =
            Vec::from_iter(REJECTS.into_iter().filter(|it| !words.clone().any(|word| word == *it)));
        let is_own = |topic: &String| {
            let ending = topic.rsplit_once('.').map_or("", |(_, ending)| ending);
            topic.starts_with("__")
                || (topic.contains("brooklet.") && ["changelog", "repartition"].contains(&ending))
                || unwanted.contains(&ending)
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

    /// The changelogs, and then the repartition topics.
    pub fn internal_topic_names(&self) -> impl Iterator<Item = String> + use<> {
        self.internal_topics().into_iter().map(|topic| topic.name)
    }

    /// The dead-letter and the late topic. A rejected record keeps its bytes, so these take whatever
    /// the host does. A dead letter waits for a fix, however long that takes.
    pub fn reject_topics(&self) -> [NewTopic; 2] {
        let for_ever = [("retention.ms", UNLIMITED), ("retention.bytes", UNLIMITED)];
        [new_topic(&self.dead_letter_topic(), 1, &for_ever), new_topic(&self.late_topic(), 1, &[])]
    }

    pub fn internal_topics(&self) -> Vec<NewTopic> {
        let tombstones = TOMBSTONE_RETENTION.as_millis().to_string();
        // Only closed segments are compacted or purged, so they are kept small.
        let both = [
            ("retention.ms", UNLIMITED),
            ("retention.bytes", UNLIMITED),
            ("segment.bytes", "67108864"),
            ("segment.ms", "3600000"),
        ];
        let of_changelog = [&both[..], &[("delete.retention.ms", &*tombstones)]].concat();
        let topic = |name: String, stage: &StageLayout, policy: &str, preferred: &[_]| {
            let mut topic = new_topic(&name, stage.tasks, preferred);
            topic.spec.config.insert("cleanup.policy".into(), policy.into());
            topic
        };
        let changelogs = (self.stages.iter())
            .map(|(name, stage)| topic(self.changelog(name), stage, "compact", &of_changelog));
        let with_inbox = self.stages.iter().filter(|(_, stage)| stage.has_inbox);
        let inboxes =
            with_inbox.map(|(name, stage)| topic(self.inbox(name), stage, "delete", &both));
        changelogs.chain(inboxes).collect()
    }

    /// One for each task of a stage whose source begins at `starts`, and has these `ends`, if any.
    pub fn first_checkpoints(
        &self,
        stage: &Stage,
        starts: &BTreeMap<Partition, Position>,
        ends: &BTreeMap<Partition, i64>,
    ) -> Vec<Vec<u8>> {
        let first = Committed { format: CHANGELOG_FORMAT, ..Committed::default() };
        let mut checkpoints = vec![first; self.tasks_of(&stage.name) as usize];
        for (partition, start) in starts {
            let task = partition.1 as usize % checkpoints.len();
            checkpoints[task].set_position(partition, *start);
            ends.get(partition)
                .into_iter()
                .for_each(|end| checkpoints[task].set_end(partition, *end));
        }
        for (task, checkpoint) in (0..).zip(&mut checkpoints).filter(|_| stage.has_inbox()) {
            checkpoint.set_position(&(self.inbox(&stage.name).into(), task), Position::default());
        }
        checkpoints.iter().map(Committed::encode).collect()
    }
}

/// It gets as large a message as the cluster allows, and those of `preferred` that it allows.
fn new_topic(name: &str, partitions: u32, preferred: &[(&'static str, &str)]) -> NewTopic {
    let sizes = [internal_message_bytes(), 20 << 20, 8 << 20, 4 << 20, 2 << 20];
    let sizes = ("max.message.bytes", sizes.map(|bytes| bytes.to_string()).into());
    let others = preferred.iter().map(|(name, value)| (*name, vec![value.to_string()]));
    NewTopic {
        name: name.into(),
        spec: TopicSpec { partitions: Some(partitions), ..TopicSpec::default() },
        preferred: others.chain([sizes]).collect(),
    }
}

/// The largest message on Brooklet's own topics: a full record, with whatever it is packed beside.
pub fn internal_message_bytes() -> usize {
    // Never less than with the default limits, under which the topics may have been written.
    2 * RECORD_BYTES.get().max(STATE_VALUE_BYTES.get()).max(16 << 20) + (2 << 20)
}
