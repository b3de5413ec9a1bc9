//! A record that fails takes nothing else with it.

use brooklet_record::Record;
use brooklet_record::batch::headers;
use serde_json::{Value, json};

use crate::harness::{Run, pipeline, record};

fn aggregate(function: &str, window: &str) -> String {
    pipeline(
        "grace = '1m'",
        &format!("[steps.out]\nfrom = 'in'\naggregate = 't/{function}'\nwindow = {{ {window} }}"),
    )
}

fn values(values: Value) -> Vec<Record> {
    values
        .as_array()
        .unwrap()
        .iter()
        .zip(0..)
        .map(|(value, time)| record("a", time, value.clone()))
        .collect()
}

fn failed_offsets(run: &Run) -> Vec<i64> {
    run.seen.failed.iter().map(|failed| failed.origin.as_ref().unwrap().offset).collect()
}

#[test]
fn neighbours_of_errors_and_crashes_count_as_if_those_had_not_come() {
    for window in
        ["tumbling = '1s'", "hopping = '4ms', every = '1ms'", "session = '2ms'", "sliding = '3ms'"]
    {
        let input = values(json!([1, "error", "crash", 2, "hang", 3, "error"]));
        let mut run = Run::new(&aggregate("collect", window));
        let mut clean = Run::new(&aggregate("collect", window));
        clean.feed(0, [0, 3, 5].map(|index| input[index].clone())).finish();
        assert_eq!(run.feed(0, input).finish().take(), clean.take(), "{window}");
        assert_eq!(failed_offsets(&run), [1, 2, 4, 6], "{window}");
    }
}

#[test]
fn a_record_that_fails_in_one_of_its_windows_counts_in_none() {
    let mut run = Run::new(&aggregate("first_only", "hopping = '2ms', every = '1ms'"));
    assert_eq!(run.feed(0, values(json!([1, 2]))).finish().take(), ["a -1..1 [1]", "a 0..2 [1]"]);
    assert_eq!(failed_offsets(&run), [1]);
}

fn filter(top: &str) -> Run {
    Run::new(&format!("{top}\n{}", pipeline("", "[steps.out]\nfrom = 'in'\nfilter = 't/positive'")))
}

#[test]
fn max_errors_counts_failures_in_a_row_across_batches() {
    let mut run = filter("max_errors = 3");
    run.feed(0, values(json!(["error", "error", 1, "crash"]))).feed(0, values(json!(["error"])));
    let halted = run.try_feed(0, values(json!(["error", 2]))).unwrap_err().to_string();
    assert!(halted.contains("the first: told to crash (in, partition 0, offset 3)"), "{halted}");
}

#[test]
fn a_time_out_counts_as_a_hundred() {
    let mut run = filter("max_errors = 101");
    run.feed(0, values(json!(["hang", 1, "hang"])));
    assert!(run.try_feed(0, values(json!(["error"]))).is_err());
}

#[test]
fn skip_counts_a_failure_and_halt_stops_at_it() {
    let mut run = filter("on_error = 'skip'");
    assert_eq!(run.feed(0, values(json!(["error", 1]))).take(), ["a 1"]);
    assert!(run.seen.failed[0].skipped);
    assert_eq!(run.local.counters().failed, 1);
    let halted = filter("on_error = 'halt'")
        .try_feed(0, values(json!([1, "error"])))
        .unwrap_err()
        .to_string();
    assert!(halted.contains("told to fail (in, partition 0, offset 1)"), "{halted}");
}

#[test]
fn a_dead_letter_keeps_its_bytes_or_says_that_it_was_cut() {
    let mut run = filter("");
    let failed = &run.feed(0, [record(&"k".repeat(5000), 7, "error")]).seen.failed[0];
    let whole = failed.to_record(1 << 20);
    assert_eq!(
        (whole.key.as_ref().map(Vec::len), whole.value.as_deref()),
        (Some(5000), Some(&b"\"error\""[..]))
    );
    for (name, value) in [
        ("step", "out"),
        ("function", "t/positive"),
        ("reason", "told to fail"),
        ("topic", "in"),
        ("offset", "0"),
        ("time", "7"),
    ] {
        assert_eq!(
            headers::last(&whole.headers, &format!("brooklet-{name}")),
            Some(value.as_bytes())
        );
    }
    let cut = failed.to_record(1000);
    assert!(cut.row().bytes() <= 1000);
    assert_eq!(headers::last(&cut.headers, "brooklet-truncated-from"), Some(&b"5007"[..]));
}

#[test]
fn outputs_of_one_input_are_limited() {
    let mut run = Run::new(&pipeline("", "[steps.out]\nfrom = 'in'\nmap = 't/spread'"));
    run.feed(0, values(json!([100_001, 100_000])));
    assert!(run.seen.written.iter().map(|written| written.value.as_u64().unwrap()).eq(0..100_000));
    assert!(run.seen.failed[0].reason.contains("limit of 100000"), "{}", run.seen.failed[0].reason);
}

#[test]
fn a_record_past_the_size_limit_is_a_dead_letter_at_its_source() {
    let mut run = filter("");
    run.feed(0, [record("a", 0, "x".repeat(16 << 20)), record("a", 0, 1)]);
    assert_eq!(run.take(), ["a 1"]);
    assert_eq!(run.seen.failed[0].step, "in");
    assert!(run.seen.failed[0].reason.contains("limit of 16 MiB"));
}

#[test]
fn the_pairs_of_one_record_are_limited_in_bytes() {
    let steps = "[sources.other]\ntopic = 'other'\ngrace = '0s'\n\
                 [steps.out]\nfrom = 'in'\nwith = 'other'\njoin = 't/pair'\nwithin = '1s'";
    let mut run = Run::new(&pipeline("grace = '0s'", steps));
    run.feed(1, (0..65).map(|time| record("a", time, 1)));
    run.feed(0, [record("a", 0, "x".repeat(1 << 20)), record("a", 0, 2)]);
    assert_eq!((failed_offsets(&run), run.seen.written.len()), (vec![65], 65));
}
