//! The topics that outlive a pipeline's generations: its sources, its sinks and its dead letters.

use std::collections::BTreeMap;

use brooklet_catalog::Orders;
use brooklet_kafka::{Cluster, Error, Mark, NewTopic, Result, TopicInfo, TopicUuid, now};
use brooklet_plan::Plan;
use brooklet_plan::definition::{Draft, Subscription, TopicSpec, Use, check_topic_name};
use brooklet_record::text::suggest;
use brooklet_worker::Layout;

use crate::Caller;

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

/// The topics that a pipeline writes to, each as its file declares it.
fn outputs(layout: &Layout, plan: &Plan) -> Vec<NewTopic> {
    let pipeline = &plan.pipeline;
    let sinks = pipeline.sinks.iter().map(|it| NewTopic::new(&it.topic, &TopicSpec::default()));
    let as_declared = |topic: NewTopic| match pipeline.topics.get(&topic.name) {
        Some(spec) => NewTopic::new(&topic.name, spec),
        None => topic,
    };
    sinks.chain(layout.reject_topics()).map(as_declared).collect()
}

/// Makes again those that have been deleted.
pub(crate) fn ensure_outputs(layout: &Layout, cluster: &Cluster, plan: &Plan) -> Result<()> {
    cluster.ensure_topics(&outputs(layout, plan)).map(drop)
}

/// Creates the topics that outlive the pipeline.
pub(crate) fn ensure_users_topics(layout: &Layout, cluster: &Cluster, plan: &Plan) -> Result<()> {
    let pipeline = &plan.pipeline;
    let declared = pipeline.topics.iter().map(|(name, spec)| NewTopic::new(name, spec));
    let mut wanted = Vec::from_iter(declared);
    let existing = cluster.topics()?;
    for source in &pipeline.sources {
        let Subscription::Topic(topic) = &source.subscription else { continue };
        if let Some(absence) = absence(topic, cluster, &existing, &pipeline.topics) {
            return Err(Error::Refused(format!("source {:?}: {absence}", source.name)));
        }
        wanted.push(NewTopic::new(topic, &TopicSpec::default()));
    }
    wanted.extend(outputs(layout, plan));
    cluster.ensure_topics(&wanted).map(drop)
}

/// Why a source's topic will not be there to read.
fn absence(
    topic: &str,
    cluster: &Cluster,
    existing: &BTreeMap<String, u32>,
    declared: &BTreeMap<String, TopicSpec>,
) -> Option<String> {
    if cluster.is_embedded() || existing.contains_key(topic) || declared.contains_key(topic) {
        return None;
    }
    Some(format!("Kafka has no topic {topic:?}; create it, or declare it under [topics]"))
}

/// Marks the topics of a file that Kafka lacks, or would refuse to create. It creates none.
pub(crate) fn mark_mistakes(draft: &mut Draft, cluster: &Cluster, caller: &Caller) -> Result<()> {
    let (mut existing, declared) = (cluster.topics()?, draft.pipeline.topics.clone());
    // A hint must not name the topics of others.
    existing.retain(|topic, _| caller.may_read(topic));
    let is_new = |name: &String| !existing.contains_key(name) && check_topic_name(name).is_ok();
    let new = declared.iter().filter(|(name, _)| is_new(name));
    let mut refusals =
        cluster.refusals(new.map(|(name, spec)| NewTopic::new(name, spec)).collect())?;
    draft.judge(|used| match used {
        Use::Source(Subscription::Topic(topic)) => {
            let absence = absence(topic, cluster, &existing, &declared)?;
            let hint = suggest(topic, existing.keys().chain(declared.keys()).map(String::as_str));
            Some(if hint.contains("did you mean") { absence + &hint } else { absence })
        }
        Use::Declared(topic) => refusals.remove(topic),
        _ => None,
    });
    Ok(())
}
