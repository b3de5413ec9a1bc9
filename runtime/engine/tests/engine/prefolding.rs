//! Folding before a repartition, which must change nothing but how many records cross it.

use std::collections::BTreeMap;

use brooklet_record::Record;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::functions::{FOLDS, MERGED};
use crate::harness::{Delivery, Run, pipeline, record, seeded, sorted};
use crate::window_model::inputs;

const ANY_ORDER: &str = "aggregate = 't/collect_in_any_order'";
/// It makes the same groups as `$key` alone, which is no re-key.
const REKEY: &str = "key = ['$key', '$key']";

fn file(grace: i64, step: &str) -> String {
    let step = format!("[steps.out]\nfrom = 'in'\n{REKEY}\n{step}");
    pipeline(&format!("grace = '{grace}ms'"), &step)
}

/// The last result of each key and window, and the late and failed records as they were read.
fn outcome(run: &Run) -> impl PartialEq + std::fmt::Debug + use<> {
    let results = run.seen.written.iter().map(|it| {
        let members = sorted(it.value.as_array().cloned().unwrap_or(vec![it.value.clone()]));
        ((it.key.clone(), it.window.map(|window| (window.start, window.is_final))), members)
    });
    let is_last = |((_, window), _): &((_, Option<(_, bool)>), _)| window.is_none_or(|it| it.1);
    let rejected = [&run.seen.late, &run.seen.failed].map(|all| {
        let whole = |it: &brooklet_engine::Rejected| {
            (it.origin.as_ref().unwrap().offset, (it.record.clone(), it.reason.clone()))
        };
        BTreeMap::from_iter(all.iter().map(whole))
    });
    (BTreeMap::from_iter(results.filter(is_last)), rejected, run.local.counters().late)
}

/// Each record of `input` comes several times. A few fail, and a few crash the function.
fn crowded(input: &[(usize, u8, i64)], payload: fn(usize) -> Value) -> Vec<(usize, Record)> {
    let copies =
        input.iter().flat_map(|it| std::iter::repeat_n(it, 2 + it.2.rem_euclid(7) as usize));
    let to_record = |(id, (partition, key, time)): (usize, &(usize, u8, i64))| {
        (*partition, record(&format!("k{key}"), *time, payload(id)))
    };
    copies.enumerate().map(to_record).collect()
}

fn windows() -> impl Strategy<Value = String> {
    let emit = prop::sample::select(&["", "emit = 'updates'"][..]);
    let window = (1..15_i64, 0..25_i64, -9..9_i64, emit).prop_map(|(every, more, offset, emit)| {
        format!(
            "window = {{ hopping = '{}ms', every = '{every}ms', offset = '{offset}ms' }}\n{emit}",
            every + more
        )
    });
    let tumbling = (1..30_i64).prop_map(|size| format!("window = {{ tumbling = '{size}ms' }}"));
    prop_oneof![3 => window, 2 => tumbling, 1 => Just(String::new())]
}

proptest! {
    #![proptest_config(seeded(150))]

    /// Records that come singly are never folded early, and the windows' model holds for those.
    #[test]
    fn results_lateness_and_dead_letters_stay_the_same(
        input in inputs(), window in windows(), grace in 0..15_i64, tasks in 2..=3_u32, restarts: bool,
    ) {
        let listed = |id: usize| json!([json!("error"), json!("crash")].get(id % 97).unwrap_or(&json!(id)));
        let summed = |id: usize| json!({ "n": if id.is_multiple_of(53) { json!("N/A") } else { json!(id) } });
        let select = "select = 'count(*) AS c, sum(n) AS s, arg_min(n, n % 5) AS m, stddev(n) AS d'";
        for (step, payload) in [(ANY_ORDER, listed as fn(_) -> _), (select, summed)] {
            let [singly, together] = [1, 1000].map(|batch| {
                let mut run = Run::spread(&file(grace, &format!("{step}\n{window}")), tasks, 3);
                outcome(run.deliver(&crowded(&input, payload), Delivery { batch, restarts, call_bytes: 1 << 20 }))
            });
            prop_assert_eq!(singly, together, "{}", step);
        }
    }
}

fn batch(keys: usize, time: i64) -> impl Iterator<Item = Record> {
    (0..100).map(move |id| record(&format!("k{}", id % keys), time, id))
}

#[test]
fn only_an_aggregate_that_says_so_is_sent_accumulators_in_the_place_of_records() {
    let window = "window = { tumbling = '1s' }";
    for (step, tasks, is_folded) in [
        (format!("{ANY_ORDER}\n{window}"), 2, true),
        (ANY_ORDER.into(), 2, true),
        (ANY_ORDER.into(), 1, false),
        (format!("{ANY_ORDER}\n{window}\nordered = true"), 2, false),
        (format!("{ANY_ORDER}\n{window}\nclock = 'key'"), 2, false),
        (format!("aggregate = 't/collect'\n{window}"), 2, false),
    ] {
        MERGED.set(0);
        let mut run = Run::spread(&file(0, &step), tasks, 1);
        run.feed(0, batch(10, 1)).feed(0, batch(10, 2)).finish();
        assert_eq!(MERGED.get(), if is_folded { 20 } else { 0 }, "{step}");
        assert!(run.table().values().all(|list| list.as_array().unwrap().len() == 20));
    }
}

#[test]
fn it_stops_where_keys_rarely_repeat_and_is_tried_again_later() {
    let mut run = Run::spread(&file(0, ANY_ORDER), 2, 1);
    FOLDS.set(0);
    run.feed(0, batch(100, 1));
    assert_eq!(FOLDS.get(), 2, "one call in each task, and none before the repartition");
    let is_folded = |_: &usize| {
        MERGED.set(0);
        run.feed(0, batch(10, 1));
        MERGED.get() > 0
    };
    assert_eq!((0..100).find(is_folded), Some(31));
}

#[test]
fn a_source_that_joins_a_running_step_has_each_of_its_old_records_found_late() {
    let step = |from: &str| {
        format!(
            "[steps.out]\nfrom = {from}\n{REKEY}\n{ANY_ORDER}\nwindow = {{ tumbling = '10ms' }}"
        )
    };
    let mut run = Run::spread(&pipeline("grace = '0s'", &step("'in'")), 2, 1);
    run.feed(0, batch(10, 50));
    let both = step("['in', 'old']") + "\n[sources.old]\ntopic = 'old'\ngrace = '0s'";
    let mut run = run.moved(&pipeline("grace = '0s'", &both), 2, &[]).unwrap();
    run.feed(1, batch(10, 5)).finish();
    assert_eq!(run.late_offsets(), Vec::from_iter(100..200));
}

#[test]
fn records_that_cannot_be_merged_in_are_one_dead_letter_that_says_so() {
    let text = file(0, "select = 'count(*) AS n, sum(v) AS total'").replace(REKEY, "global = true");
    let four = |v: &str| {
        let value = Some(format!(r#"{{"v":{v}}}"#).into_bytes());
        std::iter::repeat_n(Record { value, ..record("k", 1, 0) }, 4)
    };
    let (mut run, huge) = (Run::spread(&text, 2, 2), format!("24{}", "0".repeat(36)));
    run.feed(1, four(&huge)).feed(1, four(&huge)).feed(1, four("1")).finish();
    assert_eq!(run.table()["all"]["n"], 8);
    let [letter] = &run.seen.failed[..] else { panic!("{:?}", run.seen.failed) };
    assert!(
        letter.reason.contains("the last of 4 records that were folded together"),
        "{letter:?}"
    );
    assert!(letter.place.is_some() && letter.partner.is_some(), "it can be redriven whole");
}
