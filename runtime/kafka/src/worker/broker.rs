//! The calls that a commit makes to Kafka. The simulation answers them from a model instead.

use std::rc::Rc;
use std::time::Duration;

use brooklet_client::{Producer, Transactions};
use brooklet_record::batch::Row;

use super::Outcome;
use super::membership::Membership;
use crate::writer::record_bytes;
use crate::{Error, Job, Result, now};

pub(super) use brooklet_client::GroupOffset;

/// A dead owner's open transaction holds up its successor for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A transactional producer that belongs to a member of the group.
pub(super) trait Broker {
    fn begin(&mut self) -> Result<()>;

    /// Queues a record. A `timestamp` of 0 means the transaction's beginning.
    fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        timestamp: i64,
        row: &Row<'_>,
    ) -> Result<()>;

    /// Waits until every record is in the log.
    fn flush(&mut self) -> Result<()>;

    /// Refused unless the member still has its place in the group. This is the only fence.
    fn send_offsets(&mut self, offsets: &[GroupOffset]) -> Result<()>;

    /// After an error the transaction may have committed even so.
    fn commit(&mut self) -> Result<()>;

    fn abort(&mut self) -> Result<()>;
}

pub(super) struct Kafka {
    producer: Producer,
    membership: Rc<Membership>,
    began: i64,
}

impl Kafka {
    /// Ends whatever this worker left open in an earlier life.
    pub(super) fn connect(
        job: &Job,
        worker: usize,
        smallest_message_bytes: usize,
        membership: Rc<Membership>,
    ) -> Outcome<Kafka> {
        let group = job.layout.group();
        let transactions = Transactions { id: format!("{group}.{}.{worker}", job.node_id), group };
        // A batch is refused whole if it passes its topic's limit.
        let (access, batch_bytes) = (job.cluster.access(), record_bytes(smallest_message_bytes));
        let producer =
            Producer::new(access, Some(&transactions), batch_bytes, TRANSACTION_TIMEOUT)?;
        Ok(Kafka { producer, membership, began: 0 })
    }
}

impl Broker for Kafka {
    fn begin(&mut self) -> Result<()> {
        self.began = now().0;
        Ok(())
    }

    fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        timestamp: i64,
        row: &Row<'_>,
    ) -> Result<()> {
        self.producer.send(
            topic,
            partition,
            if timestamp == 0 { self.began } else { timestamp },
            row,
        )
    }

    fn flush(&mut self) -> Result<()> {
        self.producer.flush()
    }

    fn send_offsets(&mut self, offsets: &[GroupOffset]) -> Result<()> {
        let lost = || Error::Overtaken("the worker has lost its place in the group".into());
        self.producer.send_offsets(&self.membership.member().ok_or_else(lost)?, offsets)
    }

    fn commit(&mut self) -> Result<()> {
        self.producer.commit()
    }

    fn abort(&mut self) -> Result<()> {
        self.producer.abort()
    }
}
