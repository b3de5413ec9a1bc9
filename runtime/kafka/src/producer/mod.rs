//! Writes records exactly once, in transactions or not, with no thread of its own.

mod buffers;
mod coordinator;
mod delivery;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_crew::Crew;
use brooklet_record::batch::Row;
use kafka_protocol::messages::InitProducerIdRequest;

use self::buffers::Buffers;
use self::coordinator::Coordinators;
use self::delivery::Delivery;
use crate::brokers::Brokers;
use crate::error::{RequestError, RetryBudget};
use crate::records::{Compression, ProducerId};
use crate::{Access, Error, Partition, Result};

pub use self::coordinator::{GroupOffset, Member, Transactions};

const LARGEST_BATCH_BYTES: usize = 256 << 10;
/// Less is compressed sooner than a helper wakes.
const SHARED_BYTES: usize = 2 * LARGEST_BATCH_BYTES;

/// After an error, only [`Producer::abort`] is of any use.
pub struct Producer {
    buffers: Buffers,
    delivery: Delivery,
    /// For all requests but those that carry records, so that they need not wait for one.
    brokers: Brokers,
    coordinators: Option<Coordinators>,
    producer_id: ProducerId,
    compression: Compression,
    /// Compresses several batches at once.
    crew: Crew,
    batch_bytes: usize,
    held_bytes: usize,
    /// Batches leave once one of them is full, or together they hold this much.
    most_held_bytes: usize,
    timeout: Duration,
    /// The coordinator may have heard of the present transaction.
    has_begun: bool,
    has_added_group: bool,
}

impl Producer {
    /// A batch of several records stays within `batch_bytes`. Each wait for Kafka lasts `timeout` at
    /// most, and so may a transaction. This ends what an earlier producer of its id left open.
    pub fn new(
        access: &Arc<Access>,
        transactions: Option<&Transactions>,
        batch_bytes: usize,
        timeout: Duration,
    ) -> Result<Producer> {
        let mut brokers = Brokers::new(access.clone());
        let mut coordinators = transactions.map(|it| Coordinators::new(it, timeout));
        let producer_id = match &mut coordinators {
            Some(coordinators) => coordinators.begin_epoch(&mut brokers, timeout)?,
            None => new_producer_id(&mut brokers, timeout)?,
        };
        let id = coordinators.as_ref().map(|it| it.id.clone());
        Ok(Producer {
            buffers: Buffers::default(),
            delivery: Delivery::new(Brokers::new(access.clone()), id),
            brokers,
            coordinators,
            producer_id,
            compression: access.compression,
            crew: Crew::default(),
            batch_bytes: batch_bytes.min(LARGEST_BATCH_BYTES),
            held_bytes: 0,
            most_held_bytes: access.request_bytes as usize / 2,
            timeout,
            has_begun: false,
            has_added_group: false,
        })
    }

    pub fn work_with(&mut self, crew: Crew) {
        self.crew = crew;
    }

    /// A batch is refused whole if it passes its topic's limit.
    pub fn limit_batches(&mut self, bytes: usize) {
        self.batch_bytes = bytes.min(LARGEST_BATCH_BYTES);
    }

    /// What has been given to [`Self::send`], and has not left.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// For how much longer a quota keeps it from writing.
    pub fn throttled_for(&self) -> Duration {
        self.delivery.throttled_until.saturating_duration_since(Instant::now())
    }

    /// Where the records of the open transaction end in each partition, as far as brokers have told.
    pub fn written_to(&mut self) -> BTreeMap<Partition, i64> {
        let written = self.buffers.all().filter(|(.., buffer)| buffer.is_added);
        written.map(|(topic, number, it)| ((topic.into(), number as u32), it.written_to)).collect()
    }

