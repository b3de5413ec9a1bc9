//! A key whose records are in several partitions has the results that one partition would give.

use brooklet_record::Record;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Delivery, Run, pipeline, record, seeded, sorted};
use crate::window_model::{deliveries, inputs};

/// Times are spread out by this, so that each record can have one of its own.
pub(crate) const TICK: i64 = 128;

/// Every kind of step whose results do not depend on the order of reading.
pub(crate) const STEPS: &[&str] = &[
    "aggregate = 't/collect'",
    "aggregate = 't/collect'\nwindow = { tumbling = '900ms' }",
    "aggregate = 't/collect'\nwindow = { hopping = '1200ms', every = '500ms' }",
    "aggregate = 't/collect_unmergeable'\nwindow = { hopping = '1200ms', every = '500ms' }",
    "aggregate = 't/collect'\nwindow = { sliding = '700ms' }",
    "aggregate = 't/collect'\nwindow = { session = '400ms' }",
    "aggregate = 't/collect'\nordered = true",
    "process = 't/remind'\nordered = true",
    "join = 't/pair'\nwith = 'other'\nwithin = '600ms'\nkind = 'outer'",
];

pub(crate) fn file(grace: i64, step: &str) -> String {
    let source = format!("grace = '{}ms'", grace * TICK);
    let steps =
        format!("[sources.other]\ntopic = 'other'\n{source}\n[steps.out]\nfrom = 'in'\n{step}");
    pipeline(&source, &steps)
}

/// Every third is of the second source. Each has its source and its partition.
pub(crate) fn records(input: &[(usize, u8, i64)]) -> Vec<(usize, usize, Record)> {
    let of = |(id, (partition, key, time)): (i64, &(usize, u8, i64))| {
        let time = time * TICK + id;
        // The function repeats a timer at a multiple of 1000.
        let value = json!({ "id": id, "set": (time + 3 * TICK) | 1 });
        (usize::from(id % 3 == 2), *partition, record(&format!("k{key}"), time, value))
    };
    (0..).zip(input).map(of).collect()
}

fn final_results(step: &str, run: &Run) -> Vec<String> {
    let settled = |value: &Value| match value.as_array() {
        Some(members) if step.starts_with("aggregate") && !step.contains("ordered") => {
            json!(sorted(members.clone()))
        }
        _ => value.clone(),
    };
    assert!(run.seen.late.is_empty() && run.seen.failed.is_empty(), "{step}");
    if step.starts_with("aggregate") && !step.contains("window") {
        return sorted(run.table().iter().map(|(key, value)| json!([key, settled(value)])));
    }
    let written = run.seen.written.iter();
    sorted(
        written.map(|it| json!([it.key, it.time, format!("{:?}", it.window), settled(&it.value)])),
    )
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_step_gives_the_results_of_one_partition(tasks in 1..=4_u32, input in inputs(), delivery in deliveries()) {
        let records = records(&input);
        let spread = Vec::from_iter(records.iter().map(|(source, partition, it)| (3 * source + partition, it.clone())));
        let mut together = Vec::from_iter(records.into_iter().map(|(source, _, it)| (source, it)));
        together.sort_by_key(|(_, record)| record.time);
        for step in STEPS {
            let text = file(25, step);
            let [mut of_three, mut of_one] = [Run::spread(&text, tasks, 3), Run::new(&text)];
            of_three.deliver(&spread, delivery);
            of_one.deliver(&together, Delivery { batch: 100, restarts: false, call_bytes: 1 << 20 });
            prop_assert_eq!(final_results(step, &of_three), final_results(step, &of_one), "{}", step);
        }
    }
}
