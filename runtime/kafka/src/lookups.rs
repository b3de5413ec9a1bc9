//! Asking which topics there are, where their partitions begin and end, and what a group has
//! committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brooklet_record::time::Time;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{GroupId, ListOffsetsRequest, OffsetFetchRequest};

use crate::access::Address;
use crate::brokers::{Brokers, CoordinatorKind};
use crate::cluster::{Cluster, REQUEST_TIMEOUT};
use crate::connection::{text, topic_name};
use crate::error::{RequestError, RetryBudget};
use crate::{Error, Partition, Result};

/// A place in a partition.
#[derive(Clone, Copy)]
pub enum Mark {
    Beginning,
    /// After every record written, whether or not its transaction has ended.
    End,
    /// The first record with this timestamp or a later one; or else the end.
    At(Time),
}

impl Cluster {
    /// Every topic, with its partition count.
    pub fn topics(&self) -> Result<BTreeMap<String, u32>> {
        self.partition_counts(None)
    }

    /// The same for those of `names` that exist, or with none for all.
    pub fn partition_counts(&self, names: Option<&[String]>) -> Result<BTreeMap<String, u32>> {
        self.look_up(|brokers, budget| {
            let names = names.map(|names| names.iter().map(String::as_str));
            let found = brokers.leaders(names, budget.left())?.into_iter();
            found.map(|(name, leaders)| Ok((name, leaders?.len() as u32))).collect()
        })
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        let count = self.partition_counts(Some(&[topic.into()]))?.remove(topic);
        let (count, topic) = (count.ok_or_else(|| Error::no_topic(topic))?, Arc::from(topic));
        Ok((0..count).map(|number| (Arc::clone(&topic), number)).collect())
    }

    /// The offset of `mark` in each partition. They must all exist.
    pub fn offsets(
        &self,
        partitions: &[Partition],
        mark: Mark,
    ) -> Result<BTreeMap<Partition, i64>> {
        let offsets = self.offsets_where_present(partitions, mark)?;
        match partitions.iter().find(|partition| !offsets.contains_key(partition)) {
            Some((topic, number)) => Err(Error::Unavailable(format!(
                "Kafka gave no offset for partition {number} of {topic:?}"
            ))),
            None => Ok(offsets),
        }
    }

    /// The same, leaving out those that do not exist.
    pub fn offsets_where_present(
        &self,
        partitions: &[Partition],
        mark: Mark,
    ) -> Result<BTreeMap<Partition, i64>> {
        let (mut offsets, timestamp) = match mark {
            _ if partitions.is_empty() => return Ok(BTreeMap::new()),
            Mark::Beginning => (BTreeMap::new(), -2),
            Mark::End => (BTreeMap::new(), -1),
            // The ends come first, so that nothing written meanwhile is passed over.
            Mark::At(time) => (self.offsets_where_present(partitions, Mark::End)?, time.0.max(0)),
        };
        offsets.extend(
            self.look_up(|brokers, budget| list_offsets(brokers, partitions, timestamp, budget))?,
        );
        Ok(offsets)
    }

    /// The metadata that was last committed with each partition's offset in a group.
    pub fn group_notes(
        &self,
        group: &str,
        partitions: &[Partition],
    ) -> Result<BTreeMap<Partition, String>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let topics = partitions.chunk_by(|one, other| one.0 == other.0).map(|same| {
            let numbers = same.iter().map(|(_, number)| number.cast_signed()).collect();
            OffsetFetchRequestTopic::default()
                .with_name(topic_name(&same[0].0))
                .with_partition_indexes(numbers)
        });
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(text(group)))
            .with_topics(Some(topics.collect()));
        self.look_up(|brokers, budget| {
            let address = brokers.coordinator(CoordinatorKind::Group, group, budget.left())?;
            let answer =
                brokers.with(&address, budget.left(), |it| it.call(&request, budget.left()))?;
            RequestError::check(answer.error_code, || format!("reading the offsets of {group:?}"))?;
            let notes = answer.topics.iter().flat_map(|topic| {
                topic.partitions.iter().filter_map(|it| {
                    let partition =
                        (topic.name.as_str().into(), it.partition_index.cast_unsigned());
                    Some((partition, it.metadata.as_ref()?.to_string()))
                })
            });
            Ok(notes.collect())
        })
    }

    fn look_up<T>(
        &self,
        attempt: impl Fn(&mut Brokers, RetryBudget) -> Result<T, RequestError>,
    ) -> Result<T> {
        let budget = RetryBudget::of(REQUEST_TIMEOUT);
        self.with_connections(|brokers| budget.repeat(|| attempt(brokers, budget)))
    }
}

fn list_offsets(
    brokers: &mut Brokers,
    partitions: &[Partition],
    timestamp: i64,
    budget: RetryBudget,
) -> Result<BTreeMap<Partition, i64>, RequestError> {
    let names = BTreeSet::from_iter(partitions.iter().map(|(topic, _)| &**topic));
    let found = brokers.leaders(Some(names), budget.left())?.into_iter();
    let found = found.map(|(name, leaders)| Ok((name, leaders?)));
    let found = found.collect::<Result<BTreeMap<_, _>, RequestError>>()?;
    let mut by_leader: BTreeMap<&Address, BTreeMap<&str, Vec<_>>> = BTreeMap::new();
    for (topic, number) in BTreeSet::from_iter(partitions) {
        let Some(leader) = found.get(&**topic).and_then(|it| it.get(*number as usize)) else {
            continue;
        };
        let leaderless =
            || RequestError::Passing(format!("partition {number} of {topic:?} has no leader"));
        let leader = leader.as_ref().ok_or_else(leaderless)?;
        let asked = ListOffsetsPartition::default()
            .with_partition_index(number.cast_signed())
            .with_current_leader_epoch(leader.epoch)
            .with_timestamp(timestamp);
        by_leader.entry(&leader.address).or_default().entry(topic).or_default().push(asked);
    }
    let mut offsets = BTreeMap::new();
    for (address, topics) in by_leader {
        let topics = topics.into_iter().map(|(name, partitions)| {
            ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_topics(topics.collect());
        for topic in
            brokers.with(address, budget.left(), |it| it.call(&request, budget.left()))?.topics
        {
            let name = Arc::<str>::from(topic.name.as_str());
            for answer in topic.partitions {
                let number = answer.partition_index.cast_unsigned();
                RequestError::check(answer.error_code, || {
                    format!("finding an offset of partition {number} of {name:?}")
                })?;
                offsets
                    .extend((answer.offset >= 0).then(|| ((name.clone(), number), answer.offset)));
            }
        }
    }
    Ok(offsets)
}