    /// Adds a record to its partition's batch. When that is full, it waits for the one before.
    #[inline]
    pub fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        time: i64,
        row: &Row<'_>,
    ) -> Result<()> {
        let batch_bytes = if self.delivery.must_isolate { 0 } else { self.batch_bytes };
        loop {
            let found = self.buffers.find(topic).map(|index| &mut self.buffers.topics[index]);
            let buffer = found.and_then(|topic| {
                let number =
                    partition.map_or_else(|| topic.partition_for(row.key), |it| it as usize);
                topic.buffers.get_mut(number)
            });
            match buffer.map(|buffer| buffer.open_batch.push(time, row, batch_bytes)) {
                None => self.find(topic, partition)?,
                Some(None) => self.dispatch()?,
                Some(Some(bytes)) => {
                    self.held_bytes += bytes;
                    let has_room = self.held_bytes < self.most_held_bytes;
                    return if has_room { Ok(()) } else { self.dispatch() };
                }
            }
        }
    }

    /// A topic that has just been made may take a moment to be known to every broker.
    fn find(&mut self, topic: &str, partition: Option<u32>) -> Result<()> {
        let (budget, number) = (RetryBudget::of(self.timeout), partition.unwrap_or(0));
        budget.repeat(|| {
            self.buffers.look_up(Some(topic), &mut self.brokers, budget.left())?;
            let missing =
                || RequestError::Passing(format!("the topic {topic:?} has no partition {number}"));
            self.buffers.buffer(topic, number.cast_signed()).map(drop).ok_or_else(missing)
        })
    }

    /// Sends all batches, once those before them are acknowledged.
    fn dispatch(&mut self) -> Result<()> {
        self.delivery.settle(&mut self.buffers, &mut self.brokers, self.timeout)?;
        if self.buffers.is_stale() {
            // The leaders that are known may well be right, and writing to them will tell.
            self.buffers.look_up(None, &mut self.brokers, self.timeout).ok();
        }
        if self.held_bytes > 0 {
            self.wait_out_throttle()?;
        }
        self.add_partitions()?;
        let mut written = Vec::new();
        for topic in &mut self.buffers.topics {
            let before = written.len();
            written.extend(topic.buffers.iter_mut().filter(|it| it.open_batch.count() > 0));
            topic.turn += usize::from(written.len() > before);
        }
        let crew = if self.held_bytes >= SHARED_BYTES { &self.crew } else { &Crew::default() };
        crew.each(written, |buffer| buffer.seal(self.producer_id, self.compression));
        self.held_bytes = 0;
        self.delivery.post(&mut self.buffers, self.timeout);
        Ok(())
    }

    fn wait_out_throttle(&self) -> Result<()> {
        let wait = self.throttled_for();
        if self.has_begun && wait >= self.timeout {
            return Err(Error::Unavailable(format!(
                "Kafka's quota holds writes back for {} s, which is longer than a transaction may last",
                wait.as_secs()
            )));
        }
        std::thread::sleep(wait);
        Ok(())
    }

    /// The coordinator must know of a partition before the transaction writes to it.
    fn add_partitions(&mut self) -> Result<()> {
        let Some(coordinators) = &mut self.coordinators else { return Ok(()) };
        let mut new: BTreeMap<&str, Vec<i32>> = BTreeMap::new();
        for (topic, number, buffer) in self.buffers.all() {
            if buffer.open_batch.count() > 0 && !buffer.is_added {
                new.entry(topic).or_default().push(number);
            }
        }
        if !new.is_empty() {
            self.has_begun = true;
            coordinators.add_partitions(&mut self.brokers, self.producer_id, new)?;
            self.buffers
                .all()
                .for_each(|(.., buffer)| buffer.is_added |= buffer.open_batch.count() > 0);
        }
        Ok(())
    }

    /// Waits until the brokers have acknowledged every record.
    pub fn flush(&mut self) -> Result<()> {
        self.dispatch()?;
        // Offsets will follow, and this part of sending them can be done while the records travel.
        if let Some(coordinators) = self.coordinators.as_mut().filter(|_| !self.has_added_group) {
            self.has_begun = true;
            coordinators.add_group(&mut self.brokers, self.producer_id)?;
            self.has_added_group = true;
        }
        self.delivery.settle(&mut self.buffers, &mut self.brokers, self.timeout)
    }

    /// Flushes, and adds offsets to the transaction. They are refused unless `member` is current.
    pub fn send_offsets(&mut self, member: &Member, offsets: &[GroupOffset]) -> Result<()> {
        self.flush()?;
        transactional(&mut self.coordinators)?.send_offsets(
            &mut self.brokers,
            self.producer_id,
            member,
            offsets,
        )
    }

    /// After an error the transaction may have committed even so.
    pub fn commit(&mut self) -> Result<()> {
        self.flush()?;
        let coordinators = transactional(&mut self.coordinators)?;
        coordinators.commit(&mut self.brokers, self.producer_id)?;
        self.delivery.must_isolate = false;
        if coordinators.is_in_doubt {
            // Or a request that was only delayed could commit the next transaction half done.
            return self.begin_epoch(2 * self.timeout);
        }
        self.end_transaction();
        Ok(())
    }

    /// Has transactions last up to `timeout`, from the next abort on.
    pub fn set_timeout(&mut self, timeout: Duration) {
        if let Some(coordinators) = self.coordinators.as_mut().filter(|_| timeout != self.timeout) {
            (coordinators.timeout, self.timeout, self.has_begun) = (timeout, timeout, true);
        }
    }

    /// Drops what has not left, and aborts what has. It waits for Kafka for up to `limit`.
    pub fn abort(&mut self, limit: Duration) -> Result<()> {
        self.delivery.abandon();
        self.held_bytes = 0;
        if !self.has_begun {
            self.buffers.all().for_each(|(.., it)| it.open_batch = Default::default());
            return Ok(());
        }
        // A topic may have been made anew, with fewer partitions.
        self.buffers = Buffers::default();
        // A new epoch, so that a batch that is still on its way cannot join the next transaction.
        self.begin_epoch(limit)
    }

    fn begin_epoch(&mut self, limit: Duration) -> Result<()> {
        self.producer_id =
            transactional(&mut self.coordinators)?.begin_epoch(&mut self.brokers, limit)?;
        self.buffers.all().for_each(|(.., buffer)| buffer.next_sequence = 0);
        self.end_transaction();
        Ok(())
    }

    fn end_transaction(&mut self) {
        self.buffers.all().for_each(|(.., buffer)| buffer.is_added = false);
        (self.has_begun, self.has_added_group) = (false, false);
    }
}

fn transactional(coordinators: &mut Option<Coordinators>) -> Result<&mut Coordinators> {
    coordinators.as_mut().ok_or_else(|| Error::Refused("this producer has no transactions".into()))
}

fn new_producer_id(brokers: &mut Brokers, timeout: Duration) -> Result<ProducerId> {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let budget = RetryBudget::of(timeout);
    budget.repeat(|| {
        let answer = brokers.ask_any(&request, budget.left())?;
        RequestError::check(answer.error_code, || "starting a producer".into())?;
        Ok(ProducerId {
            id: answer.producer_id.0,
            epoch: answer.producer_epoch,
            is_transactional: false,
        })
    })
}
