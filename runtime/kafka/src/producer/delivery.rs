//! Getting sealed batches to their leaders, with one request on its way to each broker.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};

use super::buffers::Buffers;
use crate::address::Address;
use crate::brokers::Brokers;
use crate::connection::topic_name;
use crate::error::{RequestError, RetryBudget};
use crate::records::{Damage, Header, Records};
use crate::{Error, Result};

const ALL_REPLICAS: i16 = -1;

pub(super) struct Delivery {
    brokers: Brokers,
    transactional_id: Option<TransactionalId>,
    /// The brokers that owe an answer.
    awaited: Vec<Address>,
    /// Why some batch has not been acknowledged.
    failure: Option<RequestError>,
    /// A broker reads nothing from us until then, for a quota.
    pub(super) throttled_until: Instant,
    /// A batch of several records was refused, and the broker did not say for which.
    pub(super) must_isolate: bool,
}

impl Delivery {
    pub(super) fn new(brokers: Brokers, transactional_id: Option<TransactionalId>) -> Delivery {
        let (awaited, failure, must_isolate) = Default::default();
        let throttled_until = Instant::now();
        Delivery { brokers, transactional_id, awaited, failure, throttled_until, must_isolate }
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
                let still_leads = |_: &mut Brokers| {
                    buffers.look_up(None, askers, budget.left()).ok();
                    let mut unacknowledged = buffers.all().filter(|(.., it)| it.sent.is_some());
                    unacknowledged
                        .any(|(.., it)| it.leader.as_ref().is_none_or(|it| *it == address))
                };
                let limits = (Duration::ZERO, budget.left());
                match self.brokers.receive_while::<ProduceRequest>(&address, limits, still_leads) {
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
        let throttle = Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0));
        self.throttled_until = self.throttled_until.max(Instant::now() + throttle);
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
                    (Ok(()), Some(buffer)) => {
                        let end = answer.base_offset.saturating_add(buffer.sent_records);
                        buffer.written_to = if answer.base_offset < 0 { 0 } else { end };
                        buffer.sent = None;
                    }
                    (Err(failure), Some(buffer)) if is_about_records(code) => {
                        let (topic, cause) =
                            (topic.name.to_string(), failure.into_error().to_string());
                        let batch = buffer.sent.as_deref().unwrap_or_default();
                        let records = refused_records(batch, answer, &cause).unwrap_or_default();
                        self.must_isolate |= records.is_empty();
                        self.note(RequestError::Final(Error::RecordsRefused {
                            topic,
                            cause,
                            records,
                        }));
                    }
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

fn is_about_records(code: i16) -> bool {
    use ResponseError::{InvalidRecord, InvalidTimestamp, MessageTooLarge, RecordListTooLarge};
    let code = ResponseError::try_from_code(code);
    matches!(code, Some(InvalidRecord | InvalidTimestamp | MessageTooLarge | RecordListTooLarge))
}

/// The fingerprint of each record that is known to be to blame, with the broker's reason.
fn refused_records(
    batch: &[u8],
    answer: &PartitionProduceResponse,
    cause: &str,
) -> Result<Vec<(u64, String)>, Damage> {
    let (header, mut records) =
        (Header::read(batch)?.ok_or(Damage::Malformed)?, Records::default());
    records.open(header, batch)?;
    let named = answer.record_errors.iter().map(|it| (i64::from(it.batch_index), it));
    let (named, mut refused) = (BTreeMap::from_iter(named), Vec::new());
    while records.left() > 0 {
        let (index, row) = records.next()?;
        if header.count == 1 || named.contains_key(&index) {
            let reason = named.get(&index).and_then(|it| it.batch_index_error_message.as_deref());
            refused.push((row.fingerprint(), reason.unwrap_or(cause).into()));
        }
    }
    Ok(refused)
}
