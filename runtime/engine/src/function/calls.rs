//! The calls that the engine makes, and their replies.

use brooklet_record::batch::{Batch, Column, Topics};
use brooklet_record::time::Time;

/// A whole call failed, and which record caused it is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    pub reason: String,
    pub timed_out: bool,
    /// The host lacks what the call needs, so no record is at fault.
    pub is_fatal: bool,
}

impl Crash {
    pub fn new(reason: String) -> Crash {
        Crash { reason, timed_out: false, is_fatal: false }
    }

    pub fn malformed(problem: impl std::fmt::Display) -> Crash {
        Crash::new(format!("the function's reply is malformed: {problem}"))
    }
}

/// An error that a function returned for one row, or one group, of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub index: u32,
    pub message: String,
}

/// The records of a call.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub batch: &'a Batch,
    pub topics: &'a Topics,
}

/// The records that a call gives. An absent column is copied from each record's parent.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// The row that gave each record, in ascending order.
    pub parents: Vec<u32>,
    pub values: Option<Column>,
    pub keys: Option<Column>,
    pub headers: Option<Column>,
    pub times: Option<Vec<i64>>,
    /// The output that each record leaves by; absent if all take the unnamed one.
    pub routes: Option<Vec<u16>>,
    pub failures: Vec<Failure>,
}

/// Which rows go into which accumulator: group `g` takes `rows[ends[g - 1]..ends[g]]`, in order.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    pub rows: Vec<u32>,
    pub ends: Vec<u32>,
}

impl Groups {
    /// Makes `count` groups of the rows that `members` gives, each after the number of its group.
    pub(crate) fn of(count: usize, members: impl Iterator<Item = (u32, u32)> + Clone) -> Groups {
        let (mut ends, mut total) = (vec![0; count], 0);
        members.clone().for_each(|(group, _)| ends[group as usize] += 1);
        // Each end begins at its group's start, and moves on as the group's rows are placed.
        ends.iter_mut().for_each(|end| total += std::mem::replace(end, total));
        let mut rows = vec![0; total as usize];
        for (group, row) in members {
            rows[ends[group as usize] as usize] = row;
            ends[group as usize] += 1;
        }
        Groups { rows, ends }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.rows[*start as usize..*end as usize])
    }
}

/// One accumulator a group. It is null where nothing has been folded, or a merge failed.
#[derive(Clone, Debug, Default)]
pub struct Accumulators {
    pub accumulators: Column,
    pub failures: Vec<Failure>,
    /// The rows of a fold in which the function found nothing to add.
    pub skipped: Vec<u32>,
}

/// The values that the groups of a fold have had. A call that crashes has changed none.
pub trait DistinctValues {
    /// Adds a value to those of one of a group's aggregates, or with a `sign` of -1 takes it out.
    /// Returns whether that was its first occurrence, or its last.
    fn note(&mut self, group: usize, aggregate: u32, value: &[u8], sign: i64) -> bool;
}

/// What a timer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerKind {
    Event,
    Wall,
}

/// What a row of a process call stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The index of its key's state.
    pub slot: u32,
    /// The timer that fires, and the time that it was set for; none for a record.
    pub timer: Option<(TimerKind, Time)>,
}

/// A timer that the event in `row` set or cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerChange {
    pub row: u32,
    pub kind: TimerKind,
    pub time: Time,
    pub set: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Processed {
    pub states: Column,
    pub outputs: Outputs,
    /// In ascending order of row.
    pub timers: Vec<TimerChange>,
    /// The rows among the failures that the function calls late, in ascending order.
    pub late: Vec<u32>,
}

/// One configured function. The engine checks every reply before it relies on it.
pub trait Function: Send {
    /// About how many bytes one call should carry, to stay well inside the function's memory.
    fn call_bytes(&self) -> usize;

    /// Maps or filters.
    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash>;

    /// Adds each group's rows to its accumulator, or retracts those stamped so. Failures name rows.
    fn fold(
        &mut self,
        accumulators: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash>;

    /// The same where each group's distinct values can be kept apart from its accumulator.
    fn fold_distinct(
        &mut self,
        accumulators: &Column,
        records: Records<'_>,
        groups: &Groups,
        _: &mut dyn DistinctValues,
    ) -> Result<Accumulators, Crash> {
        self.fold(accumulators, records, groups)
    }

    /// Merges each run of accumulators, oldest first, into one. Failures name runs.
    fn merge(&mut self, accumulators: &Column, ends: &[u32]) -> Result<Accumulators, Crash>;

    /// Makes results from records whose values are accumulators.
    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash>;

    /// Combines each record's value with its partner. A missing side is null.
    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash>;

    /// Handles one event a row, in order.
    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash>;
}
