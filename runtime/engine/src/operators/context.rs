use brooklet_plan::{Call, Node, Operation};
use brooklet_record::Record;
use brooklet_record::batch::{Batch, Row, Stamp, Topics};
use brooklet_record::time::Time;

use super::diagnosis;
use super::partial::Partials;
use crate::function::Function;
use crate::state::State;
use crate::{
    Clocks, Counters, Output, ReadAt, RedrivePoint, Rejected, Setup, Skip, StepCounters, Tally,
};

/// What an operator works with.
pub(crate) struct Context<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) node: &'a Node,
    pub(crate) state: &'a mut dyn State,
    pub(crate) functions: &'a mut [Box<dyn Function>],
    pub(crate) topics: &'a mut Topics,
    pub(crate) clocks: &'a mut Clocks,
    pub(crate) counters: &'a mut Counters,
    /// What is added to its step's counters, beside what the task's show.
    pub(crate) step: StepCounters,
    /// What is added to its node's findings.
    pub(crate) tally: Tally,
    pub(crate) output: &'a mut Output,
    pub(crate) now: Time,
    /// Whether the task's time is up. It may read a clock, so it is not asked for each record.
    pub(crate) interrupted: &'a dyn Fn() -> bool,
    pub(crate) wants_updates: bool,
    /// The wall clock makes nothing due.
    pub(crate) is_frozen: bool,
    /// The node began when records up to this time had been read already.
    pub(crate) missed_through: Time,
    /// The records that this piece of work gives to the next nodes.
    pub(crate) given: Batch,
    pub(crate) failures: Vec<Failed>,
    /// How many items this piece of work may take on.
    pub(crate) limit: usize,
    /// This piece has one item, so a crash is that item's failure.
    pub(crate) isolating: bool,
    pub(crate) timed_out: bool,
}

pub(crate) struct Failed {
    /// Its position among the items of this piece of work.
    pub(crate) index: usize,
    pub(crate) timed_out: bool,
    pub(crate) rejected: Rejected,
}

impl Context<'_> {
    /// Whether this piece has given enough that it should end.
    pub(super) fn is_full(&self) -> bool {
        self.given.len() >= 4096 || self.given.bytes() >= 4 << 20
    }

    /// Gives all of `input` as it is, and returns how many records that was.
    pub(super) fn pass_on(&mut self, input: &mut Batch) -> usize {
        let rows = input.len();
        self.given.append(std::mem::take(input));
        rows
    }

    pub(super) fn skip(&mut self, reason: Skip, records: usize) {
        self.counters.skipped += records as u64;
        self.step.skipped.add(reason, records as u64);
    }

    pub(super) fn fail(&mut self, index: usize, row: &Row<'_>, mut reason: String) {
        let is_json_expected = match self.node.operation {
            Operation::Call { call: Call::Finish, .. } => false,
            Operation::Source { source, .. } => {
                !self.setup.plan.pipeline.sources[source].formats.value.format().is_framed()
            }
            _ => true,
        };
        if is_json_expected {
            diagnosis::explain(&mut reason, row);
        }
        let Stamp { side, window, is_session, retracted, .. } = row.stamp;
        let node = self.node.name.clone();
        let place = RedrivePoint { node, side, window, is_session, retracted, is_guarded: false };
        let rejected = Rejected { place: Some(place), ..self.reject(row, reason) };
        self.failures.push(Failed {
            index,
            timed_out: std::mem::take(&mut self.timed_out),
            rejected,
        });
    }

    /// Reports a record that counts nowhere. `missed` says what had closed.
    pub(super) fn late(&mut self, row: &Row<'_>, clock: Time, missed: &str) {
        let (time, lateness) = (row.stamp.time, clock.max(row.stamp.time) - row.stamp.time);
        let reason = match time < clock {
            true => {
                format!("its time, {time}, is {lateness} behind its clock, {clock}, and {missed}")
            }
            false => missed.into(),
        };
        self.counters.late += u64::from(self.records_in(row));
        let rejected = Rejected { lateness: Some(lateness), ..self.reject(row, reason) };
        self.output.late.push(rejected);
    }

    /// How many records a row stands for.
    fn records_in(&self, row: &Row<'_>) -> u32 {
        let partial = row.partner.and_then(|it| Partials::of(&self.node.step).read(Some(it)));
        partial.map_or(1, |partial| partial.records)
    }

    fn reject(&self, row: &Row<'_>, reason: String) -> Rejected {
        let reason = match self.records_in(row) {
            1 => reason,
            count => format!(
                "it is the last of {count} records that were folded together, and stands for them all: {reason}"
            ),
        };
        let function =
            self.node.operation.function().map(|function| &self.setup.plan.functions[function]);
        Rejected {
            step: self.node.step.clone(),
            function: function.map(|function| function.name.to_string()),
            reason,
            origin: row.stamp.origin.map(|origin| ReadAt {
                topic: self.topics.name(origin.topic).clone(),
                partition: origin.partition,
                offset: origin.offset,
            }),
            record: Record::from_row(row),
            partner: row.partner.map(<[u8]>::to_vec),
            ..Rejected::default()
        }
    }
}
