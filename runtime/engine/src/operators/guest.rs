//! Calling a node's function: every reply is checked, and a crash on one item is its failure.

use brooklet_plan::{Call, FunctionInfo};
use brooklet_record::batch::{Batch, Column, Row};
use brooklet_record::limits::{
    OUTPUT_BYTES_PER_INPUT, OUTPUTS_PER_INPUT, RECORD_BYTES, STATE_VALUE_BYTES,
};
use brooklet_record::time::Time;

use super::window::Touched;
use super::{Context, Stop};
use crate::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records,
};
use crate::state::State;

/// What a call may need beside its records.
struct Lent<'a> {
    info: &'a FunctionInfo,
    state: &'a mut dyn State,
}

impl Context<'_> {
    pub(crate) fn call_bytes(&self) -> usize {
        self.node
            .operation
            .function()
            .map_or(usize::MAX, |function| self.functions[function].call_bytes())
    }

    /// Makes a call. The inner error is the reason for which the piece's one item fails.
    fn attempt<T>(
        &mut self,
        batch: &Batch,
        call: impl FnOnce(&mut dyn Function, Records<'_>, Lent<'_>) -> Result<T, Crash>,
    ) -> Result<Result<T, String>, Stop> {
        let index = self
            .node
            .operation
            .function()
            .expect("the planner gives a function to each node that calls one");
        let records = Records { batch, topics: self.topics };
        let lent = Lent { info: &self.setup.plan.functions[index].info, state: self.state };
        match call(self.functions[index].as_mut(), records, lent) {
            Ok(reply) => Ok(Ok(reply)),
            Err(crash) => self.blame(crash).map(Err),
        }
    }

    /// The reason for which the piece's one item fails; or a stop, if it has several.
    pub(super) fn blame(&mut self, crash: Crash) -> Result<String, Stop> {
        if !self.isolating {
            return Err(Stop::Crash(crash));
        }
        if crash.is_fatal {
            return Err(Stop::Halt(format!("step {:?}: {}", self.node.step, crash.reason)));
        }
        self.timed_out = crash.timed_out;
        Ok(crash.reason)
    }

    pub(super) fn call(&mut self, call: Call, batch: &Batch) -> Result<Outputs, Stop> {
        let reply = self.attempt(batch, |function, records, Lent { info, .. }| {
            let outputs = match call {
                Call::Decode | Call::Transform | Call::Where => function.transform(records),
                Call::Finish => function.finish(records),
                Call::Join => function.join(records),
            }?;
            outputs.check(batch.len(), info)?;
            check_outputs(&outputs, batch, call == Call::Decode).map(|()| outputs)
        })?;
        Ok(reply.unwrap_or_else(|message| Outputs {
            failures: vec![Failure { index: 0, message }],
            ..Outputs::default()
        }))
    }

    pub(super) fn fold(
        &mut self,
        accumulators: &Column,
        batch: &Batch,
        groups: &Groups,
        mut values: Option<Touched<'_>>,
    ) -> Result<Accumulators, Stop> {
        let reply = self.attempt(batch, |function, records, Lent { state, .. }| {
            let folded = match values.as_mut().map(|values| values.over(state)) {
                Some(mut values) => {
                    function.fold_distinct(accumulators, records, groups, &mut values)
                }
                None => function.fold(accumulators, records, groups),
            }?;
            folded.check(groups.ends.len(), batch.len())?;
            check_state(&folded.accumulators).map(|()| folded)
        })?;
        if let Some(values) = values.filter(|_| reply.is_ok()) {
            values.store(self.state)?;
        }
        Ok(reply.unwrap_or_else(|message| Accumulators {
            accumulators: accumulators.clone(),
            failures: vec![Failure { index: 0, message }],
            skipped: Vec::new(),
        }))
    }

    /// Merges each list of accumulators into one, in as few calls as their sizes allow.
    pub(super) fn merge(
        &mut self,
        lists: &[Vec<&[u8]>],
    ) -> Result<Vec<Result<Vec<u8>, String>>, Stop> {
        let mut merged = Vec::with_capacity(lists.len());
        while merged.len() < lists.len() {
            let (mut parts, mut ends) = (Column::default(), Vec::new());
            for list in &lists[merged.len()..] {
                list.iter().for_each(|part| parts.push(Some(part)));
                ends.push(parts.len() as u32);
                // Many merges together may pass a time limit that each keeps.
                if self.isolating || parts.data().len() >= self.call_bytes() {
                    break;
                }
            }
            let reply = self.attempt(&Batch::default(), |function, _, _| {
                let reply = function.merge(&parts, &ends)?;
                reply.check(ends.len(), ends.len())?;
                check_state(&reply.accumulators).map(|()| reply)
            })?;
            merged.extend((0..ends.len()).map(|index| {
                let reply = reply.as_ref().map_err(Clone::clone)?;
                match reply.failures.iter().find(|failure| failure.index as usize == index) {
                    Some(failure) => Err(failure.message.clone()),
                    None => reply
                        .accumulators
                        .get(index)
                        .map(<[u8]>::to_vec)
                        .ok_or("the merge gave nothing".into()),
                }
            }));
        }
        Ok(merged)
    }

    pub(super) fn process(
        &mut self,
        states: &Column,
        batch: &Batch,
        events: &[Event],
    ) -> Result<Result<Processed, String>, Stop> {
        let now = self.now;
        self.attempt(batch, |function, records, Lent { info, .. }| {
            let processed = function.process(states, records, events, now)?;
            processed.check(states.len(), batch.len(), info)?;
            check_outputs(&processed.outputs, batch, false)
                .and(check_state(&processed.states))
                .map(|()| processed)
        })
    }
}

