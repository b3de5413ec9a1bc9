//! The newest records of a pipeline's sources, for a preview.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_engine::inspect::Recent;
use brooklet_kafka::{Cluster, LastRecords, Result};
use brooklet_plan::Plan;
use brooklet_worker::Layout;

const INPUT_PARTITIONS: usize = 256;

/// About the last `records` of each source of `plans`, in about `bytes` in all; and what a
/// bound left out. With `table_rows`, tables are read whole, up to so many.
pub(super) fn recent_input(
    cluster: &Cluster,
    plans: &[&Plan],
    prefix: &str,
    (records, table_rows): (usize, Option<usize>),
    bytes: usize,
) -> Result<(Vec<Recent>, Vec<String>)> {
    let topics = cluster.topics()?;
    let (mut wanted, mut whole, mut gaps) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for plan in plans {
        let layout = Layout::of_names(plan, prefix);
        for source in &plan.pipeline.sources {
            let mut partitions = layout.partitions_of(source, plan, &topics)?;
            if partitions.len() > INPUT_PARTITIONS {
                let (name, all) = (&source.name, partitions.len());
                gaps.insert(format!(
                    "source {name:?}: only {INPUT_PARTITIONS} of its {all} partitions were read"
                ));
                partitions.truncate(INPUT_PARTITIONS);
            }
            let table_rows = table_rows.filter(|_| source.table);
            whole.extend(partitions.iter().filter(|_| table_rows.is_some()).cloned());
            let total = table_rows.unwrap_or(records);
            let share = total.div_ceil(partitions.len().max(1));
            for partition in partitions {
                let count: &mut usize = wanted.entry(partition).or_default();
                *count = share.max(*count);
            }
        }
    }
    let mut input = Vec::new();
    for (partition, LastRecords { records, more_before, .. }) in
        cluster.last_records(&wanted, &BTreeMap::new(), bytes)?
    {
        let wants_more = records.len() < wanted[&partition] || whole.contains(&partition);
        let (topic, number) = partition;
        if more_before.is_some() && wants_more {
            gaps.insert(format!("older records of {topic:?} were left out, to bound the work"));
        }
        if !records.is_empty() {
            input.push(Recent {
                topic: topic.to_string(),
                partition: number,
                records: records.into(),
            });
        }
    }
    Ok((input, gaps.into_iter().collect()))
}
