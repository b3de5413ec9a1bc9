//! The calls that a commit makes to Kafka. The simulation answers them from a model instead.

use std::rc::Rc;
use std::time::Duration;

use brooklet_engine::batch::Row;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::Outcome;
use super::membership::Membership;
use crate::native::{Fault, Producer};
use crate::writer::producer_config;
use crate::{Job, Partition};

/// A dead owner's open transaction holds up its successor for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// An offset to commit for the group.
pub(super) struct GroupOffset {
    pub(super) partition: Partition,
    pub(super) offset: i64,
    pub(super) note: Option<String>,
}

/// A transactional producer that belongs to a member of the group.
pub(super) trait Broker {
    fn begin(&mut self) -> Result<(), Fault>;

    /// Queues a record. A `timestamp` of 0 means the present.
    fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        timestamp: i64,
        row: &Row<'_>,
    ) -> Result<(), Fault>;

    /// Waits until every record is in the log.
    fn flush(&mut self) -> Result<(), Fault>;

    /// Refused unless the member still has its place in the group. This is the only fence.
    fn send_offsets(&mut self, offsets: &[GroupOffset]) -> Result<(), Fault>;

    /// After an error the transaction may have committed even so.
    fn commit(&mut self) -> Result<(), Fault>;

    fn abort(&mut self) -> Result<(), Fault>;
}

pub(super) struct Kafka {
    producer: Producer,
    membership: Rc<Membership>,
}

impl Kafka {
    /// Ends whatever this worker left open in an earlier life.
    pub(super) fn connect(
        job: &Job,
        worker: usize,
        smallest_message_bytes: usize,
        membership: Rc<Membership>,
    ) -> Outcome<Kafka> {
        let id = format!("{}.{}.{worker}", job.layout.group(), job.node_id);
        let timeout = TRANSACTION_TIMEOUT.as_millis().to_string();
        let settings =
            [("transactional.id", &*id), ("transaction.timeout.ms", &timeout), ("linger.ms", "20")];
        let config = producer_config(&job.cluster, smallest_message_bytes, &settings);
        let mut producer = Producer::new(config)?;
        producer.init_transactions(TRANSACTION_TIMEOUT)?;
        Ok(Kafka { producer, membership })
    }
}

impl Broker for Kafka {
    fn begin(&mut self) -> Result<(), Fault> {
        self.producer.begin()
    }

    fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        timestamp: i64,
        row: &Row<'_>,
    ) -> Result<(), Fault> {
        self.producer.send(topic, partition, timestamp, row)
    }

    fn flush(&mut self) -> Result<(), Fault> {
        self.producer.flush(TRANSACTION_TIMEOUT)
    }

    fn send_offsets(&mut self, offsets: &[GroupOffset]) -> Result<(), Fault> {
        let generation = self.membership.generation().ok_or_else(|| Fault {
            code: RDKafkaErrorCode::UnknownMemberId,
            message: "the worker has lost its place in the group".into(),
            abortable: true,
        })?;
        let mut list = TopicPartitionList::new();
        for GroupOffset { partition: (topic, number), offset, note } in offsets {
            let mut entry = list.add_partition(topic, *number as i32);
            entry.set_offset(Offset::Offset(*offset)).expect("offsets are never negative");
            note.iter().for_each(|note| entry.set_metadata(note));
        }
        self.producer.send_offsets(list, generation, TRANSACTION_TIMEOUT)
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.producer.commit(TRANSACTION_TIMEOUT)
    }

    fn abort(&mut self) -> Result<(), Fault> {
        self.producer.abort(TRANSACTION_TIMEOUT / 2)
    }
}
