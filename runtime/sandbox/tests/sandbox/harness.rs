//! Compiles each module once, and makes calls short to write.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use brooklet_engine::function::{Accumulators, Crash, Function, Groups, Outputs, Records};
use brooklet_record::batch::{Batch, Column, Row, Stamp, Topics, WindowStamp};
use brooklet_record::time::Time;
use brooklet_sandbox::{Instance, Journal, Module, Sandbox, Setup, stock};
use serde_json::Value;

pub(crate) static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new().unwrap());
static NO_TOPICS: LazyLock<Topics> = LazyLock::new(Topics::default);

pub(crate) fn module(name: &str) -> Module {
    static COMPILED: Mutex<BTreeMap<String, Module>> = Mutex::new(BTreeMap::new());
    let mut modules = stock::MODULES.iter().chain([&("faulty", stock::FAULTY)]);
    let (_, bytes) = modules.find(|(found, _)| *found == name).unwrap();
    COMPILED
        .lock()
        .unwrap()
        .entry(name.into())
        .or_insert_with(|| SANDBOX.compile(bytes).unwrap())
        .clone()
}

pub(crate) fn setup(function: &str, params: Value) -> Setup {
    Setup {
        secrets: Vec::new(),
        function: function.into(),
        params,
        inputs: vec!["first".into(), "second".into()],
        memory_bytes: 64 << 20,
        time: Duration::from_secs(5),
        journal: Journal::default(),
        pipeline: "the-pipeline".into(),
        step: "the-step".into(),
    }
}

/// Starts `module/function`.
pub(crate) fn start(reference: &str, params: Value) -> Instance {
    let (name, function) = reference.split_once('/').unwrap();
    module(name).instantiate(&setup(function, params)).unwrap()
}

/// A record with the key `k` and the time 1000.
pub(crate) fn row(value: &str) -> Row<'_> {
    let stamp = Stamp { time: Time(1000), ..Stamp::default() };
    Row { key: Some(b"k"), value: Some(value.as_bytes()), stamp, ..Row::default() }
}

pub(crate) fn batch(values: &[&str]) -> Batch {
    values.iter().copied().map(row).collect()
}

pub(crate) fn records(batch: &Batch) -> Records<'_> {
    Records { batch, topics: &NO_TOPICS }
}

pub(crate) fn transform(function: &mut Instance, values: &[&str]) -> Result<Outputs, Crash> {
    function.transform(records(&batch(values)))
}

pub(crate) fn nothing() -> Column {
    [None].into_iter().collect()
}

/// Folds a whole batch into one accumulator.
pub(crate) fn fold(
    function: &mut Instance,
    accumulator: &Column,
    batch: &Batch,
) -> Result<Accumulators, Crash> {
    let rows = batch.len() as u32;
    function.fold(
        accumulator,
        records(batch),
        &Groups { rows: (0..rows).collect(), ends: vec![rows] },
    )
}

/// The results of accumulators, as those of the key `k` in the window from 0 to 10,000.
pub(crate) fn finish(function: &mut Instance, accumulators: &Column) -> Outputs {
    let mut closed = row("");
    closed.stamp.window = Some(WindowStamp { start: Time(0), end: Time(10_000), is_final: true });
    let batch = accumulators.iter().map(|value| Row { value, ..closed }).collect();
    function.finish(records(&batch)).unwrap()
}

/// Folds each part apart, merges them and finishes.
pub(crate) fn aggregate(function: &mut Instance, parts: &[&[&str]]) -> Vec<Value> {
    let mut panes = Column::default();
    for part in parts {
        let folded = fold(function, &nothing(), &batch(part)).unwrap();
        assert_eq!(folded.failures, []);
        panes.push(folded.accumulators.get(0));
    }
    let merged = function.merge(&panes, &[parts.len() as u32]).unwrap();
    assert_eq!(merged.failures, []);
    values(&finish(function, &merged.accumulators))
}

pub(crate) fn values(outputs: &Outputs) -> Vec<Value> {
    let cells = outputs.values.as_ref().unwrap().iter();
    cells.map(|cell| serde_json::from_slice(cell.unwrap()).unwrap()).collect()
}
