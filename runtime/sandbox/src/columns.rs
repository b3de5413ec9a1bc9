//! Between the engine's batches and the lists of the guest interface.

use std::collections::BTreeMap;

use brooklet_engine::batch::{Batch, Column, Origin, WindowStamp};
use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Outputs, Processed, Records, TimerChange, TimerKind,
};
use brooklet_engine::time::Time;

use crate::bindings::wit;
use crate::guest::MESSAGE_BYTES;
use crate::log::printable;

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

fn failures(failures: Vec<wit::Failure>) -> Vec<Failure> {
    let adopt = |wit::Failure { index, message }| Failure {
        index,
        message: printable(&message, MESSAGE_BYTES),
    };
    failures.into_iter().map(adopt).collect()
}

pub(crate) fn outputs(reply: wit::Outputs) -> Result<Outputs, Crash> {
    Ok(Outputs {
        parents: reply.parents,
        values: reply.values.map(column).transpose()?,
        keys: reply.keys.map(column).transpose()?,
        headers: reply.headers.map(column).transpose()?,
        times: reply.times,
        routes: reply.routes,
        failures: failures(reply.failures),
    })
}

pub(crate) fn accumulators(reply: wit::Folded) -> Result<Accumulators, Crash> {
    Ok(Accumulators {
        accumulators: column(reply.accumulators)?,
        failures: failures(reply.failures),
    })
}

pub(crate) fn processed(reply: wit::Processed) -> Result<Processed, Crash> {
    Ok(Processed {
        states: column(reply.states)?,
        outputs: outputs(reply.outputs)?,
        timers: timer_changes(&reply.timers)?,
    })
}

fn timer_changes(timers: &wit::TimerChanges) -> Result<Vec<TimerChange>, Crash> {
    let wit::TimerChanges { rows, kinds, times, sets } = timers;
    if [kinds.len(), times.len(), sets.len()] != [rows.len(); 3] {
        return Err(Crash::malformed("its lists of timers differ in length"));
    }
    let change = |index: usize| {
        let kind = match kinds[index] {
            EVENT_TIMER => TimerKind::Event,
            WALL_TIMER => TimerKind::Wall,
            other => return Err(Crash::malformed(format!("{other} is no kind of timer"))),
        };
        Ok(TimerChange { row: rows[index], kind, time: Time(times[index]), set: sets[index] != 0 })
    };
    (0..rows.len()).map(change).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_lists_are_crashes() {
        let past_the_end = wit::ColumnResult { data: vec![1], ends: vec![2] };
        assert!(column(past_the_end).unwrap_err().reason.contains("offsets"));
        let timers =
            |kinds| wit::TimerChanges { rows: vec![0], kinds, times: vec![5], sets: vec![1] };
        assert!(timer_changes(&timers(vec![])).unwrap_err().reason.contains("differ in length"));
        assert!(timer_changes(&timers(vec![3])).unwrap_err().reason.contains("no kind of timer"));
    }
}
