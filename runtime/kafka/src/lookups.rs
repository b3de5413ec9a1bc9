//! Asking which topics there are, where their partitions begin and end, and what a group has
//! committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brooklet_record::time::Time;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    DeleteGroupsRequest, GroupId, ListOffsetsRequest, OffsetFetchRequest,
    OffsetForLeaderEpochRequest,
};

use crate::address::Address;
use crate::brokers::{Brokers, CoordinatorKind};
use crate::connection::{Call, text, topic_name};
use crate::error::{RequestError, RetryBudget};
use crate::{Cluster, Error, GroupOffset, Partition, Result, TopicUuid};

/// A place in a partition.
#[derive(Clone, Copy)]
pub enum Mark {
    Beginning,
    /// After every record written, whether or not its transaction has ended.
    End,
    /// The first record with this timestamp or a later one; or else the end.
    At(Time),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicInfo {
    pub partitions: u32,
    pub id: Option<TopicUuid>,
    /// The fewest that any partition has.
    pub replicas: u32,
    /// By partition; −1 where there is no leader.
    pub leader_epochs: Vec<i32>,
}

impl TopicInfo {
    pub fn partition_counts(topics: &BTreeMap<String, TopicInfo>) -> BTreeMap<String, u32> {
        topics.iter().map(|(name, topic)| (name.clone(), topic.partitions)).collect()
    }
}

/// One leader's share of a request: by topic, each partition's number and its leader's epoch.
pub(crate) type Share<'a> = BTreeMap<&'a str, Vec<(i32, i32)>>;

impl Cluster {
    /// Every topic, with its partition count.
    pub fn topics(&self) -> Result<BTreeMap<String, u32>> {
        Ok(TopicInfo::partition_counts(&self.describe(None)?))
    }

    /// Those of `names` that exist, or with none all.
    pub fn describe(&self, names: Option<&[String]>) -> Result<BTreeMap<String, TopicInfo>> {
        let names = names.map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        self.look_up(|brokers, budget| {
            let found = brokers.metadata(names.as_deref(), budget.left())?.into_iter();
            let infos = found.map(|(name, topic)| {
                let topic = topic?;
                let partitions = topic.leaders.len() as u32;
                let epochs = topic.leaders.iter().map(|it| it.as_ref().map_or(-1, |it| it.epoch));
                let (id, replicas, leader_epochs) = (topic.id, topic.replicas, epochs.collect());
                Ok((name, TopicInfo { partitions, id, replicas, leader_epochs }))
            });
            infos.collect()
        })
    }

