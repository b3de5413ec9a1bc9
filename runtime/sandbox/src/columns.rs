//! Between the engine's batches and the lists of the guest interface.

use std::collections::BTreeMap;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Outputs, Processed, Records, TimerChange, TimerKind,
};
use brooklet_plan::{FunctionInfo, Kind};
use brooklet_record::batch::{Batch, Column, Origin, WindowStamp};

use crate::bindings::wit;
use crate::crash::failure_message;
use crate::guest::FunctionNotes;

const NO_ORIGIN: u32 = u32::MAX;
const NO_WINDOW: u8 = 0;
const WINDOW_UPDATE: u8 = 1;
const WINDOW_FINAL: u8 = 2;
const RECORD: u8 = 0;
const EVENT_TIMER: u8 = 1;
const WALL_TIMER: u8 = 2;

pub(crate) fn lend(column: &Column) -> wit::ColumnParam<'_> {
    wit::ColumnParam { data: column.data(), ends: column.ends() }
}

/// The records of a call. Byte columns are borrowed; stamps are split into one list a field.
pub(crate) struct LentRecords<'a> {
    batch: &'a Batch,
    stamps: Option<StampLists>,
}

impl<'a> LentRecords<'a> {
    pub(crate) fn new(records: Records<'a>, with_metadata: bool) -> LentRecords<'a> {
        LentRecords {
            batch: records.batch,
            stamps: with_metadata.then(|| StampLists::new(records)),
        }
    }

    pub(crate) fn lend(&self) -> wit::Records<'_> {
        let metadata = self.stamps.as_ref().map(|stamps| wit::Metadata {
            keys: lend(self.batch.keys()),
            headers: lend(self.batch.headers()),
            times: &stamps.times,
            sides: &stamps.sides,
            topic_names: lend(&stamps.topic_names),
            origin_topics: &stamps.origin_topics,
            origin_partitions: &stamps.origin_partitions,
            origin_offsets: &stamps.origin_offsets,
            window_states: &stamps.window_states,
            window_starts: &stamps.window_starts,
            window_ends: &stamps.window_ends,
        });
        wit::Records { values: lend(self.batch.values()), metadata }
    }
}

#[derive(Default)]
struct StampLists {
    times: Vec<i64>,
    sides: Vec<u16>,
    topic_names: Column,
    origin_topics: Vec<u32>,
    origin_partitions: Vec<u32>,
    origin_offsets: Vec<i64>,
    window_states: Vec<u8>,
    window_starts: Vec<i64>,
    window_ends: Vec<i64>,
}

impl StampLists {
    fn new(Records { batch, topics }: Records<'_>) -> StampLists {
        let stamps = batch.stamps();
        let mut lists = StampLists {
            times: stamps.iter().map(|stamp| stamp.time.0).collect(),
            sides: stamps.iter().map(|stamp| stamp.side).collect(),
            ..StampLists::default()
        };
        if stamps.iter().any(|stamp| stamp.origin.is_some()) {
            let origins = || stamps.iter().map(|stamp| stamp.origin);
            let mut indexes = BTreeMap::new();
            let mut index = |origin: Origin| {
                *indexes.entry(origin.topic).or_insert_with(|| {
                    lists.topic_names.push(Some(topics.name(origin.topic).as_bytes()));
                    lists.topic_names.len() as u32 - 1
                })
            };
            lists.origin_topics =
                origins().map(|origin| origin.map_or(NO_ORIGIN, &mut index)).collect();
            lists.origin_partitions =
                origins().map(|origin| origin.map_or(0, |o| o.partition)).collect();
            lists.origin_offsets = origins().map(|origin| origin.map_or(0, |o| o.offset)).collect();
        }
        if stamps.iter().any(|stamp| stamp.window.is_some()) {
            let windows = || stamps.iter().map(|stamp| stamp.window);
            let state =
                |window: WindowStamp| if window.is_final { WINDOW_FINAL } else { WINDOW_UPDATE };
            lists.window_states = windows().map(|window| window.map_or(NO_WINDOW, state)).collect();
            lists.window_starts = windows().map(|window| window.map_or(0, |w| w.start.0)).collect();
            lists.window_ends = windows().map(|window| window.map_or(0, |w| w.end.0)).collect();
        }
        lists
    }
}

