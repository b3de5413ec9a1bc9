//! Process functions: state, and both kinds of timer.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::json;

use crate::harness::{NOW, Run, pipeline, record, seeded};
use crate::window_model::{arrivals, deliveries, inputs};

fn remind(source: &str, step: &str) -> String {
    pipeline(source, &format!("[steps.out]\nfrom = 'in'\nprocess = 't/remind'\n{step}"))
}

#[test]
fn a_wall_timer_fires_once_across_restarts_at_the_watermark() {
    let mut run = Run::new(&remind("", ""));
    run.feed(0, [record("a", 42, json!({ "wall": NOW + 501 }))]).restart().wait_until(500).take();
    run.wait_until(501);
    assert_eq!(run.seen.written.iter().map(|written| written.time).collect::<Vec<_>>(), [42]);
    assert_eq!(run.restart().wait_until(9_000).finish().take().len(), 1);
}

#[test]
fn the_end_of_input_fires_the_timers_set_by_then_and_no_others() {
    let mut run = Run::new(&remind("", ""));
    run.feed(0, [record("a", 1, json!({ "set": 1000 })), record("b", 2500, 0)]).finish();
    let fired: Vec<_> =
        run.seen.written.iter().filter_map(|written| written.value["fired"].as_i64()).collect();
    assert_eq!(fired, [1000, 2000, 3000]);
}

#[test]
fn ttl_forgets_state_and_timers() {
    let mut run = Run::new(&remind("", "ttl = '10ms'"));
    run.feed(0, [record("a", 1, json!({ "set": 50 })), record("b", 11, 0), record("a", 12, 0)])
        .finish();
    assert_eq!(run.take(), [r#"a {"count":1}"#, r#"b {"count":1}"#, r#"a {"count":1}"#]);
}

#[test]
fn ordered_records_come_by_time_and_before_a_timer_of_the_same_time() {
    let mut run = Run::new(&remind("grace = '10ms'\nidle = '1s'", "ordered = true"));
    run.feed(
        0,
        [
            record("a", 7, 0),
            record("a", 3, json!({ "set": 7 })),
            record("a", 20, 0),
            record("a", 9, 0),
            record("a", 10, 0),
        ],
    );
    assert_eq!(run.seen.written.iter().map(|written| written.time).collect::<Vec<_>>(), [3, 7, 7]);
    assert_eq!(run.take()[2], r#"a {"fired":7,"count":2}"#);
    assert_eq!(run.late_offsets(), [3]);
    assert_eq!(
        run.wait_until(1000).take(),
        [r#"a {"count":3}"#],
        "idle input releases what the watermark has reached"
    );
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn timers_fire_before_the_next_record_however_records_are_batched(
        input in inputs(),
        orders in prop::collection::vec((prop::sample::select(&["set", "set", "cancel", "none"][..]), -5..15_i64), 100),
        delivery in deliveries(),
    ) {
        let arrivals = arrivals(&input, 2, false);
        // Odd times, since the function repeats a timer at a multiple of 1000.
        let order = |id: usize| (orders[id].0, (arrivals[id].time + orders[id].1) | 1);
        let records: Vec<_> = arrivals.iter().enumerate().map(|(id, at)| (at.partition, record(&at.key, at.time, json!({ order(id).0: order(id).1 })))).collect();
        let mut run = Run::spread(&remind("grace = '2ms'", ""), 1, 3);
        run.deliver(&records, delivery);

        let (mut timers, mut counts, mut expected) = (BTreeSet::<(i64, &str)>::new(), BTreeMap::new(), Vec::new());
        for id in 0..=arrivals.len() {
            let watermark = arrivals.get(id).map_or(i64::MAX, |arrival| arrival.watermark);
            for (time, key) in timers.extract_if(.., |(time, _)| *time < watermark) {
                expected.push(format!("{key} {}", json!({ "fired": time, "count": counts[key] })));
            }
            let Some(key) = arrivals.get(id).map(|arrival| arrival.key.as_str()) else { break };
            *counts.entry(key).or_insert(0) += 1;
            expected.push(format!("{key} {}", json!({ "count": counts[key] })));
            match order(id) {
                ("set", time) => timers.insert((time, key)),
                ("cancel", time) => timers.remove(&(time, key)),
                _ => false,
            };
        }
        prop_assert_eq!(run.take(), expected);
    }
}