fn refuse(reason: String) -> Result<(), Crash> {
    Err(Crash::new(reason))
}

fn check_state(values: &Column) -> Result<(), Crash> {
    if values.data().len() <= STATE_VALUE_BYTES.get() {
        return Ok(());
    }
    match values.iter().flatten().map(<[u8]>::len).find(|bytes| *bytes > STATE_VALUE_BYTES.get()) {
        Some(bytes) => refuse(format!(
            "its key's state would grow to {bytes} bytes, past the limit of {STATE_VALUE_BYTES}; \
             keep less for each key, or raise {}",
            STATE_VALUE_BYTES.flag()
        )),
        None => Ok(()),
    }
}

/// The limits are for one input. A larger call that passes them is thereby run again singly.
fn check_outputs(outputs: &Outputs, inputs: &Batch, sets_time: bool) -> Result<(), Crash> {
    let given = [&outputs.keys, &outputs.values, &outputs.headers];
    let most_bytes =
        inputs.bytes() + given.into_iter().flatten().map(|it| it.data().len()).sum::<usize>();
    if most_bytes <= RECORD_BYTES.get().min(OUTPUT_BYTES_PER_INPUT.get())
        && outputs.times.is_none()
        && outputs.parents.is_sorted_by(|one, next| one < next)
    {
        return Ok(());
    }
    let (mut total, mut most_of_one, mut run) = (0, 0, 0);
    for (index, parent) in outputs.parents.iter().enumerate() {
        let row = outputs.row(index, inputs);
        run = if index > 0 && outputs.parents[index - 1] == *parent { run + 1 } else { 1 };
        most_of_one = most_of_one.max(run);
        total += row.bytes();
        if row.bytes() > RECORD_BYTES.get() {
            let (bytes, flag) = (row.bytes(), RECORD_BYTES.flag());
            return refuse(format!(
                "it gives a record of {bytes} bytes, past the limit of {RECORD_BYTES}; \
                 split that record, or raise {flag}"
            ));
        }
        if !sets_time && row.stamp.time != inputs.stamps[*parent as usize].time {
            return refuse("it sets a record's time, which only a source's decode may do".into());
        }
    }
    if most_of_one > OUTPUTS_PER_INPUT.get() {
        return refuse(format!(
            "it gives {most_of_one} records for one input, past the limit of {OUTPUTS_PER_INPUT}; \
             give fewer, or raise {}",
            OUTPUTS_PER_INPUT.flag()
        ));
    }
    if total > OUTPUT_BYTES_PER_INPUT.get() {
        return refuse(format!(
            "it gives {total} bytes for one input, past the limit of {OUTPUT_BYTES_PER_INPUT}; \
             give less, or raise {}",
            OUTPUT_BYTES_PER_INPUT.flag()
        ));
    }
    Ok(())
}

impl Outputs {
    /// The record at `index`, with whatever the function left out taken from its parent.
    #[inline(always)]
    pub(crate) fn row<'a>(&'a self, index: usize, inputs: &'a Batch) -> Row<'a> {
        let mut row = inputs.row(self.parents[index] as usize);
        row.partner = None;
        row.key = self.keys.as_ref().map_or(row.key, |keys| keys.get(index));
        row.value = self.values.as_ref().map_or(row.value, |values| values.get(index));
        row.headers = self
            .headers
            .as_ref()
            .map_or(row.headers, |headers| headers.get(index).unwrap_or_default());
        row.stamp.time = self.times.as_ref().map_or(row.stamp.time, |times| Time(times[index]));
        row.stamp.output = self.routes.as_ref().map_or(0, |routes| routes[index]);
        row
    }
}
