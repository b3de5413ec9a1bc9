//! What a pipeline has in Kafka: its topics, its group, and how its stages are divided.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_engine::Rejected;
use brooklet_kafka::{Error, NewTopic, Partition, Position, Result, TopicUuid};
use brooklet_plan::definition::{Source, Subscription, TopicSpec};
use brooklet_plan::{Globs, Placement, Plan, Renames};
use brooklet_record::limits::{RECORD_BYTES, STATE_VALUE_BYTES, TOPICS_PER_PATTERN};
use brooklet_record::partitioner::{Hashing, Partitioner};
use serde::{Deserialize, Serialize};

/// How long a changelog remembers deletes. A local store must be younger than half of this.
const TOMBSTONE_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// How the names of every pipeline's topics of rejected records end.
const REJECTS: [&str; 2] = ["dead-letters", "late"];
const UNLIMITED: &str = "-1";

/// Fixed at first deployment, and again at each reset or move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    prefix: String,
    pipeline: String,
    /// Part of every internal name, so that state from before a reset is never picked up.
    generation: String,
    stages: BTreeMap<String, StageLayout>,
    /// Task n of every stage has one worker. Release 0.1.0 handed each task out by itself.
    #[serde(default)]
    has_slots: bool,
    /// The generations that its state has been moved from, oldest first, and how each move renamed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ancestors: Vec<(String, Renames)>,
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
    /// With `partitioner`, how its keys are hashed. Zero stands for `tasks`.
    partitions: u32,
    #[serde(default)]
    partitioner: Partitioner,
}

impl Layout {
    pub fn new(
        plan: &Plan,
        prefix: &str,
        generation: String,
        hashing_of: impl Fn(&Source) -> Hashing,
    ) -> Layout {
        let stages =
            plan.stages.iter().zip(plan.placements(hashing_of)).map(|(stage, placement)| {
                let Placement { tasks, hashing: Hashing { partitioner, partitions } } = placement;
                let has_inbox = stage.has_inbox();
                (stage.name.clone(), StageLayout { tasks, has_inbox, partitions, partitioner })
            });
        Layout {
            prefix: prefix.into(),
            pipeline: plan.pipeline.name.clone(),
            generation,
            stages: stages.collect(),
            has_slots: true,
            ancestors: Vec::new(),
            starts: BTreeMap::new(),
        }
    }

    /// Enough to tell which topics a plan reads, and where its rejected records go.
    pub fn of_names(plan: &Plan, prefix: &str) -> Layout {
        Layout::new(plan, prefix, String::new(), |_| Hashing::murmur2(1))
    }

    /// Notes that its state comes from `earlier`.
    pub fn succeed(&mut self, earlier: &Layout, renames: &Renames) {
        (self.ancestors, self.starts) = (earlier.ancestors.clone(), earlier.starts.clone());
        self.ancestors.push((earlier.generation.clone(), renames.clone()));
    }

    /// Gives a dead letter the names that its step has had since. None if it is from before a reset.
    pub fn rename_letter(&self, letter: &mut Rejected) -> Option<()> {
        let by = &letter.author.as_ref()?.generation;
        let generations = self.ancestors.iter().map(|(it, _)| it).chain([&self.generation]);
        let first = { generations }.position(|generation| generation == by)?;
        for (_, renames) in &self.ancestors[first..] {
            letter.step = renames.node(&letter.step);
            letter.place.iter_mut().for_each(|place| place.node = renames.node(&place.node));
        }
        Some(())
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

    /// The generation with which its state began. A move keeps it, and a reset does not.
    pub fn origin(&self) -> &str {
        self.ancestors.first().map_or(&self.generation, |(generation, _)| generation)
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

    pub fn placement_of(&self, stage: &str) -> Placement {
        match self.stages.get(stage) {
            Some(&StageLayout { tasks, partitions: partitions @ 1.., partitioner, .. }) => {
                Placement { tasks, hashing: Hashing { partitioner, partitions } }
            }
            _ => Placement::among(self.tasks_of(stage)),
        }
    }

    /// By stage.
    pub fn placements(&self, plan: &Plan) -> Vec<Placement> {
        plan.stages.iter().map(|stage| self.placement_of(&stage.name)).collect()
    }

    pub(crate) fn has_slots(&self) -> bool {
        self.has_slots
    }

    /// The most tasks that a stage has.
    pub(crate) fn width(&self) -> u32 {
        self.stages.values().map(|stage| stage.tasks).max().unwrap_or(1)
    }

    /// The changelogs whose partitions the group hands out. One is enough to name every slot.
    pub(crate) fn assigned_topics(&self) -> Vec<String> {
        let mut stages = Vec::from_iter(&self.stages);
        stages.sort_by_key(|(_, stage)| std::cmp::Reverse(stage.tasks));
        stages.truncate(if self.has_slots { 1 } else { usize::MAX });
        stages.into_iter().map(|(name, _)| self.changelog(name)).collect()
    }

    /// The changelog partitions of the tasks that go with an assigned one.
    pub(crate) fn slot_of(&self, assigned: Partition) -> Vec<Partition> {
        if !self.has_slots {
            return vec![assigned];
        }
        let stages = self.stages.iter().filter(|(_, stage)| assigned.1 < stage.tasks);
        stages.map(|(name, _)| (self.changelog(name).into(), assigned.1)).collect()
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
        let is_left_out = |topic: &String| {
            let is_out_of_scope = |within: &Globs| {
                !within.matches(topic) || pipeline_rejecting_to(topic, &self.prefix).is_some()
            };
            is_internal(topic)
                || unwanted.contains(&topic.rsplit_once('.').map_or("", |(_, ending)| ending))
                || rejects.contains(topic)
                || plan.pipeline.sinks.iter().any(|sink| sink.topic == *topic)
                || plan.pipeline.patterns_within.as_ref().is_some_and(is_out_of_scope)
        };
        let is_pattern = matches!(source.subscription, Subscription::Pattern { .. });
        let read: Vec<_> = topics
            .iter()
            .filter(|(topic, _)| {
                source.subscription.matches(topic) && !(is_pattern && is_left_out(topic))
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
}

/// Whether a topic is Kafka's own, or holds some pipeline's state or records on their way.
pub fn is_internal(topic: &str) -> bool {
    let ending = topic.rsplit_once('.').map_or("", |(_, ending)| ending);
    topic.starts_with("__")
        || (topic.contains("brooklet.") && ["changelog", "repartition"].contains(&ending))
}

/// The pipeline whose dead-letter or late topic has this name, whether or not there is one.
pub fn pipeline_rejecting_to<'a>(topic: &'a str, prefix: &str) -> Option<&'a str> {
    let (pipeline, ending) = topic.strip_prefix(prefix)?.split_once('.')?;
    REJECTS.contains(&ending).then_some(pipeline)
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
