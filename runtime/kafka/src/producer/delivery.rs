//! Getting sealed batches to their leaders, with one request on its way to each broker.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};

use super::buffers::Buffers;
use crate::Result;
use crate::access::Address;
use crate::brokers::Brokers;
use crate::connection::topic_name;
use crate::error::{RequestError, RetryBudget};

const ALL_REPLICAS: i16 = -1;

pub(super) struct Delivery {
    brokers: Brokers,
    transactional_id: Option<TransactionalId>,
    /// The brokers that owe an answer.
    awaited: Vec<Address>,
    /// Why some batch has not been acknowledged.
    failure: Option<RequestError>,
}

impl Delivery {
    pub(super) fn new(brokers: Brokers, transactional_id: Option<TransactionalId>) -> Delivery {
        Delivery { brokers, transactional_id, awaited: Vec::new(), failure: None }
    }

    fn note(&mut self, failure: RequestError) {
        if !matches!(self.failure, Some(RequestError::Final(_))) {
            self.failure = Some(failure);
        }
    }

    /// Sends every unacknowledged batch, and does not wait for the answers.
    pub(super) fn post(&mut self, buffers: &mut Buffers, limit: Duration) {
        let mut requests: BTreeMap<Address, Vec<TopicProduceData>> = BTreeMap::new();
        for (topic, number, buffer) in buffers.all().filter(|(.., buffer)| buffer.sent.is_some()) {
            let Some(leader) = buffer.leader.clone() else {
                self.note(RequestError::Passing(format!(
                    "partition {number} of {topic:?} has no leader"
                )));
                continue;
            };
            let batch = PartitionProduceData::default()
                .with_index(number)
                .with_records(buffer.sent.clone());
            let topics = requests.entry(leader).or_default();
            match topics.last_mut().filter(|last| last.name.as_str() == topic) {
                Some(last) => last,
                None => topics.push_mut(TopicProduceData::default().with_name(topic_name(topic))),
            }
            .partition_data
            .push(batch);
        }
        for (address, topics) in requests {
            let request = ProduceRequest::default()
                .with_transactional_id(self.transactional_id.clone())
                .with_acks(ALL_REPLICAS)
                .with_timeout_ms(limit.as_millis() as i32)
                .with_topic_data(topics);
            match self.brokers.with(&address, limit, |connection| connection.send(&request, limit))
            {
                Ok(()) => self.awaited.push(address),
                Err(failure) => self.note(failure),
            }
        }
    }

    /// Waits until every batch is acknowledged, and sends again what may yet be. `askers` are
    /// connections that owe no answer, for looking up leaders.
    pub(super) fn settle(
        &mut self,
        buffers: &mut Buffers,
        askers: &mut Brokers,
        total: Duration,
    ) -> Result<()> {
        let budget = RetryBudget::of(total);
        loop {
            for address in std::mem::take(&mut self.awaited) {
                let limit = budget.left();
                match self.brokers.with(&address, limit, |it| it.receive::<ProduceRequest>(limit)) {
                    Ok(response) => self.acknowledge(buffers, &response),
                    Err(failure) => self.note(failure),
                }
            }
            let failure = self.failure.take();
            if buffers.all().all(|(.., buffer)| buffer.sent.is_none()) {
                return Ok(());
            }
            let unheard = || {
                RequestError::Passing("Kafka has not acknowledged the records written to it".into())
            };
            budget.outlast(failure.unwrap_or_else(unheard))?;
            match buffers.look_up(None, askers, budget.left()) {
                Ok(()) => self.post(buffers, budget.left()),
                Err(failure) => self.note(failure),
            }
        }
    }

    fn acknowledge(&mut self, buffers: &mut Buffers, response: &ProduceResponse) {
        for topic in &response.responses {
            for answer in &topic.partition_responses {
                let is_repeat = answer.error_code == ResponseError::DuplicateSequenceNumber.code();
                let code = if is_repeat { 0 } else { answer.error_code };
                let of_record = answer.record_errors.first();
                let of_record = of_record.and_then(|it| it.batch_index_error_message.as_deref());
                let detail = of_record.or(answer.error_message.as_deref());
                let doing = || format!("writing to the topic {:?}", topic.name.as_str());
                match (
                    RequestError::check_with_detail(code, detail, doing),
                    buffers.buffer(&topic.name, answer.index),
                ) {
                    (Ok(()), Some(buffer)) => buffer.sent = None,
                    (Ok(()), None) => {}
                    (Err(failure), _) => self.note(failure),
                }
            }
        }
    }

    /// Stops waiting for answers.
    pub(super) fn abandon(&mut self) {
        self.awaited.drain(..).for_each(|address| self.brokers.disconnect(&address));
        self.failure = None;
    }
}
