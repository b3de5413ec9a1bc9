//! The requests that open and end a transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId,
    InitProducerIdRequest, TransactionalId, TxnOffsetCommitRequest,
};

use crate::address::Address;
use crate::brokers::{Brokers, CoordinatorKind};
use crate::connection::{Call, text, topic_name};
use crate::error::{RequestError, RetryBudget};
use crate::records::ProducerId;
use crate::{Partition, Result};

/// Whose transactions they are.
pub struct Transactions {
    pub id: String,
    /// The group whose offsets they commit.
    pub group: String,
}

/// A consumer's place in its group at one moment, by which the broker fences a stale owner.
pub struct Member {
    pub id: String,
    pub generation: i32,
}

/// An offset to commit for the group. One without a note only serves lag tools, so its topic may be
/// gone.
#[derive(Debug)]
pub struct GroupOffset {
    pub partition: Partition,
    pub offset: i64,
    pub note: Option<String>,
}

/// The two brokers that coordinate a producer's transactions and its group.
pub(super) struct Coordinators {
    pub(super) id: TransactionalId,
    group: GroupId,
    /// Of a transaction, and of each request with its repeats.
    pub(super) timeout: Duration,
    /// By kind.
    addresses: [Option<Address>; 2],
    /// A request went unanswered in this epoch. It may still arrive, in a later transaction.
    pub(super) is_in_doubt: bool,
}

impl Coordinators {
    pub(super) fn new(Transactions { id, group }: &Transactions, timeout: Duration) -> Self {
        let (id, group) = (TransactionalId(text(id)), GroupId(text(group)));
        Coordinators { id, group, timeout, addresses: [None, None], is_in_doubt: false }
    }

    /// Ends whatever transaction is open, and fences every request of an earlier epoch.
    pub(super) fn begin_epoch(
        &mut self,
        brokers: &mut Brokers,
        limit: Duration,
    ) -> Result<ProducerId> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout.as_millis() as i32);
        let producer_id =
            self.ask(CoordinatorKind::Transaction, brokers, &request, limit, |answer| {
                RequestError::check(answer.error_code, || {
                    "starting a transactional producer".into()
                })?;
                Ok(ProducerId {
                    id: answer.producer_id.0,
                    epoch: answer.producer_epoch,
                    is_transactional: true,
                })
            })?;
        self.is_in_doubt = false;
        Ok(producer_id)
    }

    pub(super) fn add_partitions(
        &mut self,
        brokers: &mut Brokers,
        producer_id: ProducerId,
        partitions: BTreeMap<&str, Vec<i32>>,
    ) -> Result<()> {
        let topics = partitions.into_iter().map(|(name, numbers)| {
            AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(numbers)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(producer_id.id.into())
            .with_v3_and_below_producer_epoch(producer_id.epoch)
            .with_v3_and_below_topics(topics.collect());
        self.ask(CoordinatorKind::Transaction, brokers, &request, self.timeout, |answer| {
            let codes = answer.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                topic
                    .results_by_partition
                    .iter()
                    .map(|it| (it.partition_error_code, topic.name.as_str()))
            });
            // One partition's error makes the others' "not attempted".
            let errors = codes.filter(|(code, _)| *code != 0);
            let cause =
                errors.min_by_key(|(code, _)| *code == ResponseError::OperationNotAttempted.code());
            let (code, topic) = cause.unwrap_or_default();
            RequestError::check(code, || format!("writing to the topic {topic:?}"))
        })
    }

    pub(super) fn add_group(
        &mut self,
        brokers: &mut Brokers,
        producer_id: ProducerId,
    ) -> Result<()> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(producer_id.id.into())
            .with_producer_epoch(producer_id.epoch)
            .with_group_id(self.group.clone());
        self.ask(CoordinatorKind::Transaction, brokers, &request, self.timeout, |answer| {
            RequestError::check(answer.error_code, || "adding the group to a transaction".into())
        })
    }

    pub(super) fn send_offsets(
        &mut self,
        brokers: &mut Brokers,
        producer_id: ProducerId,
        member: &Member,
        offsets: &[GroupOffset],
    ) -> Result<()> {
        let mut by_topic: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for GroupOffset { partition: (topic, number), offset, note } in offsets {
            by_topic.entry(topic).or_default().push(
                TxnOffsetCommitRequestPartition::default()
                    .with_partition_index(number.cast_signed())
                    .with_committed_offset(*offset)
                    .with_committed_metadata(Some(text(note.as_deref().unwrap_or_default()))),
            );
        }
        let topics = by_topic.into_iter().map(|(name, offsets)| {
            TxnOffsetCommitRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions(offsets)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_group_id(self.group.clone())
            .with_producer_id(producer_id.id.into())
            .with_producer_epoch(producer_id.epoch)
            .with_generation_id(member.generation)
            .with_member_id(text(&member.id))
            .with_topics(topics.collect());
        self.ask(CoordinatorKind::Group, brokers, &request, self.timeout, |answer| {
            let mut accepted = 0;
            for topic in &answer.topics {
                let doing = || format!("committing offsets of {:?}", topic.name.as_str());
                let is_needed =
                    |it: &GroupOffset| it.note.is_some() && *it.partition.0 == **topic.name;
                for code in topic.partitions.iter().map(|it| it.error_code) {
                    if code != ResponseError::UnknownTopicOrPartition.code()
                        || offsets.iter().any(is_needed)
                    {
                        RequestError::check(code, doing)?;
                    }
                }
                accepted += topic.partitions.len();
            }
            // This is the fence, so silence must not pass for consent.
            let unheard =
                || RequestError::Passing("Kafka has not taken a transaction's offsets".into());
            (accepted == offsets.len()).then_some(()).ok_or_else(unheard)
        })
    }

    pub(super) fn commit(&mut self, brokers: &mut Brokers, producer_id: ProducerId) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(producer_id.id.into())
            .with_producer_epoch(producer_id.epoch)
            .with_committed(true);
        // Long enough for a new coordinator to take over, since giving up leaves the outcome unknown.
        self.ask(CoordinatorKind::Transaction, brokers, &request, 2 * self.timeout, |answer| {
            RequestError::check(answer.error_code, || "committing a transaction".into())
        })
    }

    /// Repeats a request until `judge` is content with its answer.
    fn ask<R: Call, T>(
        &mut self,
        kind: CoordinatorKind,
        brokers: &mut Brokers,
        request: &R,
        total: Duration,
        judge: impl Fn(R::Response) -> Result<T, RequestError>,
    ) -> Result<T> {
        let budget = RetryBudget::of(total);
        budget.repeat(|| {
            let known = self.addresses[kind as usize].take();
            let key = match kind {
                CoordinatorKind::Group => self.group.as_str(),
                CoordinatorKind::Transaction => self.id.as_str(),
            };
            let address =
                known.map_or_else(|| brokers.coordinator(kind, key, budget.left()), Ok)?;
            let outcome = brokers
                .call_coordinator((kind, key, &address), request, budget.left())
                .and_then(&judge);
            match outcome {
                Err(RequestError::Unanswered(_)) => self.is_in_doubt = true,
                Err(RequestError::Passing(_)) => {}
                _ => self.addresses[kind as usize] = Some(address),
            }
            outcome
        })
    }
}
