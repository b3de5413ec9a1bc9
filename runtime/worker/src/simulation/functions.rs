//! The simulation's functions. Each takes records with an `id`, and gives lists of ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records,
    TimerChange, TimerKind,
};
use brooklet_plan::definition::{Draft, FunctionName, Syntax, Window};
use brooklet_plan::{FunctionInfo, FunctionUse, Kind, Plan, Registry};
use brooklet_record::batch::Column;
use brooklet_record::time::{Span, Time};
use serde_json::Value;

/// A function's name is its kind.
pub(super) fn plan(file: &str) -> Arc<Plan> {
    let draft = Draft::read(file, Syntax::Toml, &BTreeMap::new());
    Arc::new(Plan::new(draft, &mut Ids { is_fixed: true }).unwrap())
}

/// Until it is fixed, its map fails on every seventh id.
pub(super) struct Ids {
    pub(super) is_fixed: bool,
}

fn id_of(value: &[u8]) -> u64 {
    let value: Value = serde_json::from_slice(value).unwrap();
    value.as_u64().or(value["id"].as_u64()).unwrap()
}

fn listed(ids: impl IntoIterator<Item = u64>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| format!("{id} ").into_bytes()).collect()
}

impl Registry for Ids {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name.function).unwrap();
        Ok(FunctionInfo {
            name: name.function.clone(),
            kind,
            parameters: Vec::new(),
            outputs: Vec::new(),
            gives_many: kind == Kind::Process,
            changes_keys: false,
            reads_metadata: false,
            merges: kind == Kind::Aggregate,
            retracts: false,
            state_parameters: Vec::new(),
            merges_in_any_order: kind == Kind::Aggregate,
        })
    }

    fn configure(&mut self, _: &FunctionUse) -> Result<(), String> {
        Ok(())
    }

    fn window(&mut self, name: &str) -> Result<Window, String> {
        Err(format!("there is no window {name:?}"))
    }
}

impl Function for Ids {
    fn call_bytes(&self) -> usize {
        100
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let (mut outputs, mut values) = (Outputs::default(), Column::default());
        for (index, id) in (0..).zip(records.batch.values().iter().flatten().map(id_of)) {
            if id % 7 == 0 && !self.is_fixed {
                outputs.failures.push(Failure { index, message: "unlucky".into() });
            } else {
                outputs.parents.push(index);
                values.push(Some(&listed([id])));
            }
        }
        Ok(Outputs { values: Some(values), ..outputs })
    }

    fn fold(
        &mut self,
        before: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        let (mut accumulators, mut start) = (Column::default(), 0);
        for (list, end) in before.iter().zip(&groups.ends) {
            let rows = groups.rows[start..*end as usize].iter();
            let added =
                listed(rows.map(|row| id_of(records.batch.values().get(*row as usize).unwrap())));
            accumulators.push(Some(&[list.unwrap_or_default(), &added].concat()));
            start = *end as usize;
        }
        Ok(Accumulators { accumulators, ..Accumulators::default() })
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        Ok(Outputs { parents: (0..records.batch.len() as u32).collect(), ..Outputs::default() })
    }

    fn merge(&mut self, lists: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        let (mut accumulators, mut lists, mut start) = (Column::default(), lists.iter(), 0);
        for end in ends {
            let run = lists.by_ref().take((end - std::mem::replace(&mut start, *end)) as usize);
            accumulators.push(Some(&Vec::from_iter(run.flatten()).concat()));
        }
        Ok(Accumulators { accumulators, ..Accumulators::default() })
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let pairs = records
            .batch
            .rows()
            .map(|row| listed(row.value.into_iter().chain(row.partner).map(id_of)));
        let values = pairs.collect::<Vec<_>>().iter().map(|pair| Some(&pair[..])).collect();
        Ok(Outputs { values: Some(values), ..self.finish(records)? })
    }

    /// Keeps each id until a timer of its key fires: by the wall clock for an odd one, and else by
    /// event time.
    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash> {
        let mut kept =
            Vec::from_iter(states.iter().map(|state| state.unwrap_or_default().to_vec()));
        let (mut processed, mut values) = (Processed::default(), Column::default());
        for ((row, record), event) in (0..).zip(records.batch.rows()).zip(events) {
            let state = &mut kept[event.slot as usize];
            if let Some(id) = record.value.map(id_of) {
                state.extend(listed([id]));
                let (kind, from) = match id % 2 {
                    0 => (TimerKind::Event, record.stamp.time),
                    _ => (TimerKind::Wall, now),
                };
                processed.timers.push(TimerChange { row, kind, time: from + Span(700), set: true });
            } else if !state.is_empty() {
                processed.outputs.parents.push(row);
                values.push(Some(&std::mem::take(state)));
            }
        }
        processed.outputs.values = Some(values);
        processed.states = kept.iter().map(|it| (!it.is_empty()).then_some(&it[..])).collect();
        Ok(processed)
    }
}