    pub fn topic_id(&self, topic: &str) -> Result<Option<TopicUuid>> {
        Ok(self.describe(Some(&[topic.into()]))?.get(topic).and_then(|topic| topic.id))
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        let found = self.describe(Some(&[topic.into()]))?.remove(topic);
        let (found, topic) = (found.ok_or_else(|| Error::no_topic(topic))?, Arc::from(topic));
        Ok((0..found.partitions).map(|number| (Arc::clone(&topic), number)).collect())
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
            Mark::Beginning => (BTreeMap::new(), -2),
            Mark::End => (BTreeMap::new(), -1),
            // The ends come first, so that nothing written meanwhile is passed over.
            Mark::At(time) => (self.offsets_where_present(partitions, Mark::End)?, time.0.max(0)),
        };
        let request = |share: &Share<'_>| {
            let topics = share.iter().map(|(name, partitions)| {
                let partitions = partitions.iter().map(|(number, epoch)| {
                    ListOffsetsPartition::default()
                        .with_partition_index(*number)
                        .with_current_leader_epoch(*epoch)
                        .with_timestamp(timestamp)
                });
                ListOffsetsTopic::default()
                    .with_name(topic_name(name))
                    .with_partitions(partitions.collect())
            });
            ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect())
        };
        let found = self.ask_leaders(partitions, "finding an offset", request, |answer| {
            let topics = answer.topics.iter().flat_map(|topic| {
                let (name, partitions) = (topic.name.as_str(), topic.partitions.iter());
                partitions.map(|it| (name.into(), it.partition_index, it.error_code, it.offset))
            });
            topics.collect()
        })?;
        offsets.extend(found.into_iter().filter(|(_, offset)| *offset >= 0));
        Ok(offsets)
    }

    /// Where the records of a leader epoch end in each partition, or −1 if its log never had it.
    pub fn epoch_ends(
        &self,
        epochs: &BTreeMap<Partition, i32>,
    ) -> Result<BTreeMap<Partition, i64>> {
        let request = |share: &Share<'_>| {
            let topics = share.iter().map(|(name, partitions)| {
                let partitions = partitions.iter().map(|(number, current)| {
                    OffsetForLeaderPartition::default()
                        .with_partition(*number)
                        .with_current_leader_epoch(*current)
                        .with_leader_epoch(epochs[&((*name).into(), number.cast_unsigned())])
                });
                OffsetForLeaderTopic::default()
                    .with_topic(topic_name(name))
                    .with_partitions(partitions.collect())
            });
            let request = OffsetForLeaderEpochRequest::default().with_replica_id((-1).into());
            request.with_topics(topics.collect())
        };
        let partitions = Vec::from_iter(epochs.keys().cloned());
        self.ask_leaders(&partitions, "finding an epoch's end", request, |answer| {
            let topics = answer.topics.iter().flat_map(|topic| {
                let (name, partitions) = (topic.topic.as_str(), topic.partitions.iter());
                partitions.map(|it| (name.into(), it.partition, it.error_code, it.end_offset))
            });
            topics.collect()
        })
    }

    /// What was last committed for each partition in a group; −1 where nothing was. With
    /// `must_be_stable`, one for which a transaction has yet to end is left out.
    pub fn group_offsets(
        &self,
        group: &str,
        partitions: &[Partition],
        must_be_stable: bool,
    ) -> Result<Vec<GroupOffset>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let topics = partitions.chunk_by(|one, other| one.0 == other.0).map(|same| {
            let numbers = same.iter().map(|(_, number)| number.cast_signed()).collect();
            OffsetFetchRequestTopic::default()
                .with_name(topic_name(&same[0].0))
                .with_partition_indexes(numbers)
        });
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(text(group)))
            .with_require_stable(must_be_stable && !self.is_embedded())
            .with_topics(Some(topics.collect()));
        self.look_up(|brokers, budget| {
            let (kind, doing) =
                (CoordinatorKind::Group, || format!("reading the offsets of {group:?}"));
            let address = brokers.coordinator(kind, group, budget.left())?;
            let answer =
                brokers.call_coordinator((kind, group, &address), &request, budget.left())?;
            RequestError::check(answer.error_code, doing)?;
            let mut offsets = Vec::new();
            for topic in &answer.topics {
                let unstable = ResponseError::UnstableOffsetCommit.code();
                for it in topic.partitions.iter().filter(|it| it.error_code != unstable) {
                    RequestError::check(it.error_code, doing)?;
                    offsets.push(GroupOffset {
                        partition: (topic.name.as_str().into(), it.partition_index.cast_unsigned()),
                        offset: it.committed_offset,
                        note: it.metadata.as_ref().map(ToString::to_string),
                    });
                }
            }
            Ok(offsets)
        })
    }

    /// Has Kafka forget a group's offsets, once its members have left. One that this client may not
    /// delete is left to expire.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        use ResponseError::{GroupAuthorizationFailed, GroupIdNotFound, NonEmptyGroup};
        if self.is_embedded() {
            return Ok(());
        }
        let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(group))]);
        self.look_up(|brokers, budget| {
            let (kind, doing) =
                (CoordinatorKind::Group, || format!("deleting the group {group:?}"));
            let address = brokers.coordinator(kind, group, budget.left())?;
            let answer =
                brokers.call_coordinator((kind, group, &address), &request, budget.left())?;
            let code = answer.results.first().map_or(0, |result| result.error_code);
            match ResponseError::try_from_code(code) {
                Some(GroupIdNotFound | GroupAuthorizationFailed) => Ok(()),
                Some(NonEmptyGroup) => {
                    Err(RequestError::Passing(format!("the group {group:?} still has members")))
                }
                _ => RequestError::check(code, doing),
            }
        })
    }

    /// Asks each leader about its partitions, but for those that do not exist. `read` lists an
    /// answer's topics, partitions, error codes and offsets.
    pub(crate) fn ask_leaders<R: Call>(
        &self,
        partitions: &[Partition],
        doing: &str,
        request: impl Fn(&Share<'_>) -> R,
        read: impl Fn(R::Response) -> Vec<(Arc<str>, i32, i16, i64)>,
    ) -> Result<BTreeMap<Partition, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.look_up(|brokers, budget| {
            let mut offsets = BTreeMap::new();
            for (leader, share) in by_leader(brokers, partitions, budget)? {
                let answer =
                    brokers.call_while(&leader, &request(&share), budget.left(), |brokers| {
                        !by_leader(brokers, partitions, budget)
                            .is_ok_and(|it| !it.contains_key(&leader))
                    })?;
                for (topic, number, code, offset) in read(answer) {
                    RequestError::check(code, || {
                        format!("{doing} in partition {number} of {topic:?}")
                    })?;
                    offsets.insert((topic, number.cast_unsigned()), offset);
                }
            }
            Ok(offsets)
        })
    }
}

fn by_leader<'a>(
    brokers: &mut Brokers,
    partitions: &'a [Partition],
    budget: RetryBudget,
) -> Result<BTreeMap<Address, Share<'a>>, RequestError> {
    let names = Vec::from_iter(BTreeSet::from_iter(partitions.iter().map(|(topic, _)| &**topic)));
    let found = brokers.metadata(Some(&names), budget.left())?.into_iter();
    let found = found.map(|(name, topic)| Ok((name, topic?.leaders)));
    let found = found.collect::<Result<BTreeMap<_, _>, RequestError>>()?;
    let mut shares: BTreeMap<Address, Share<'_>> = BTreeMap::new();
    for (topic, number) in BTreeSet::from_iter(partitions) {
        let Some(leader) = found.get(&**topic).and_then(|it| it.get(*number as usize)) else {
            continue;
        };
        let leaderless =
            || RequestError::Passing(format!("partition {number} of {topic:?} has no leader"));
        let leader = leader.as_ref().ok_or_else(leaderless)?;
        let share = shares.entry(leader.address.clone()).or_default();
        share.entry(topic).or_default().push((number.cast_signed(), leader.epoch));
    }
    Ok(shares)
}
