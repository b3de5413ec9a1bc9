//! Native functions of the module `t`, which let the engine be tested without a sandbox.
//!
//! The payloads `"error"`, `"crash"` and `"hang"` make them fail in the three ways that a guest can.

use std::cell::Cell;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records,
    TimerChange, TimerKind,
};
use brooklet_plan::definition::{FunctionName, Window};
use brooklet_plan::{FunctionInfo, FunctionUse, Kind, Registry};
use brooklet_record::batch::{Column, Row};
use brooklet_record::time::{Span, Time};
use serde_json::{Value, json};

thread_local! {
    /// A small value makes the engine split its calls.
    pub(crate) static CALL_BYTES: Cell<usize> = const { Cell::new(1 << 20) };
    /// `"error"` no longer fails.
    pub(crate) static IS_FIXED: Cell<bool> = const { Cell::new(false) };
    /// How many calls have folded, and how many accumulators have been merged.
    pub(crate) static FOLDS: Cell<usize> = const { Cell::new(0) };
    pub(crate) static MERGED: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Natives;

impl Registry for Natives {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        let function = name.function.as_str();
        let kind = match function {
            "collect" | "collect_in_any_order" | "collect_unmergeable" | "first_only" => {
                Kind::Aggregate
            }
            "side" | "same" | "wrap" | "spread" | "rekey" | "route" => Kind::Map,
            "positive" => Kind::Filter,
            "pair" => Kind::Join,
            "remind" => Kind::Process,
            _ => return Err(format!("there is no function {name}")),
        };
        Ok(FunctionInfo {
            name: function.into(),
            kind,
            parameters: Vec::new(),
            outputs: if function == "route" { vec!["odd".into()] } else { Vec::new() },
            gives_many: function == "spread",
            changes_keys: function == "rekey",
            reads_metadata: true,
            merges: matches!(function, "collect" | "collect_in_any_order"),
            retracts: function == "collect",
            state_parameters: vec!["meaning".into()],
            merges_in_any_order: function == "collect_in_any_order",
        })
    }

    fn configure(&mut self, function: &FunctionUse) -> Result<(), String> {
        match function.name.function == "side" && function.params.get("side").is_none() {
            true => Err("needs the parameter \"side\"".into()),
            false => Ok(()),
        }
    }

    fn window(&mut self, name: &str) -> Result<Window, String> {
        (name == "second")
            .then_some(Window::Tumbling { size: Span::seconds(1), offset: Span::ZERO })
            .ok_or(format!("there is no window {name:?}"))
    }
}

pub(crate) struct Native(pub(crate) FunctionUse);

pub(crate) fn json_of(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| serde_json::from_slice(bytes).unwrap())
}

fn column(values: &[Value]) -> Column {
    let bytes: Vec<_> =
        values.iter().map(|value| (!value.is_null()).then(|| value.to_string())).collect();
    bytes.iter().map(|cell| cell.as_ref().map(String::as_bytes)).collect()
}

/// A record's payload, unless it asks for a failure.
fn payload(
    row: &Row<'_>,
    index: usize,
    failures: &mut Vec<Failure>,
) -> Result<Option<Value>, Crash> {
    let value = json_of(row.value);
    match value.as_str() {
        Some(how @ ("crash" | "hang")) => {
            return Err(Crash { timed_out: how == "hang", ..Crash::new(format!("told to {how}")) });
        }
        Some("error") if !IS_FIXED.get() => {
            failures.push(Failure { index: index as u32, message: "told to fail".into() })
        }
        _ => return Ok(Some(value)),
    }
    Ok(None)
}

