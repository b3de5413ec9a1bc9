//! What a deployment does in Kafka: its topics, and where its tasks begin to read.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_kafka::{Cluster, Error, Mark, Partition, Producer, Result, now};
use brooklet_plan::Plan;
use brooklet_plan::definition::{Source, Start, Subscription, TopicSpec};
use brooklet_record::batch::Row;
use brooklet_record::text::suggest;
use brooklet_worker::changelog::CHECKPOINT_KEY;
use brooklet_worker::{Layout, internal_message_bytes};

/// Begins a generation: creates the topics that are missing, and fixes where reading starts.
/// `start` takes the place of each stream's own. A table read from a time would lack rows.
pub(crate) fn begin_generation(
    cluster: &Cluster,
    plan: &Plan,
    prefix: &str,
    start: Option<Start>,
) -> Result<Layout> {
    let generation = format!("{:08x}", fastrand::u32(..));
    let named = Layout::new(plan, prefix, generation.clone(), |_| 1);
    let topics = ensure_users_topics(&named, cluster, plan)?;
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
        .and_then(|_| write_first_checkpoints(&layout, cluster, plan, &inputs, start));
    if created.is_err() {
        // If this fails too, the first error says why.
        drop(remove(&layout, cluster));
    }
    created.map(|()| layout)
}

/// Deletes the internal topics, which stops any node that still runs this generation.
pub(crate) fn remove(layout: &Layout, cluster: &Cluster) -> Result<()> {
    cluster.delete_topics(&Vec::from_iter(layout.internal_topic_names()))
}

/// The oldest offset that each source partition still has, by topic.
pub(crate) fn source_beginnings(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<BTreeMap<String, BTreeMap<u32, i64>>> {
    let topics = cluster.topics()?;
    let mut beginnings: BTreeMap<String, BTreeMap<u32, i64>> = BTreeMap::new();
    for source in &plan.pipeline.sources {
        let partitions = layout.partitions_of(source, plan, &topics)?;
        let offsets = cluster.offsets(&partitions, Mark::Beginning)?;
        for ((topic, number), offset) in offsets.into_iter().filter(|(_, offset)| *offset > 0) {
            beginnings.entry(topic.to_string()).or_default().insert(number, offset);
        }
    }
    Ok(beginnings)
}

/// Where each partition of the dead-letter topic ends.
pub(crate) fn dead_letter_ends(layout: &Layout, cluster: &Cluster) -> Result<BTreeMap<u32, i64>> {
    let ends = cluster.offsets(&cluster.partitions(&layout.dead_letter_topic())?, Mark::End)?;
    Ok(ends.into_iter().map(|((_, number), offset)| (number, offset)).collect())
}

/// Creates the topics that outlive the pipeline, and returns all that there are.
pub(crate) fn ensure_users_topics(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<BTreeMap<String, u32>> {
    let pipeline = &plan.pipeline;
    let mut wanted: Vec<(String, TopicSpec)> = pipeline.topics.clone().into_iter().collect();
    let existing = cluster.topics()?;
    for source in &pipeline.sources {
        let Subscription::Topic(topic) = &source.subscription else { continue };
        if !cluster.is_embedded()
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
    wanted.extend(layout.reject_topics());
    cluster.ensure_topics(&wanted)
}

fn write_first_checkpoints(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
    inputs: &BTreeMap<&str, Vec<Partition>>,
    start: Option<Start>,
) -> Result<()> {
    let timeout = Duration::from_secs(20);
    let mut producer = Producer::new(cluster.access(), None, internal_message_bytes(), timeout)?;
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
        for (task, checkpoint) in (0..).zip(layout.first_checkpoints(stage, &offsets)) {
            let row = Row { key: Some(CHECKPOINT_KEY), value: Some(&checkpoint), ..Row::default() };
            producer.send(&layout.changelog(&stage.name), Some(task), now().0, &row)?;
        }
    }
    producer.flush()
}
