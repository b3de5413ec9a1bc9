//! Writing a worker's output, and committing it.

use std::collections::BTreeSet;
use std::rc::Rc;

use brooklet_engine::Output;
use brooklet_record::batch::Row;
use brooklet_record::time::Time;

use super::broker::{Broker, GroupOffset};
use super::program::Program;
use super::{Outcome, Setback};
use crate::writer::push_window;
use crate::{Partition, now};

/// Output waits in memory until there is this much, or a commit. Most transactions are then open
/// only for milliseconds, and a crash seldom leaves one hanging.
const BUFFER_BYTES: usize = 512 << 10;

pub(super) struct Transaction {
    program: Rc<Program>,
    broker: Box<dyn Broker>,
    is_open: bool,
    dead_letters: u64,
    pub(super) buffer: Output,
    /// The sinks that have been given results older than their topic's retention.
    pub(super) expiring_sinks: BTreeSet<usize>,
}

impl Transaction {
    pub(super) fn new(program: Rc<Program>, broker: Box<dyn Broker>) -> Transaction {
        let (buffer, expiring_sinks) = Default::default();
        Transaction { program, broker, is_open: false, dead_letters: 0, buffer, expiring_sinks }
    }

    pub(super) fn revise(&mut self, program: Rc<Program>) {
        assert!(self.is_empty(), "a transaction holds the output of one revision");
        self.program = program;
        (self.buffer, self.expiring_sinks) = Default::default();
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

    fn begin(&mut self) -> Outcome {
        if !self.is_open {
            self.broker.begin()?;
            self.is_open = true;
        }
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        (topic, number): &Partition,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Outcome {
        self.begin()?;
        Ok(self.broker.send(topic, Some(*number), 0, &Row { key, value, ..Row::default() })?)
    }

    pub(super) fn write_buffer(&mut self) -> Outcome {
        let Output { sinks, messages, late, failed, .. } = std::mem::take(&mut self.buffer);
        self.begin()?;
        let (program, now) = (&*self.program, now());
        // Results come window by window, so most have the headers of the one before.
        let (mut packed, mut of_window, mut last_window) = (Vec::new(), Vec::new(), None);
        for (index, batch) in sinks {
            let sink = &program.plan.pipeline.sinks[index];
            let mut oldest = now;
            for mut row in batch.rows() {
                let timestamp =
                    if sink.timestamp_now { now } else { row.stamp.time.clamp(Time(1), now) };
                oldest = oldest.min(timestamp);
                if let Some(window) = row.stamp.window {
                    if last_window.replace(window) != Some(window) {
                        of_window.clear();
                        push_window(&mut of_window, window);
                    }
                    row.headers.clone_into(&mut packed);
                    packed.extend_from_slice(&of_window);
                    row.headers = &packed;
                }
                self.broker.send(&sink.topic, None, timestamp.0, &row)?;
            }
            let retention = program.sink_limits(index).retention;
            if retention.is_some_and(|retention| now - oldest > retention) {
                self.expiring_sinks.insert(index);
            }
        }
        let revision = program.revision.to_be_bytes();
        for message in messages {
            let inbox = program.layout.inbox(&program.plan.stages[message.stage].name);
            let row = Row { key: Some(&revision), value: Some(&message.bytes), ..Row::default() };
            self.broker.send(&inbox, Some(message.task), 0, &row)?;
        }
        self.dead_letters += failed.iter().filter(|failed| !failed.skipped).count() as u64;
        for ((topic, max_bytes), rejected) in program.reject_topics().iter().zip([failed, late]) {
            for rejected in rejected.iter().filter(|rejected| !rejected.skipped) {
                self.broker.send(topic, None, 0, &rejected.to_record(*max_bytes).row())?;
            }
        }
        Ok(())
    }

    /// Commits all that was written, together with `offsets`. Returns how many dead letters that was.
    ///
    /// The order is what makes a takeover safe. Once the offsets are accepted, every write is in the
    /// log already, where a later owner will wait for this transaction's end. If there is a later
    /// owner already, the offsets are refused.
    pub(super) fn commit(&mut self, offsets: &[GroupOffset]) -> Outcome<u64> {
        assert!(!offsets.is_empty(), "without offsets nothing would fence a stale owner");
        self.write_buffer()?;
        self.broker.flush()?;
        self.broker.send_offsets(offsets)?;
        // After an error it may have committed even so. Only the changelog can tell.
        self.broker.commit().map_err(|error| Setback::Restart(error.to_string()))?;
        self.is_open = false;
        Ok(std::mem::take(&mut self.dead_letters))
    }

    pub(super) fn abort(&mut self) -> Outcome {
        (self.buffer, self.dead_letters) = Default::default();
        if std::mem::take(&mut self.is_open) {
            self.broker.abort().map_err(|error| Setback::Restart(error.to_string()))?;
        }
        Ok(())
    }
}
