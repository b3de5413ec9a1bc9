//! Whether a new function can read what the current one has stored.

use brooklet_plan::{Node, Operation, Plan};
use brooklet_record::Record;
use brooklet_record::batch::{Batch, Column, Stamp, Topics};
use brooklet_record::text::quote;
use brooklet_record::time::Time;
use brooklet_record::wire::Reader;

use crate::function::{Event, Failure, Function, Records};
use crate::state::entry::AREA_BYTES;
use crate::state::entry::{Entry, areas_of};
use crate::state::space::{Area, Space};
use crate::state::{State, StateError};

const ENTRIES: usize = 200;
const BYTES: usize = 1 << 20;

/// Some of the accumulators or process states of one step.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The name of the stage that holds them.
    pub stage: String,
    /// The step's function, as an index into the plan's.
    pub function: usize,
    node: Node,
    /// Each area of the function's own bytes, with its prefix.
    areas: Vec<(Area, Vec<u8>)>,
    records: Vec<Record>,
    bytes: usize,
}

impl Sample {
    /// An empty sample for each step whose function stores anything.
    pub fn for_each_step(plan: &Plan) -> Vec<Sample> {
        let mut samples = Vec::new();
        for stage in &plan.stages {
            for node in &stage.nodes {
                let is_functions = |area: &Area| {
                    matches!(
                        area,
                        Area::Accumulator
                            | Area::Window
                            | Area::Pane
                            | Area::Straggler
                            | Area::ProcessState
                    )
                };
                let with_prefix = |area| (area, Space::named(&node.name).area(area).to_vec());
                let areas: Vec<_> =
                    areas_of(node).into_iter().filter(is_functions).map(with_prefix).collect();
                if let Some(function) = node.operation.function().filter(|_| !areas.is_empty()) {
                    let (stage, node) = (stage.name.clone(), node.clone());
                    samples.push(Sample {
                        stage,
                        function,
                        node,
                        areas,
                        records: Vec::new(),
                        bytes: 0,
                    });
                }
            }
        }
        samples
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= ENTRIES || self.bytes >= BYTES
    }

    /// Keeps an entry of its stage's state, if it is one of the step's and there is room.
    pub fn offer(&mut self, key: &[u8], value: &[u8]) {
        let area = self.areas.iter().find(|(_, prefix)| key.starts_with(prefix));
        if let Some((area, _)) = area.filter(|_| !self.is_full())
            && let Ok(Some(entry)) =
                Entry::read(&self.node, *area, Reader(&key[AREA_BYTES..]), value)
        {
            self.bytes += entry.record.row().bytes();
            self.records.push(entry.record);
        }
    }

    /// Fills itself from the state of one task of its stage.
    pub fn take_from(&mut self, state: &mut dyn State) -> Result<(), StateError> {
        for (_, prefix) in self.areas.clone() {
            let mut seen = 0;
            state.scan(&prefix, &mut |key, value| {
                self.offer(key, value);
                seen += 1;
                key.starts_with(&prefix) && !self.is_full() && seen < 10 * ENTRIES
            })?;
        }
        Ok(())
    }

    /// The first entry that `current` reads and `candidate` does not, and why, in words.
    pub fn first_unreadable(
        &self,
        current: &mut dyn Function,
        candidate: &mut dyn Function,
        now: Time,
        is_overdue: &dyn Fn() -> bool,
    ) -> Option<String> {
        let is_process = matches!(self.node.operation, Operation::Process { .. });
        let read = |function: &mut dyn Function, record| match is_process {
            true => read_process_state(function, record, now),
            false => read_accumulator(function, record, now),
        };
        for record in &self.records {
            if let Err(reason) = read(candidate, record)
                && read(current, record).is_ok()
            {
                let key = quote(record.key.as_deref().unwrap_or_default());
                return Some(format!("key {key}: {}", reason.lines().next().unwrap_or_default()));
            }
            if is_overdue() {
                break;
            }
        }
        None
    }
}

fn first_failure(failures: Vec<Failure>) -> Result<(), String> {
    failures.into_iter().next().map_or(Ok(()), |failure| Err(failure.message))
}

fn batch_of(record: &Record, value: Option<&[u8]>, now: Time) -> Batch {
    let mut row = record.row();
    let time = record.window.map_or(now, |window| window.start);
    (row.value, row.stamp) =
        (value, Stamp { time, clock: time, window: record.window, ..Stamp::default() });
    [row].into_iter().collect()
}

/// No call only reads. `finish` may fail for reasons of its own, so a merge of one gets a say.
fn read_accumulator(function: &mut dyn Function, record: &Record, now: Time) -> Result<(), String> {
    let batch = batch_of(record, record.value.as_deref(), now);
    let finished = function.finish(Records { batch: &batch, topics: &Topics::default() });
    let finished = finished.map_err(|crash| crash.reason).and_then(|it| first_failure(it.failures));
    finished.or_else(|reason| match function.merge(batch.values(), &[1]) {
        Ok(merged) if merged.failures.is_empty() => Ok(()),
        _ => Err(reason),
    })
}

/// Most functions refuse a null record. One that reads its state does so just as with no state.
fn read_process_state(
    function: &mut dyn Function,
    record: &Record,
    now: Time,
) -> Result<(), String> {
    let (batch, topics) = (batch_of(record, None, now), Topics::default());
    let mut outcome = |state: Option<&[u8]>| {
        let states: Column = [state].into_iter().collect();
        let records = Records { batch: &batch, topics: &topics };
        let processed = function.process(&states, records, &[Event { slot: 0, timer: None }], now);
        first_failure(processed.map_err(|crash| crash.reason)?.outputs.failures)
    };
    match outcome(record.value.as_deref()) {
        Err(reason) if outcome(None).as_ref() != Err(&reason) => Err(reason),
        _ => Ok(()),
    }
}