fn map(
    records: Records<'_>,
    give: impl Fn(Value, &Row<'_>) -> Vec<Value>,
) -> Result<Outputs, Crash> {
    let (mut outputs, mut values) = (Outputs::default(), Vec::new());
    for (index, row) in records.batch.rows().enumerate() {
        for value in payload(&row, index, &mut outputs.failures)?
            .into_iter()
            .flat_map(|value| give(value, &row))
        {
            outputs.parents.push(index as u32);
            values.push(value);
        }
    }
    Ok(Outputs { values: Some(column(&values)), ..outputs })
}

impl Function for Native {
    fn call_bytes(&self) -> usize {
        CALL_BYTES.get()
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let name = self.0.name.function.as_str();
        let mut outputs = map(records, |value, _| match name {
            "side" if value["side"] == self.0.params["side"] => vec![value["value"].clone()],
            "side" => Vec::new(),
            "wrap" if !value.is_null() => vec![json!({ "group": value })],
            "positive" if value.as_i64().is_some_and(|number| number <= 0) => Vec::new(),
            "spread" => (0..value.as_u64().unwrap()).map(Value::from).collect(),
            _ => vec![value],
        })?;
        let values = outputs.values.as_ref().unwrap();
        outputs.keys = (name == "rekey").then(|| values.clone());
        outputs.routes = (name == "route").then(|| {
            values.iter().map(|value| (json_of(value).as_u64().unwrap_or(0) % 2) as u16).collect()
        });
        Ok(outputs)
    }

    /// An accumulator is the list of the values in it. `first_only` refuses a second one.
    fn fold(
        &mut self,
        accumulators: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        FOLDS.set(FOLDS.get() + 1);
        let (mut lists, mut failures, mut start) = (Vec::new(), Vec::new(), 0);
        for (accumulator, end) in accumulators.iter().zip(&groups.ends) {
            let mut list: Option<Vec<Value>> =
                serde_json::from_value(json_of(accumulator)).unwrap();
            for index in &groups.rows[start..*end as usize] {
                let row = records.batch.row(*index as usize);
                let Some(value) = payload(&row, *index as usize, &mut failures)? else { continue };
                let list = list.get_or_insert_default();
                if row.stamp.retracted {
                    list.remove(list.iter().position(|held| *held == value).unwrap());
                } else if self.0.name.function == "first_only" && !list.is_empty() {
                    failures.push(Failure { index: *index, message: "not the first".into() });
                } else {
                    list.push(value);
                }
            }
            lists.push(json!(list));
            start = *end as usize;
        }
        Ok(Accumulators { accumulators: column(&lists), failures, skipped: Vec::new() })
    }

    fn merge(&mut self, accumulators: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        MERGED.set(MERGED.get() + accumulators.len());
        let starts = [0].into_iter().chain(ends.iter().copied());
        let list = |part: u32| json_of(accumulators.get(part as usize)).as_array().unwrap().clone();
        let lists: Vec<Value> =
            starts.zip(ends).map(|(start, end)| (start..*end).flat_map(list).collect()).collect();
        Ok(Accumulators { accumulators: column(&lists), ..Accumulators::default() })
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        map(records, |list, _| vec![list])
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        map(records, |left, row| vec![json!([left, json_of(row.partner)])])
    }

    /// Keeps a count of records, which it gives for each record and timer. A payload may `set`,
    /// `cancel` or, by the `wall` clock, set a timer; a timer at a multiple of 1000 sets the next.
    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        _: Time,
    ) -> Result<Processed, Crash> {
        let mut counts: Vec<Value> = states.iter().map(json_of).collect();
        let (mut processed, mut values) = (Processed::default(), Vec::new());
        for (index, (row, event)) in records.batch.rows().zip(events).enumerate() {
            let Some(value) = payload(&row, index, &mut processed.outputs.failures)? else {
                continue;
            };
            let count = &mut counts[event.slot as usize];
            let mut change = |kind, time, set| {
                processed.timers.push(TimerChange {
                    row: index as u32,
                    kind,
                    time: Time(time),
                    set,
                })
            };
            if let Some((kind, time)) = event.timer {
                values.push(json!({ "fired": time.0, "count": count }));
                if time.0 % 1000 == 0 {
                    change(kind, time.0 + 1000, true);
                }
            } else {
                *count = json!(count.as_u64().unwrap_or(0) + 1);
                values.push(json!({ "count": count }));
                for (field, kind, set) in [
                    ("set", TimerKind::Event, true),
                    ("cancel", TimerKind::Event, false),
                    ("wall", TimerKind::Wall, true),
                ] {
                    value[field].as_i64().into_iter().for_each(|time| change(kind, time, set));
                }
            }
            processed.outputs.parents.push(index as u32);
        }
        (processed.states, processed.outputs.values) = (column(&counts), Some(column(&values)));
        Ok(processed)
    }
}
