//! Sources with an `end`.

use proptest::prelude::*;
use serde_json::json;

use crate::harness::{NOW, Run, pipeline, plan, record, seeded};
use crate::window_model::deliveries;

const END: &str = "end = '1970-01-01T00:00:00.050Z'";

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_source_gives_what_is_before_its_end_until_its_clock_has_passed_that(
        times in prop::collection::vec(0..70_i64, 0..30),
        grace in prop::option::of(1..30_i64),
        delivery in deliveries(),
    ) {
        let source = grace.map_or(END.into(), |grace| format!("{END}\ngrace = '{grace}ms'"));
        let mut run = Run::new(&pipeline(&source, "[steps.out]\nfrom = 'in'\nmap = 't/same'"));
        let input = Vec::from_iter(times.iter().map(|time| (0, record("a", *time, *time))));
        run.deliver(&input, delivery).finish();
        let read = times.iter().take_while(|time| grace.is_none_or(|grace| **time < 50 + grace));
        let wanted = Vec::from_iter(read.filter(|time| **time < 50).copied());
        prop_assert_eq!(Vec::from_iter(run.seen.written.iter().map(|it| it.time)), &wanted[..]);
        prop_assert_eq!(run.local.counters().skipped as usize, times.len() - wanted.len());
    }
}

#[test]
fn a_window_that_spans_the_end_closes_there() {
    let step = "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { tumbling = '1h' }";
    let mut run = Run::new(&pipeline(&format!("{END}\ngrace = '5ms'"), step));
    run.feed(0, [record("a", 1, 1), record("a", 54, 2), record("a", 49, 3)]).commit();
    assert_eq!(run.take().len(), 0);
    run.restart().feed(0, [record("a", 55, 4)]).commit();
    assert_eq!(run.take(), ["a 0..3600000 [1,3]"]);
}

#[test]
fn wall_timers_fire_once_at_the_end() {
    let step = "[steps.out]\nfrom = 'in'\nprocess = 't/remind'";
    for (source, results) in [("", 1), (END, 2)] {
        let mut run = Run::new(&pipeline(source, step));
        run.feed(0, [record("a", 1, json!({ "wall": NOW + 3_600_000 }))]).finish();
        assert_eq!(run.take().len(), results, "{source}");
    }
}

#[test]
fn an_end_that_could_give_nothing_is_refused() {
    for (source, reason) in [
        ("start = '2024-01-02'\nend = '2024-01-01'", "is not after its start"),
        ("start = 'latest'\nend = 'latest'", "read nothing"),
        ("end = 1700000000", "epoch milliseconds"),
        ("end = 'earliest'", "\"never\""),
    ] {
        let file = pipeline(source, "[steps.out]\nfrom = 'in'\nmap = 't/same'");
        let problems = plan(&file).err().unwrap().as_slice()[0].message.clone();
        assert!(problems.contains(reason), "{problems}");
    }
}
