//! What a task hands back.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::batch::{Batch, headers};
use crate::record::Record;
use crate::text::shorten;
use crate::time::Span;

/// Everything here must be written in the same transaction as the task's next checkpoint.
#[derive(Debug, Default)]
pub struct Output {
    /// Records for each sink, by its index in the pipeline.
    pub sinks: Vec<(usize, Batch)>,
    pub messages: Vec<Message>,
    pub late: Vec<Rejected>,
    pub failed: Vec<Rejected>,
    /// Copies of what the traced sources and steps gave.
    pub traces: Vec<(String, Batch)>,
}

/// Records and a watermark for one task of a later stage. Order among them must be kept.
#[derive(Debug)]
pub struct Message {
    pub stage: usize,
    pub task: u32,
    pub bytes: Vec<u8>,
}

/// A record that was late, or that failed.
#[derive(Clone, Debug)]
pub struct Rejected {
    pub step: String,
    pub function: Option<String>,
    pub reason: String,
    pub origin: Option<ReadAt>,
    /// For a late record, how far its time was behind its clock.
    pub lateness: Option<Span>,
    /// It failed under `on_error = "skip"`: it is counted, and is no dead letter.
    pub skipped: bool,
    /// As it reached the step.
    pub record: Record,
    /// The right side of a pair whose left side is the record's value.
    pub partner: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadAt {
    pub topic: Arc<str>,
    pub partition: u32,
    pub offset: i64,
}

impl Rejected {
    /// As it is written to the dead-letter or late topic: its own bytes, with headers that say
    /// where it came from and why it is here. Cut, and marked so, where it would not fit.
    pub fn to_record(&self, max_bytes: usize) -> Record {
        let mut notes = Vec::new();
        let mut note = |name: &str, value: &str| {
            headers::push(
                &mut notes,
                format!("brooklet-{name}").as_bytes(),
                Some(value.as_bytes()),
            );
        };
        note("step", &self.step);
        note("reason", shorten(&self.reason, (max_bytes / 4).min(8 << 10)));
        if let Some(function) = &self.function {
            note("function", function);
        }
        if let Some(ReadAt { topic, partition, offset }) = &self.origin {
            note("topic", topic);
            note("partition", &partition.to_string());
            note("offset", &offset.to_string());
        }
        if let Some(time) = self.record.time.finite() {
            note("time", &time.to_string());
        }
        let mut record = self.record.clone();
        if let Some(partner) = &self.partner {
            headers::push(&mut record.headers, b"brooklet-partner", Some(partner));
        }
        let size = record.row().bytes();
        if size + notes.len() > max_bytes {
            headers::push(
                &mut notes,
                b"brooklet-truncated-from",
                Some(size.to_string().as_bytes()),
            );
            let room = max_bytes.saturating_sub(notes.len());
            if record.headers.len() > room / 4 {
                record.headers.clear();
            }
            record.key.iter_mut().for_each(|key| key.truncate(room / 4));
            let room = room - record.headers.len() - record.key.as_ref().map_or(0, Vec::len);
            record.value.iter_mut().for_each(|value| value.truncate(room));
        }
        record.headers.extend(notes);
        record
    }
}

/// How many records met each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    /// From sources.
    pub read: u64,
    /// To sinks.
    pub written: u64,
    pub late: u64,
    pub failed: u64,
    /// Null values at a step that takes a stream, and rows older than their table's.
    pub skipped: u64,
    /// Lookups that found no row.
    pub missed: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.read += other.read;
        self.written += other.written;
        self.late += other.late;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.missed += other.missed;
    }
}
