//! What a record costs in the sandbox: the crossing, the SDK's glue and a stock function.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use brooklet_engine::function::{Function, Groups, Records};
use brooklet_record::batch::{Batch, Column, Row, Topics};
use brooklet_sandbox::{Instance, Journal, Sandbox, Setup, stock};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, json};

const SENSORS: u32 = 256;
const READINGS_EACH: u32 = 16;

fn start(module: &str, function: &str, params: Value) -> Instance {
    let (_, bytes) = stock::MODULES.iter().find(|(name, _)| *name == module).unwrap();
    let setup = Setup {
        secrets: Vec::new(),
        function: function.into(),
        params,
        inputs: vec!["in".into()],
        memory_bytes: 64 << 20,
        time: Duration::from_secs(1),
        journal: Journal::default(),
        pipeline: "p".into(),
        step: "step".into(),
    };
    Sandbox::new().unwrap().compile(bytes).unwrap().instantiate(&setup).unwrap()
}

fn calls(criterion: &mut Criterion) {
    let mut batch = Batch::default();
    for index in 0..SENSORS * READINGS_EACH {
        let reading = json!({
            "sensorId": format!("PS{:03}X", index % SENSORS),
            "timestamp": 1_700_000_000_000_u64 + u64::from(index),
            "measurement": 1.0 + f64::from(index).sin() / 4.0,
        });
        batch.push(Row { value: Some(reading.to_string().as_bytes()), ..Row::default() });
    }
    let records = Records { batch: &batch, topics: &Topics::default() };
    let rows_of = |sensor| (0..READINGS_EACH).map(move |tick| tick * SENSORS + sensor);
    let groups = Groups {
        rows: (0..SENSORS).flat_map(rows_of).collect(),
        ends: (1..=SENSORS).map(|sensors| sensors * READINGS_EACH).collect(),
    };
    let mut group = criterion.benchmark_group("sandbox");
    group.throughput(Throughput::Elements(batch.len() as u64));

    let mut summary = start("sensor-aggregator", "summary", json!({}));
    let nothing: Column = (0..SENSORS).map(|_| None).collect();
    let stored = summary.fold(&nothing, records, &groups).unwrap();
    assert_eq!(stored.failures, []);
    group.bench_function("fold", |bencher| {
        bencher.iter(|| summary.fold(&stored.accumulators, records, &groups).unwrap());
    });

    let mut filter = start("toolkit", "where", json!({ "field": "measurement", "above": 1 }));
    assert_eq!(filter.transform(records).unwrap().failures, []);
    group.bench_function("filter", |bencher| bencher.iter(|| filter.transform(records).unwrap()));
}

criterion_group!(benches, calls);
criterion_main!(benches);
