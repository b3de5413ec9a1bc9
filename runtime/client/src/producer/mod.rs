//! Writes records exactly once, in transactions or not, with no thread of its own.

mod coordinator;
mod delivery;
mod lanes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brooklet_record::batch::Row;
use kafka_protocol::messages::InitProducerIdRequest;

use self::coordinator::Coordinators;
use self::delivery::Delivery;
use self::lanes::Lanes;
use crate::brokers::Brokers;
use crate::error::{Miss, Patience};
use crate::records::{Author, Compression};
use crate::{Access, Error, Result};

pub use self::coordinator::{GroupOffset, Member, Transactions};

const LARGEST_BATCH_BYTES: usize = 256 << 10;
/// Batches leave once one of them is full, or together they hold this much.
const HELD_BYTES: usize = 4 << 20;

/// After an error, only [`Producer::abort`] is of any use.
pub struct Producer {
    lanes: Lanes,
    delivery: Delivery,
    /// For all requests but those that carry records, so that they need not wait for one.
    brokers: Brokers,
    coordinators: Option<Coordinators>,
    author: Author,
    compression: Compression,
    batch_bytes: usize,
    held_bytes: usize,
    timeout: Duration,
    /// The coordinator may have heard of the present transaction.
    has_begun: bool,
    has_enrolled_group: bool,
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
        let author = match &mut coordinators {
            Some(coordinators) => coordinators.begin_epoch(&mut brokers, timeout)?,
            None => new_author(&mut brokers, timeout)?,
        };
        let id = coordinators.as_ref().map(|it| it.id.clone());
        Ok(Producer {
            lanes: Lanes::default(),
            delivery: Delivery::new(Brokers::new(access.clone()), id),
            brokers,
            coordinators,
            author,
            compression: access.compression,
            batch_bytes: batch_bytes.min(LARGEST_BATCH_BYTES),
            held_bytes: 0,
            timeout,
            has_begun: false,
            has_enrolled_group: false,
        })
    }

    /// What has been given to [`Self::send`], and has not left.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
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
        loop {
            let found = self.lanes.find(topic).map(|index| &mut self.lanes.topics[index]);
            let lane = found.and_then(|topic| {
                let number =
                    partition.map_or_else(|| topic.partition_for(row.key), |it| it as usize);
                topic.lanes.get_mut(number)
            });
            match lane.map(|lane| lane.draft.push(time, row, self.batch_bytes)) {
                None => self.find(topic, partition)?,
                Some(None) => self.dispatch()?,
                Some(Some(bytes)) => {
                    self.held_bytes += bytes;
                    return if self.held_bytes < HELD_BYTES { Ok(()) } else { self.dispatch() };
                }
            }
        }
    }

    /// A topic that has just been made may take a moment to be known to every broker.
    fn find(&mut self, topic: &str, partition: Option<u32>) -> Result<()> {
        let (patience, number) = (Patience::of(self.timeout), partition.unwrap_or(0));
        patience.repeat(|| {
            self.lanes.look_up(Some(topic), &mut self.brokers, patience.left())?;
            let missing =
                || Miss::Passing(format!("the topic {topic:?} has no partition {number}"));
            self.lanes.lane(topic, number.cast_signed()).map(drop).ok_or_else(missing)
        })
    }

    /// Sends all batches, once those before them are acknowledged.
    fn dispatch(&mut self) -> Result<()> {
        self.delivery.settle(&mut self.lanes, &mut self.brokers, self.timeout)?;
        if self.lanes.is_stale() {
            // The leaders that are known may well be right, and writing to them will tell.
            self.lanes.look_up(None, &mut self.brokers, self.timeout).ok();
        }
        self.enrol()?;
        for topic in &mut self.lanes.topics {
            let mut written =
                topic.lanes.iter_mut().filter(|lane| lane.draft.count() > 0).peekable();
            topic.turn += usize::from(written.peek().is_some());
            for lane in written {
                let (sequence, count) = (lane.next_sequence, lane.draft.count() as i32);
                lane.next_sequence = sequence.wrapping_add(count) & i32::MAX;
                lane.sent = Some(lane.draft.seal(self.author, sequence, self.compression));
            }
        }
        self.held_bytes = 0;
        self.delivery.post(&mut self.lanes, self.timeout);
        Ok(())
    }

    /// The coordinator must know of a partition before the transaction writes to it.
    fn enrol(&mut self) -> Result<()> {
        let Some(coordinators) = &mut self.coordinators else { return Ok(()) };
        let mut new: BTreeMap<&str, Vec<i32>> = BTreeMap::new();
        for (topic, number, lane) in self.lanes.all() {
            if lane.draft.count() > 0 && !lane.is_enrolled {
                new.entry(topic).or_default().push(number);
            }
        }
        if !new.is_empty() {
            self.has_begun = true;
            coordinators.enrol(&mut self.brokers, self.author, new)?;
            self.lanes.all().for_each(|(.., lane)| lane.is_enrolled |= lane.draft.count() > 0);
        }
        Ok(())
    }

    /// Waits until the brokers have acknowledged every record.
    pub fn flush(&mut self) -> Result<()> {
        self.dispatch()?;
        // Offsets will follow, and this part of sending them can be done while the records travel.
        if let Some(coordinators) = self.coordinators.as_mut().filter(|_| !self.has_enrolled_group)
        {
            self.has_begun = true;
            coordinators.enrol_group(&mut self.brokers, self.author)?;
            self.has_enrolled_group = true;
        }
        self.delivery.settle(&mut self.lanes, &mut self.brokers, self.timeout)
    }

    /// Flushes, and adds offsets to the transaction. They are refused unless `member` is current.
    pub fn send_offsets(&mut self, member: &Member, offsets: &[GroupOffset]) -> Result<()> {
        self.flush()?;
        transactional(&mut self.coordinators)?.send_offsets(
            &mut self.brokers,
            self.author,
            member,
            offsets,
        )
    }

    /// After an error the transaction may have committed even so.
    pub fn commit(&mut self) -> Result<()> {
        self.flush()?;
        let coordinators = transactional(&mut self.coordinators)?;
        coordinators.commit(&mut self.brokers, self.author)?;
        if coordinators.is_in_doubt {
            // Or a request that was only delayed could commit the next transaction half done.
            return self.begin_epoch();
        }
        self.end_transaction();
        Ok(())
    }

    /// Drops what has not left, and aborts what has.
    pub fn abort(&mut self) -> Result<()> {
        self.delivery.abandon();
        self.lanes.all().for_each(|(.., lane)| (lane.draft, lane.sent) = Default::default());
        self.held_bytes = 0;
        // A new epoch, so that a batch that is still on its way cannot join the next transaction.
        if self.has_begun { self.begin_epoch() } else { Ok(()) }
    }

    fn begin_epoch(&mut self) -> Result<()> {
        // Half the time, since a node that is stopping waits for this.
        let limit = self.timeout / 2;
        self.author =
            transactional(&mut self.coordinators)?.begin_epoch(&mut self.brokers, limit)?;
        self.lanes.all().for_each(|(.., lane)| lane.next_sequence = 0);
        self.end_transaction();
        Ok(())
    }

    fn end_transaction(&mut self) {
        self.lanes.all().for_each(|(.., lane)| lane.is_enrolled = false);
        (self.has_begun, self.has_enrolled_group) = (false, false);
    }
}

fn transactional(coordinators: &mut Option<Coordinators>) -> Result<&mut Coordinators> {
    coordinators.as_mut().ok_or_else(|| Error::Refused("this producer has no transactions".into()))
}

fn new_author(brokers: &mut Brokers, timeout: Duration) -> Result<Author> {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let patience = Patience::of(timeout);
    patience.repeat(|| {
        let answer = brokers.ask_any(&request, patience.left())?;
        Miss::check(answer.error_code, || "starting a producer".into())?;
        Ok(Author {
            id: answer.producer_id.0,
            epoch: answer.producer_epoch,
            is_transactional: false,
        })
    })
}
