//! What a pipeline has read, and could not read again after a reset.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::{Cluster, Mark, Partition, Result, TopicInfo, TopicUuid};
use brooklet_plan::Plan;
use brooklet_plan::definition::Start;
use brooklet_worker::Layout;

use crate::generation::start_of;

/// One line for each topic that `plan` would want to read further back than Kafka has it.
/// `earlier` is the generation that would be cleared.
pub(crate) fn describe(
    earlier: &Layout,
    cluster: &Cluster,
    plan: &Plan,
    start: Option<Start>,
) -> Result<Vec<String>> {
    let topics = cluster.describe(None)?;
    let counts = TopicInfo::partition_counts(&topics);
    let mut gone = BTreeSet::new();
    for source in &plan.pipeline.sources {
        let mark = start_of(source, start);
        if matches!(mark, Mark::End) {
            continue;
        }
        for (name, began) in earlier.starts.iter().filter(|it| source.subscription.matches(it.0)) {
            match topics.get(name) {
                None => gone.insert(format!("the topic {name:?} has been deleted")),
                Some(topic) if TopicUuid::differ(began.id, topic.id) => {
                    gone.insert(format!("the topic {name:?} has been deleted and made again"))
                }
                Some(_) => false,
            };
        }
        let partitions = earlier.partitions_of(source, plan, &counts)?;
        gone.extend(expired(earlier, cluster, &partitions, mark)?);
    }
    Ok(gone.into_iter().collect())
}

fn expired(
    earlier: &Layout,
    cluster: &Cluster,
    partitions: &[Partition],
    start: Mark,
) -> Result<Vec<String>> {
    let beginnings = cluster.offsets(partitions, Mark::Beginning)?;
    let starts = cluster.offsets(partitions, start)?;
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for read in cluster.group_offsets(&earlier.group(), partitions, false)? {
        let (topic, number) = &read.partition;
        let Some(beginning) = beginnings.get(&read.partition) else { continue };
        let first = earlier.starts.get(&**topic).and_then(|it| it.offsets.get(number));
        let offsets = first.copied().unwrap_or(0)..read.offset.min(*beginning);
        if !offsets.is_empty() && starts.get(&read.partition) <= Some(beginning) {
            by_topic.entry(topic.clone()).or_default().push((*number, offsets));
        }
    }
    let lines = by_topic.into_iter().map(|(topic, lost)| {
        let (number, first) = &lost[0];
        let total: i64 = lost.iter().map(|(_, offsets)| offsets.end - offsets.start).sum();
        let others = match lost.len() {
            1 => String::new(),
            count => format!(", and {total} offsets in all of {count} partitions"),
        };
        format!(
            "offsets {} to {} of partition {number} of {topic:?} have been deleted{others}",
            first.start,
            first.end - 1
        )
    });
    Ok(lines.collect())
}
