//! A new generation in Kafka: how its stages are divided, and where its tasks begin to read.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_kafka::{Cluster, Mark, Partition, Position, Producer, Result, TopicInfo, now};
use brooklet_plan::Plan;
use brooklet_plan::definition::{End, Source, Start};
use brooklet_record::batch::Row;
use brooklet_record::partitioner::Hashing;
use brooklet_worker::changelog::CHECKPOINT_KEY;
use brooklet_worker::{Beginning, Layout, internal_message_bytes};

use crate::topics::ensure_users_topics;

const SAMPLED_PARTITIONS: usize = 16;
const SAMPLED_RECORDS: usize = 128;
const SAMPLED_BYTES: usize = 4 << 20;

/// Keys, each with the number of the partition that it was found in.
pub(crate) type KeySample = Vec<(Vec<u8>, u32)>;

/// Begins a generation with no state, and creates the topics that are missing. `start` takes the
/// place of each stream's own.
pub(crate) fn begin(
    cluster: &Cluster,
    plan: &Plan,
    prefix: &str,
    start: Option<Start>,
) -> Result<Layout> {
    ensure_users_topics(&Layout::of_names(plan, prefix), cluster, plan)?;
    let (mut layout, beginnings) = lay_out(cluster, plan, prefix, start)?;
    beginnings.iter().for_each(|beginning| layout.note_starts(&beginning.starts));
    let created = cluster
        .ensure_topics(&layout.internal_topics())
        .and_then(|_| write_first_checkpoints(&layout, cluster, plan, &beginnings));
    if created.is_err() {
        // If this fails too, the first error says why.
        drop(remove(&layout, cluster));
    }
    created.map(|()| layout)
}

/// A layout that suits the sources' topics as they are now, and where each source would begin.
pub(crate) fn lay_out(
    cluster: &Cluster,
    plan: &Plan,
    prefix: &str,
    start: Option<Start>,
) -> Result<(Layout, Vec<Beginning>)> {
    let (names, topics) = (Layout::of_names(plan, prefix), cluster.describe(None)?);
    let counts = TopicInfo::partition_counts(&topics);
    let (mut hashings, mut beginnings) = (BTreeMap::new(), Vec::new());
    for (index, source) in plan.pipeline.sources.iter().enumerate() {
        let partitions = names.partitions_of(source, plan, &counts)?;
        let is_followed = plan.is_followed(index);
        let keys = if is_followed { recent_keys(cluster, &partitions)? } else { Vec::new() };
        hashings.insert(&source.name, Hashing::explaining(&keys, width_of(&partitions)));
        let mut beginning = Beginning::default();
        if source.end == End::Latest {
            beginning.ends = cluster.offsets(&partitions, Mark::End)?;
        }
        for (partition, offset) in cluster.offsets(&partitions, start_of(source, start))? {
            let topic_id = topics.get(&*partition.0).and_then(|topic| topic.id);
            beginning.starts.insert(partition, Position { offset, topic_id, leader_epoch: None });
        }
        beginnings.push(beginning);
    }
    let generation = format!("{:08x}", fastrand::u32(..));
    Ok((Layout::new(plan, prefix, generation, |source| hashings[&source.name]), beginnings))
}

/// The most partitions that one of their topics has.
pub(crate) fn width_of(partitions: &[Partition]) -> u32 {
    partitions.iter().map(|(_, number)| number + 1).max().unwrap_or(1)
}

/// From the ends of some of `partitions`. They tell how the producers hash keys by now.
pub(crate) fn recent_keys(cluster: &Cluster, partitions: &[Partition]) -> Result<KeySample> {
    if width_of(partitions) == 1 {
        return Ok(Vec::new());
    }
    let sampled = partitions.iter().step_by(partitions.len().div_ceil(SAMPLED_PARTITIONS));
    let wanted = sampled.map(|partition| (partition.clone(), SAMPLED_RECORDS)).collect();
    let lasts = match cluster.last_records(&wanted, &BTreeMap::new(), SAMPLED_BYTES) {
        // Records that cannot be read are the workers' to report.
        Err(error) if error.is_users_mistake() => BTreeMap::new(),
        lasts => lasts?,
    };
    let keys = lasts.into_iter().flat_map(|((_, number), last)| {
        last.records.into_iter().filter_map(move |(_, record)| Some((record.key?, number)))
    });
    Ok(keys.collect())
}

/// Deletes the internal topics, which stops any node that still runs this generation.
pub(crate) fn remove(layout: &Layout, cluster: &Cluster) -> Result<()> {
    cluster.delete_topics(&Vec::from_iter(layout.internal_topic_names()))
}

/// Where a new source begins. A table that was read from a chosen time would lack rows.
pub(crate) fn start_of(source: &Source, chosen: Option<Start>) -> Mark {
    match chosen.filter(|_| !source.table).unwrap_or(source.start) {
        Start::Earliest => Mark::Beginning,
        Start::Latest => Mark::End,
        Start::At(time) => Mark::At(time),
    }
}

fn write_first_checkpoints(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
    beginnings: &[Beginning],
) -> Result<()> {
    let (timeout, no_source) = (Duration::from_secs(20), Beginning::default());
    let mut producer = Producer::new(cluster.access(), None, internal_message_bytes(), timeout)?;
    for (index, stage) in plan.stages.iter().enumerate() {
        let checkpoints = beginnings.get(index).unwrap_or(&no_source).checkpoints(layout, stage);
        for (task, checkpoint) in (0..).zip(checkpoints.iter().map(|it| it.encode())) {
            let row = Row { key: Some(CHECKPOINT_KEY), value: Some(&checkpoint), ..Row::default() };
            producer.send(&layout.changelog(&stage.name), Some(task), now().0, &row)?;
        }
    }
    producer.flush()
}
