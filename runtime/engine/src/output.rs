//! What a task hands back.

use std::ops::AddAssign;

use brooklet_record::batch::Batch;
use serde::{Deserialize, Serialize};

use crate::{Message, Rejected, Skips};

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

impl Output {
    pub fn append(&mut self, Output { sinks, messages, late, failed, traces }: Output) {
        self.sinks.extend(sinks);
        self.messages.extend(messages);
        self.late.extend(late);
        self.failed.extend(failed);
        self.traces.extend(traces);
    }

    pub(crate) fn rejected(&self) -> usize {
        self.late.len() + self.failed.len()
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
    /// Each step counts these by their reason.
    pub skipped: u64,
    /// Lookups that found no row.
    pub missed: u64,
    /// Offsets of the input that were deleted before they were read, and passed over on request.
    pub lost: u64,
}

impl Counters {
    /// What has been counted since `earlier`.
    pub fn since(self, earlier: Counters) -> Counters {
        Counters {
            read: self.read - earlier.read,
            written: self.written - earlier.written,
            late: self.late - earlier.late,
            failed: self.failed - earlier.failed,
            skipped: self.skipped - earlier.skipped,
            missed: self.missed - earlier.missed,
            lost: self.lost - earlier.lost,
        }
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.read += other.read;
        self.written += other.written;
        self.late += other.late;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.missed += other.missed;
        self.lost += other.lost;
    }
}

/// How many records left one source, step or sink, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepCounters {
    /// Passed on, or by a sink written.
    pub given: u64,
    pub late: u64,
    pub failed: u64,
    #[serde(skip_serializing_if = "Skips::is_empty")]
    pub skipped: Skips,
    /// Local times in the hour that repeats when clocks go back.
    pub ambiguous_times: u64,
    /// Results that a sink gave a later timestamp, so that their topic keeps them.
    pub raised_timestamps: u64,
}

impl AddAssign for StepCounters {
    fn add_assign(&mut self, other: StepCounters) {
        self.given += other.given;
        self.late += other.late;
        self.failed += other.failed;
        other.skipped.iter().for_each(|(reason, count)| self.skipped.add(reason, count));
        self.ambiguous_times += other.ambiguous_times;
        self.raised_timestamps += other.raised_timestamps;
    }
}