/// One flag a row, or none at all if no row is retracted.
pub(crate) fn retracted(batch: &Batch) -> Vec<u8> {
    let flags = batch.stamps().iter().map(|stamp| stamp.retracted);
    if flags.clone().any(|flag| flag) { flags.map(u8::from).collect() } else { Vec::new() }
}

pub(crate) struct EventLists {
    slots: Vec<u32>,
    kinds: Vec<u8>,
    times: Vec<i64>,
}

impl EventLists {
    pub(crate) fn new(events: &[Event]) -> EventLists {
        let kind = |event: &Event| match event.timer {
            None => RECORD,
            Some((TimerKind::Event, _)) => EVENT_TIMER,
            Some((TimerKind::Wall, _)) => WALL_TIMER,
        };
        EventLists {
            slots: events.iter().map(|event| event.slot).collect(),
            kinds: events.iter().map(kind).collect(),
            times: events.iter().map(|event| event.timer.map_or(0, |(_, time)| time.0)).collect(),
        }
    }

    pub(crate) fn lend(&self) -> wit::Events<'_> {
        wit::Events { slots: &self.slots, kinds: &self.kinds, times: &self.times }
    }
}

fn column(column: wit::ColumnResult) -> Result<Column, Crash> {
    Column::from_parts(column.data, column.ends).map_err(Crash::malformed)
}

/// Counts them first, since escaping a message makes it longer.
fn failures(failures: Vec<wit::Failure>, rows: usize) -> Result<Vec<Failure>, Crash> {
    if failures.len() > rows {
        return Err(Crash::malformed("it holds more errors than the call held records"));
    }
    let adopt =
        |wit::Failure { index, message }| Failure { index, message: failure_message(&message) };
    Ok(failures.into_iter().map(adopt).collect())
}

pub(crate) fn outputs(reply: wit::Outputs, rows: usize) -> Result<Outputs, Crash> {
    Ok(Outputs {
        parents: reply.parents,
        values: reply.values.map(column).transpose()?,
        keys: reply.keys.map(column).transpose()?,
        headers: reply.headers.map(column).transpose()?,
        times: reply.times,
        routes: reply.routes,
        failures: failures(reply.failures, rows)?,
    })
}

/// A filter's reply, which may only choose records.
pub(crate) fn choices(reply: wit::Outputs, rows: usize) -> Result<Outputs, Crash> {
    if reply.values.is_some() || reply.headers.is_some() {
        return Err(Crash::malformed("it changes records, which a filter may not; make it a map"));
    }
    outputs(reply, rows)
}

pub(crate) fn accumulators(reply: wit::Folded, rows: usize) -> Result<Accumulators, Crash> {
    Ok(Accumulators {
        accumulators: column(reply.accumulators)?,
        failures: failures(reply.failures, rows)?,
        skipped: Vec::new(),
    })
}

pub(crate) fn processed(reply: wit::Processed, rows: usize) -> Result<Processed, Crash> {
    let timers = &reply.timers;
    Ok(Processed {
        states: column(reply.states)?,
        outputs: outputs(reply.outputs, rows)?,
        timers: TimerChange::from_lists(&timers.rows, &timers.kinds, &timers.times, &timers.sets)?,
        late: Vec::new(),
    })
}

pub(crate) fn function_info(declared: wit::Declaration, notes: &mut FunctionNotes) -> FunctionInfo {
    FunctionInfo {
        state_parameters: notes.state_parameters.remove(&declared.name).unwrap_or_default(),
        merges_in_any_order: notes.merging_in_any_order.contains(&declared.name),
        name: declared.name,
        kind: match declared.kind {
            wit::Kind::Map => Kind::Map,
            wit::Kind::Filter => Kind::Filter,
            wit::Kind::Aggregate => Kind::Aggregate,
            wit::Kind::Join => Kind::Join,
            wit::Kind::Process => Kind::Process,
        },
        parameters: declared.parameters,
        outputs: declared.outputs,
        gives_many: declared.gives_many,
        changes_keys: declared.changes_keys,
        reads_metadata: declared.reads_metadata,
        merges: declared.merges,
        retracts: declared.retracts,
    }
}
