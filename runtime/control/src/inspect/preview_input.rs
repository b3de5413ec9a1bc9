//! The records that a preview runs on.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_engine::inspect::Recent;
use brooklet_kafka::{Cluster, LastRecords, Partition, Result};
use brooklet_plan::Plan;
use brooklet_worker::Layout;

const INPUT_PARTITIONS: usize = 256;
const INPUT_BYTES: usize = 32 << 20;
/// Of each table, when there is no state to hold its rows.
const TABLE_ROWS: usize = 100_000;

/// The partitions of some plans' sources.
#[derive(Default)]
pub(super) struct Sources {
    /// How many records each may give.
    shares: BTreeMap<Partition, usize>,
    /// The same for a table that is read from its beginning.
    table_shares: BTreeMap<Partition, usize>,
    /// What a bound has left out.
    pub(super) gaps: BTreeSet<String>,
    pub(super) notes: BTreeSet<String>,
}

impl Sources {
    /// Each source gives about so many `records`.
    pub(super) fn of(
        cluster: &Cluster,
        plans: &[&Plan],
        prefix: &str,
        records: usize,
    ) -> Result<Sources> {
        let (topics, mut sources) = (cluster.topics()?, Sources::default());
        for (plan, source) in
            plans.iter().flat_map(|plan| plan.pipeline.sources.iter().map(move |it| (plan, it)))
        {
            let mut partitions =
                Layout::of_names(plan, prefix).partitions_of(source, plan, &topics)?;
            let (name, all) = (&source.name, partitions.len());
            if all == 0 {
                let wanted = source.subscription.as_str();
                sources
                    .notes
                    .insert(format!("source {name:?}: Kafka has no topic for {wanted:?} yet"));
            } else if all > INPUT_PARTITIONS {
                sources.gaps.insert(format!(
                    "source {name:?}: only {INPUT_PARTITIONS} of its {all} partitions were read"
                ));
                partitions.truncate(INPUT_PARTITIONS);
            }
            let share_out = |shares: &mut BTreeMap<Partition, usize>, total: usize| {
                for partition in &partitions {
                    let share = shares.entry(partition.clone()).or_default();
                    *share = total.div_ceil(partitions.len()).max(*share);
                }
            };
            share_out(&mut sources.shares, records);
            if source.table {
                share_out(&mut sources.table_shares, TABLE_ROWS);
            }
        }
        Ok(sources)
    }

    /// The newest records of streams, and tables whole.
    pub(super) fn recent(&mut self, cluster: &Cluster) -> Result<Vec<Recent>> {
        let wanted =
            BTreeMap::from_iter(self.shares.clone().into_iter().chain(self.table_shares.clone()));
        let lasts = cluster.last_records(&wanted, &BTreeMap::new(), INPUT_BYTES)?;
        for (partition @ (topic, _), last) in
            lasts.iter().filter(|(_, it)| it.more_before.is_some())
        {
            if last.records.len() < wanted[partition] || self.table_shares.contains_key(partition) {
                self.gaps
                    .insert(format!("older records of {topic:?} were left out, to bound the work"));
            } else {
                self.notes
                    .insert(format!("totals on recent input lack the older records of {topic:?}"));
            }
        }
        Ok(as_input(lasts))
    }

    /// The records that the pipeline would read next. Look them up after its state has been
    /// copied, so that none is in that copy.
    pub(super) fn unread(&self, cluster: &Cluster, layout: &Layout) -> Result<Vec<Recent>> {
        let partitions = Vec::from_iter(self.shares.keys().cloned());
        let mut firsts = BTreeMap::new();
        for committed in cluster.group_offsets(&layout.group(), &partitions, false)? {
            let (topic, number) = &committed.partition;
            let start = layout.starts.get(&**topic).and_then(|it| it.offsets.get(number));
            let first = committed.offset.max(start.copied().unwrap_or(0));
            firsts.insert(committed.partition, first);
        }
        let end = |(partition, first): (&Partition, &i64)| {
            (partition.clone(), first.saturating_add(self.shares[partition] as i64))
        };
        let mut lasts =
            cluster.last_records(&self.shares, &firsts.iter().map(end).collect(), INPUT_BYTES)?;
        for (partition, last) in &mut lasts {
            last.records
                .retain(|(offset, _)| firsts.get(partition).is_some_and(|first| offset >= first));
        }
        Ok(as_input(lasts))
    }
}

fn as_input(lasts: BTreeMap<Partition, LastRecords>) -> Vec<Recent> {
    let recent = |((topic, partition), last): (Partition, LastRecords)| Recent {
        topic: topic.to_string(),
        partition,
        records: last.records.into(),
    };
    lasts.into_iter().map(recent).filter(|it| !it.records.is_empty()).collect()
}
