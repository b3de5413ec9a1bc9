//! What a deployment does in Kafka: its topics, and where its tasks begin to read.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_catalog::Orders;
use brooklet_kafka::{
    Cluster, Error, Mark, NewTopic, Partition, Position, Producer, Result, TopicInfo, TopicUuid,
    now,
};
use brooklet_plan::Plan;
use brooklet_plan::definition::{End, Source, Start, Subscription, TopicSpec};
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
    let mut layout = Layout::new(plan, prefix, generation, most_partitions);
    let created = cluster
        .ensure_topics(&layout.internal_topics())
        .and_then(|_| write_first_checkpoints(&mut layout, cluster, plan, &inputs, start));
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

/// Gives the change to a pipeline's orders by which it may go on from its sources as they now are.
pub(crate) fn write_off_lost_input(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<impl FnOnce(&mut Orders) + Send + use<>> {
    let (topics, mut skipped) = (cluster.describe(None)?, Orders::default());
    let counts = TopicInfo::partition_counts(&topics);
    for source in &plan.pipeline.sources {
        let partitions = layout.partitions_of(source, plan, &counts)?;
        for ((name, number), offset) in cluster.offsets(&partitions, Mark::Beginning)? {
            let TopicInfo { id, leader_epochs, .. } = &topics[&*name];
            let seen = || (id.map(String::from), leader_epochs.clone());
            skipped.skip_in.entry(name.to_string()).or_insert_with(seen);
            skipped.skip_to.entry(name.to_string()).or_default().insert(number, offset);
        }
    }
    Ok(move |orders: &mut Orders| {
        (orders.skip_to, orders.skip_in) = (skipped.skip_to, skipped.skip_in);
        orders.skipped_at = Some(now().0);
    })
}

/// Whether the offsets of the redrives so far are those of an earlier topic.
pub(crate) fn were_redrives_elsewhere(orders: &Orders, topic_id: Option<TopicUuid>) -> bool {
    TopicUuid::differ(orders.redrive_in.clone().and_then(|id| id.try_into().ok()), topic_id)
}

/// Gives the change to a pipeline's orders that has its dead letters so far put back in.
pub(crate) fn redrive_so_far(
    layout: &Layout,
    cluster: &Cluster,
) -> Result<impl FnOnce(&mut Orders) + Send + use<>> {
    let topic = layout.dead_letter_topic();
    let (topic_id, partitions) = (cluster.topic_id(&topic)?, cluster.partitions(&topic)?);
    let beginnings = cluster.offsets(&partitions, Mark::Beginning)?;
    let ends = cluster.offsets(&partitions, Mark::End)?;
    Ok(move |orders: &mut Orders| {
        if were_redrives_elsewhere(orders, topic_id) {
            orders.redrive_to.clear();
        }
        (orders.redrive_in, orders.redrive_gone) = (topic_id.map(String::from), 0);
        for (partition, end) in ends {
            let ordered = orders.redrive_to.entry(partition.1).or_default();
            orders.redrive_gone += u64::try_from(beginnings[&partition] - *ordered).unwrap_or(0);
            // Of two redrives at once, the one that looked first may write last.
            *ordered = end.max(*ordered);
        }
    })
}

/// Makes again the topics that a pipeline writes to and that have been deleted.
pub(crate) fn ensure_outputs(layout: &Layout, cluster: &Cluster, plan: &Plan) -> Result<()> {
    let pipeline = &plan.pipeline;
    let sinks = pipeline.sinks.iter().map(|it| NewTopic::new(&it.topic, &TopicSpec::default()));
    let as_declared = |topic: NewTopic| match pipeline.topics.get(&topic.name) {
        Some(spec) => NewTopic::new(&topic.name, spec),
        None => topic,
    };
    cluster
        .ensure_topics(&Vec::from_iter(sinks.chain(layout.reject_topics()).map(as_declared)))
        .map(drop)
}

/// Creates the topics that outlive the pipeline, and returns all that there are.
pub(crate) fn ensure_users_topics(
    layout: &Layout,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<BTreeMap<String, u32>> {
    let pipeline = &plan.pipeline;
    let declared = pipeline.topics.iter().map(|(name, spec)| NewTopic::new(name, spec));
    let mut wanted = Vec::from_iter(declared);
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
        wanted.push(NewTopic::new(topic, &TopicSpec::default()));
    }
    wanted.extend(
        pipeline.sinks.iter().map(|sink| NewTopic::new(&sink.topic, &TopicSpec::default())),
    );
    wanted.extend(layout.reject_topics());
    cluster.ensure_topics(&wanted)
}

/// Where a source of a new generation begins.
pub(crate) fn start_of(source: &Source, chosen: Option<Start>) -> Mark {
    match chosen.filter(|_| !source.table).unwrap_or(source.start) {
        Start::Earliest => Mark::Beginning,
        Start::Latest => Mark::End,
        Start::At(time) => Mark::At(time),
    }
}

fn write_first_checkpoints(
    layout: &mut Layout,
    cluster: &Cluster,
    plan: &Plan,
    inputs: &BTreeMap<&str, Vec<Partition>>,
    start: Option<Start>,
) -> Result<()> {
    let (timeout, topics) = (Duration::from_secs(20), cluster.describe(None)?);
    let mut producer = Producer::new(cluster.access(), None, internal_message_bytes(), timeout)?;
    for (index, stage) in plan.stages.iter().enumerate() {
        let (mut starts, mut ends) = (BTreeMap::new(), BTreeMap::new());
        if let Some(source) = plan.source_of(index) {
            if source.end == End::Latest {
                ends = cluster.offsets(&inputs[source.name.as_str()], Mark::End)?;
            }
            let mark = start_of(source, start);
            for (partition, offset) in cluster.offsets(&inputs[source.name.as_str()], mark)? {
                let topic_id = topics.get(&*partition.0).and_then(|topic| topic.id);
                starts.insert(partition, Position { offset, topic_id, leader_epoch: None });
            }
        }
        layout.note_starts(&starts);
        for (task, checkpoint) in (0..).zip(layout.first_checkpoints(stage, &starts, &ends)) {
            let row = Row { key: Some(CHECKPOINT_KEY), value: Some(&checkpoint), ..Row::default() };
            producer.send(&layout.changelog(&stage.name), Some(task), now().0, &row)?;
        }
    }
    producer.flush()
}
