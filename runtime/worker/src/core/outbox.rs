//! What tasks have given, on its way into the transaction.

use std::collections::BTreeSet;
use std::time::Duration;

use brooklet_engine::Output;
use brooklet_plan::definition::SinkTimestamp;
use brooklet_record::batch::{Row, headers, sink_partition};
use brooklet_record::time::Time;

use super::configs::Configs;
use super::error::Result;
use super::protocol::Produce;
use super::revision::{Revision, TaskId};

/// Output waits in memory until there is this much, or a commit. Most transactions are then open
/// only for milliseconds, and a crash seldom leaves one hanging.
const BUFFER_BYTES: usize = 512 << 10;
/// What a record costs beside its bytes.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Outbox {
    pub(super) buffer: Output,
    /// For repartition topics, by receiver. None is a marker.
    messages: Vec<(TaskId, Option<Vec<u8>>)>,
    message_bytes: usize,
    /// The uptime at which the open transaction began.
    pub(super) opened_at: Option<Duration>,
    pub(super) written_bytes: usize,
    /// How many dead letters it holds.
    pub(super) dead_letters: u64,
    /// The sinks that have been given results older than their topic's retention.
    pub(super) expiring_sinks: BTreeSet<usize>,
}

impl Outbox {
    pub(super) fn has_output(&self) -> bool {
        self.opened_at.is_some() || self.buffered_bytes() > 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.buffered_bytes() >= BUFFER_BYTES
    }

    /// Forgets what it holds.
    pub(super) fn roll_back(&mut self) {
        let expiring_sinks = std::mem::take(&mut self.expiring_sinks);
        *self = Outbox { expiring_sinks, ..Outbox::default() };
    }

    pub(super) fn post(&mut self, receiver: TaskId, message: Option<Vec<u8>>) {
        self.message_bytes += message.as_ref().map_or(0, Vec::len) + OVERHEAD;
        self.messages.push((receiver, message));
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        let Output { sinks, late, failed, .. } = &self.buffer;
        let sinks = sinks.iter().map(|(_, batch)| batch.bytes() + OVERHEAD * batch.len());
        let rejected = late.iter().chain(failed).map(|it| it.record.row().bytes() + OVERHEAD);
        sinks.chain(rejected).sum::<usize>() + self.message_bytes
    }

    pub(super) fn drain(
        &mut self,
        revision: &Revision,
        configs: &Configs,
        now: Time,
        produce: &mut Produce<'_>,
    ) -> Result {
        let Output { sinks, late, failed, .. } = std::mem::take(&mut self.buffer);
        let declared = &revision.plan.pipeline.sinks;
        // Results come window by window, so most have the headers of the one before.
        let (mut packed, mut of_window, mut last_window) = (Vec::new(), Vec::new(), None);
        let mut stripped = Vec::new();
        for (index, batch) in sinks {
            let (sink, mut oldest) = (&declared[index], now);
            for mut row in batch.rows() {
                let timestamp = match sink.timestamp {
                    Some(SinkTimestamp::Now) => now,
                    _ => row.stamp.time.clamp(Time(1), now),
                };
                oldest = oldest.min(timestamp);
                // The sink has failed any record whose header is no number.
                let partition = sink_partition::read(row.headers).unwrap_or_default();
                if partition.is_some() {
                    sink_partition::strip(row.headers, &mut stripped);
                    row.headers = &stripped;
                }
                if let Some(window) = row.stamp.window {
                    if last_window.replace(window) != Some(window) {
                        of_window.clear();
                        headers::push_window(&mut of_window, window);
                    }
                    row.headers.clone_into(&mut packed);
                    packed.extend_from_slice(&of_window);
                    row.headers = &packed;
                }
                produce(&sink.topic, partition, timestamp, &row)?;
            }
            let retention = sink.timestamp.and_then(|_| configs.of(&sink.topic).retention);
            if retention.is_some_and(|retention| now - oldest > retention) {
                self.expiring_sinks.insert(index);
            }
        }
        let key = revision.number.to_be_bytes();
        let inboxes = revision.plan.stages.iter().map(|stage| revision.layout.inbox(&stage.name));
        let inboxes = Vec::from_iter(inboxes);
        self.message_bytes = 0;
        for ((stage, task), message) in std::mem::take(&mut self.messages) {
            let row = Row { key: Some(&key), value: message.as_deref(), ..Row::default() };
            produce(&inboxes[stage], Some(task), now, &row)?;
        }
        self.dead_letters += failed.iter().filter(|failed| !failed.skipped).count() as u64;
        let topics = [revision.layout.dead_letter_topic(), revision.layout.late_topic()];
        for (topic, rejected) in topics.iter().zip([failed, late]) {
            let config = configs.of(topic);
            for rejected in rejected.iter().filter(|rejected| !rejected.skipped) {
                produce(topic, None, now, &rejected.to_record(config.record_bytes()).row())?;
            }
        }
        Ok(())
    }
}
