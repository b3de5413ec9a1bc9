//! Writing a worker's output, and committing it.

use std::collections::BTreeSet;
use std::time::Duration;

use brooklet_engine::batch::Row;
use brooklet_engine::task::Output;
use brooklet_engine::time::Time;
use rdkafka::TopicPartitionList;

use super::membership::Membership;
use super::{Outcome, Setback};
use crate::native::{Fault, Producer};
use crate::topics::TopicLimits;
use crate::writer::{producer_config, push_window, record_bytes};
use crate::{Job, Partition, now};

/// A dead owner's open transaction holds up its successor for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Output waits in memory until there is this much, or a commit. Most transactions are then open
/// only for milliseconds, and a crash seldom leaves one hanging.
const BUFFER_BYTES: usize = 512 << 10;

pub(super) struct Transaction<'a> {
    job: &'a Job,
    producer: Producer,
    is_open: bool,
    pub(super) buffer: Output,
    sinks: Vec<TopicLimits>,
    /// The dead-letter and the late topic, each with the largest record that it takes.
    rejects: [(String, usize); 2],
    /// The sinks that have been given results older than their topic's retention.
    pub(super) expiring_sinks: BTreeSet<usize>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(job: &'a Job, worker: usize) -> Outcome<Transaction<'a>> {
        let (cluster, layout) = (&job.cluster, &job.layout);
        let sinks = job
            .plan
            .pipeline
            .sinks
            .iter()
            .map(|sink| cluster.topic_limits(&sink.topic))
            .collect::<Result<Vec<_>, _>>()?;
        let (dead, late) = (layout.dead_letter_topic(), layout.late_topic());
        let limits = [
            cluster.topic_limits(&dead)?.message_bytes,
            cluster.topic_limits(&late)?.message_bytes,
        ];
        let smallest =
            sinks.iter().map(|sink| sink.message_bytes).chain(limits).min().unwrap_or(usize::MAX);
        let (id, timeout) = (
            format!("{}.{}.{worker}", layout.group(), job.node_id),
            TRANSACTION_TIMEOUT.as_millis().to_string(),
        );
        let settings =
            [("transactional.id", &*id), ("transaction.timeout.ms", &timeout), ("linger.ms", "20")];
        let mut producer = Producer::new(producer_config(cluster, smallest, &settings))?;
        producer.init_transactions(TRANSACTION_TIMEOUT)?;
        let rejects = [(dead, record_bytes(limits[0])), (late, record_bytes(limits[1]))];
        Ok(Transaction {
            job,
            producer,
            is_open: false,
            buffer: Output::default(),
            sinks,
            rejects,
            expiring_sinks: BTreeSet::new(),
        })
    }

    /// The largest record that each sink takes.
    pub(super) fn sink_bytes(&self) -> Vec<usize> {
        self.sinks.iter().map(|sink| record_bytes(sink.message_bytes)).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_open && self.buffered_bytes() == 0
    }

    fn buffered_bytes(&self) -> usize {
        const OVERHEAD: usize = 128;
        let Output { sinks, messages, late, failed, .. } = &self.buffer;
        let sinks = sinks.iter().map(|(_, batch)| batch.bytes() + OVERHEAD * batch.len());
        let rejected =
            late.iter().chain(failed).map(|rejected| rejected.record.row().bytes() + OVERHEAD);
        sinks
            .chain(rejected)
            .chain(messages.iter().map(|message| message.bytes.len() + OVERHEAD))
            .sum()
    }

    pub(super) fn write_if_full(&mut self) -> Outcome {
        if self.buffered_bytes() < BUFFER_BYTES { Ok(()) } else { self.write_buffer() }
    }

    fn begin(&mut self) -> Result<&mut Producer, Fault> {
        if !self.is_open {
            self.producer.begin()?;
            self.is_open = true;
        }
        Ok(&mut self.producer)
    }

    pub(super) fn write(
        &mut self,
        (topic, number): &Partition,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Outcome {
        Ok(self.begin()?.send(topic, Some(*number), 0, &Row { key, value, ..Row::default() })?)
    }

    fn write_buffer(&mut self) -> Outcome {
        let Output { sinks, messages, late, failed, .. } = std::mem::take(&mut self.buffer);
        let (plan, now) = (&self.job.plan, now());
        self.begin()?;
        let mut packed = Vec::new();
        for (index, batch) in sinks {
            let sink = &plan.pipeline.sinks[index];
            let mut oldest = now;
            for mut row in batch.rows() {
                let timestamp =
                    if sink.timestamp_now { now } else { row.stamp.time.clamp(Time(1), now) };
                oldest = oldest.min(timestamp);
                if let Some(window) = row.stamp.window {
                    row.headers.clone_into(&mut packed);
                    push_window(&mut packed, window);
                    row.headers = &packed;
                }
                self.producer.send(&sink.topic, None, timestamp.0, &row)?;
            }
            if self.sinks[index].retention.is_some_and(|retention| now - oldest > retention) {
                self.expiring_sinks.insert(index);
            }
        }
        for message in messages {
            let inbox = self.job.layout.inbox(&plan.stages[message.stage].name);
            self.producer.send(
                &inbox,
                Some(message.task),
                0,
                &Row { value: Some(&message.bytes), ..Row::default() },
            )?;
        }
        for ((topic, max_bytes), rejected) in self.rejects.iter().zip([failed, late]) {
            for rejected in rejected.iter().filter(|rejected| !rejected.skipped) {
                self.producer.send(topic, None, 0, &rejected.to_record(*max_bytes).row())?;
            }
        }
        Ok(())
    }

    /// Commits all that was written, together with `offsets`.
    ///
    /// The order is what makes a takeover safe. Once the offsets are accepted, every write is in the
    /// log already, where a later owner will wait for this transaction's end. If there is a later
    /// owner already, the offsets are refused.
    pub(super) fn commit(
        &mut self,
        offsets: &TopicPartitionList,
        membership: &Membership,
    ) -> Outcome {
        assert!(offsets.count() > 0, "without offsets nothing would fence a stale owner");
        self.write_buffer()?;
        self.producer.flush(TRANSACTION_TIMEOUT)?;
        let generation = membership
            .generation()
            .ok_or_else(|| Setback::Abort("the worker has lost its place in the group".into()))?;
        self.producer.send_offsets(offsets, &generation, TRANSACTION_TIMEOUT)?;
        match self.producer.commit(TRANSACTION_TIMEOUT) {
            Ok(()) => self.is_open = false,
            // It may have committed even so. Only the changelog can tell.
            Err(fault) => return Err(Setback::Restart(fault.message)),
        }
        Ok(())
    }

    pub(super) fn abort(&mut self) -> Outcome {
        self.buffer = Output::default();
        if std::mem::take(&mut self.is_open) {
            self.producer
                .abort(TRANSACTION_TIMEOUT / 2)
                .map_err(|fault| Setback::Restart(fault.message))?;
        }
        Ok(())
    }
}
