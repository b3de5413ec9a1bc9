//! `count(DISTINCT …)`, whose values are kept apart from its accumulator. The models of windows and
//! tables check its results too.

use brooklet_record::Record;
use brooklet_record::limits::STATE_VALUE_BYTES;
use serde_json::json;

use crate::harness::{Run, pipeline, plan_after, record};

fn file(keys: &str) -> String {
    pipeline("grace = '0s'", &format!("[steps.out]\nfrom = 'in'\n{keys}"))
}

const COUNT: &str = "select = 'count(DISTINCT v) AS n'";
const WINDOW: &str = "window = { tumbling = '10ms' }";

fn values(key: &str, time: i64, values: std::ops::Range<usize>) -> impl Iterator<Item = Record> {
    values.map(move |value| record(key, time, json!({ "v": value })))
}

#[test]
fn a_group_may_have_more_values_than_an_accumulator_could_hold() {
    let count = STATE_VALUE_BYTES.get() / 1000 + 5000;
    let long = |value: usize| record("k", 1, json!({ "v": format!("{value:01000}") }));
    let mut run = Run::new(&file(&format!("{COUNT}\n{WINDOW}")));
    run.feed(0, (0..count).chain(0..100).map(long));
    run.local.interrupt_often();
    assert_eq!(run.finish().take(), [format!(r#"k 0..10 {{"n":{count}}}"#)]);
    assert_eq!((run.seen.failed.len(), run.local.state_entries()), (0, 0));
}

#[test]
fn values_go_with_their_key_to_another_task() {
    let mut run = Run::spread(&file(COUNT), 2, 1);
    run.feed(0, ["a", "b", "c"].into_iter().flat_map(|key| values(key, 1, 0..5)));
    let mut run = run.moved(&file(COUNT), 5, &[]).unwrap();
    run.feed(0, ["a", "b", "c"].into_iter().flat_map(|key| values(key, 2, 3..8))).finish();
    assert_eq!(Vec::from_iter(run.table().into_values()), vec![json!({ "n": 8 }); 3]);
}

#[test]
fn a_record_that_fails_leaves_its_value_to_be_counted() {
    let mut run = Run::new(&file("select = 'count(DISTINCT v) AS n, sum(w) AS s'"));
    run.feed(0, [json!("N/A"), json!(2)].map(|w| record("k", 1, json!({ "v": 1, "w": w }))));
    assert_eq!(run.finish().table()["k"], json!({ "n": 1, "s": 2 }));
}

#[test]
fn a_key_that_is_forgotten_counts_its_values_anew() {
    let mut run = Run::new(&file(&format!("{COUNT}\nttl = '10ms'")));
    run.feed(0, values("k", 1, 0..5)).feed(0, values("other", 50, 0..1));
    assert_eq!(run.feed(0, values("k", 51, 0..2)).finish().table()["k"], json!({ "n": 2 }));
}

#[test]
fn values_that_a_later_revision_has_no_use_for_go_as_their_window_closes() {
    let mut run =
        Run::new(&file(&format!("select = 'count(*) AS c, count(DISTINCT v) AS n'\n{WINDOW}")));
    let later =
        plan_after(&run.plan.heritage(), &file(&format!("select = 'count(*) AS c'\n{WINDOW}")));
    run.feed(0, values("k", 1, 0..5)).revise(later);
    assert_eq!(run.finish().take(), [r#"k 0..10 {"c":5}"#]);
    assert_eq!(run.local.state_entries(), 0);
}
