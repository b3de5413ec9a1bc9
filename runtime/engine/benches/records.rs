//! What the host itself spends on a record, with a function that costs next to nothing.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Function, Groups, Outputs, Processed, Records,
};
use brooklet_engine::local::{Local, Options};
use brooklet_plan::definition::{Draft, FunctionName, Syntax, Window};
use brooklet_plan::{FunctionInfo, FunctionUse, Kind, Plan, Registry};
use brooklet_record::Record;
use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};

const SENSORS: i64 = 250;
const READINGS: i64 = 100_000;

/// An aggregate whose accumulator never changes.
struct Constant;

impl Registry for Constant {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        Ok(FunctionInfo {
            name: name.function.clone(),
            kind: Kind::Aggregate,
            parameters: Vec::new(),
            outputs: Vec::new(),
            gives_many: false,
            changes_keys: false,
            reads_metadata: false,
            merges: true,
            retracts: false,
            state_parameters: Vec::new(),
            merges_in_any_order: false,
        })
    }

    fn configure(&mut self, _: &FunctionUse) -> Result<(), String> {
        Ok(())
    }

    fn window(&mut self, name: &str) -> Result<Window, String> {
        Err(format!("there is no window {name:?}"))
    }
}

impl Function for Constant {
    fn call_bytes(&self) -> usize {
        1 << 20
    }

    fn fold(&mut self, all: &Column, _: Records<'_>, by: &Groups) -> Result<Accumulators, Crash> {
        self.merge(all, &by.ends)
    }

    fn merge(&mut self, _: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        let accumulators = ends.iter().map(|_| Some(&[0; 64][..])).collect();
        Ok(Accumulators { accumulators, ..Accumulators::default() })
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        Ok(Outputs { parents: (0..records.batch.len() as u32).collect(), ..Outputs::default() })
    }

    fn transform(&mut self, _: Records<'_>) -> Result<Outputs, Crash> {
        unreachable!("it is an aggregate")
    }

    fn join(&mut self, _: Records<'_>) -> Result<Outputs, Crash> {
        unreachable!("it is an aggregate")
    }

    fn process(
        &mut self,
        _: &Column,
        _: Records<'_>,
        _: &[Event],
        _: Time,
    ) -> Result<Processed, Crash> {
        unreachable!("it is an aggregate")
    }
}

fn reading(index: i64) -> (i64, Record) {
    let (id, time) = (format!("PS{:03}X", index % SENSORS), index / SENSORS * 10);
    let value = format!(r#"{{"sensorId":"{id}","timestamp":{time},"measurement":1.0312}}"#);
    (index, Record { key: Some(id.into()), value: Some(value.into()), ..Record::default() })
}

fn engine(step: &str) -> Local {
    let file = format!(
        "name = 'p'\nsources.in = {{ topic = 'in', time = 'timestamp', grace = '2s' }}\n\
         steps.step = {{ from = 'in', aggregate = 'b/constant', {step} }}\n\
         sinks.out = {{ from = 'step', topic = 'out' }}"
    );
    let plan = Plan::new(Draft::read(&file, Syntax::Toml, &BTreeMap::new()), &mut Constant);
    let options = Options { tasks: 1, now: Time(1 << 40), traced: Vec::new() };
    Local::new(Arc::new(plan.unwrap()), vec![Box::new(Constant)], options).unwrap()
}

fn windows(criterion: &mut Criterion) {
    let readings: Vec<_> = (0..READINGS).map(reading).collect();
    let drain = |mut engine: Local| {
        let feed = engine.add_partition(0, "in", 0);
        for batch in readings.chunks(4096) {
            engine.feed(feed, batch, &mut |output| drop(black_box(output))).unwrap();
        }
    };
    let mut group = criterion.benchmark_group("engine");
    group.throughput(Throughput::Elements(READINGS as u64)).sample_size(20);
    for (name, step) in [
        ("tumbling", "window = { tumbling = '1s' }"),
        ("re-keyed", "window = { tumbling = '1s' }, key = 'sensorId'"),
        ("hopping", "window = { hopping = '60s', every = '1s' }"),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter_batched(|| engine(step), drain, BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, windows);
criterion_main!(benches);
