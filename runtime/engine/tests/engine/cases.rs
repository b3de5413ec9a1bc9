//! Inputs whose results Kafka Streams has confirmed.

use std::path::Path;

use brooklet_record::Record;
use serde_json::{Value, json};

use crate::harness::{Delivery, Run, pipeline, record, sorted};

const DELIVERIES: [Delivery; 5] = [
    Delivery { batch: 1, restarts: false, call_bytes: 1 << 20 },
    Delivery { batch: 3, restarts: false, call_bytes: 1 << 20 },
    Delivery { batch: usize::MAX, restarts: false, call_bytes: 1 << 20 },
    Delivery { batch: 1, restarts: true, call_bytes: 1 << 20 },
    Delivery { batch: 5, restarts: true, call_bytes: 1 << 20 },
];

/// Runs each case of a file in every way, and has `check` compare the run with the case.
fn each_case(
    file: &str,
    text: impl Fn(&Value) -> String,
    check: impl Fn(&Run, &Value) -> (Vec<String>, Vec<String>),
) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{file}.jsonl"));
    let lines = std::fs::read_to_string(path).unwrap();
    assert!(lines.lines().count() > 0);
    for case in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let to_record = |one: &Value| -> (usize, Record) {
            let value = if one.get("side").is_some() { one } else { &one["value"] };
            (0, record(one["key"].as_str().unwrap(), one["time"].as_i64().unwrap(), value.clone()))
        };
        let input: Vec<_> = list(&case["input"]).iter().map(to_record).collect();
        for delivery in DELIVERIES {
            let mut run = Run::new(&text(&case["spec"]));
            run.deliver(&input, delivery);
            let (actual, expected) = check(&run, &case);
            let name = &case["name"];
            assert_eq!(actual, expected, "{name} with {delivery:?}");
            assert!(run.seen.failed.is_empty(), "{name}: {:?}", run.seen.failed);
            if let Some(late) = case.get("late") {
                assert_eq!(
                    json!(run.late_offsets()),
                    *late,
                    "late records of {name} with {delivery:?}"
                );
            }
        }
    }
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

fn grace(spec: &Value) -> String {
    format!("grace = '{}ms'", spec["grace"].as_i64().unwrap_or(0))
}

fn windows(file: &str, function: &str, window: impl Fn(&Value) -> String) {
    let text = |spec: &Value| {
        pipeline(
            &grace(spec),
            &format!(
                "[steps.out]\nfrom = 'in'\naggregate = 't/{function}'\nwindow = {{ {} }}",
                window(spec)
            ),
        )
    };
    each_case(file, text, |run, case| {
        let summaries = run.seen.written.iter().map(|written| {
            let numbers: Vec<i64> = serde_json::from_value(written.value.clone()).unwrap();
            let window = written.window.unwrap();
            json!({
                "key": written.key, "start": window.start, "end": window.end, "count": numbers.len(),
                "sum": numbers.iter().sum::<i64>(), "min": numbers.iter().min(), "max": numbers.iter().max(),
            })
        });
        // A sliding window may keep the counter by which it tells equal records apart.
        assert!(run.local.state_entries() <= usize::from(file == "sliding"), "state is left over");
        (sorted(summaries), sorted(list(&case["expected"])))
    });
}

#[test]
fn tumbling() {
    windows("tumbling", "collect", |spec| format!("tumbling = '{}ms'", spec["size"]));
}

#[test]
fn hopping_with_and_without_panes() {
    for function in ["collect", "collect_unmergeable"] {
        windows("hopping", function, |spec| {
            format!("hopping = '{}ms', every = '{}ms'", spec["size"], spec["every"])
        });
    }
}

#[test]
fn session() {
    windows("session", "collect", |spec| format!("session = '{}ms'", spec["gap"]));
}

#[test]
fn sliding() {
    windows("sliding", "collect", |spec| format!("sliding = '{}ms'", spec["difference"]));
}

/// Splits the source into `left` and `right`, of which `tables` are tables, and joins them.
pub(crate) fn split_and_join(spec: &Value, tables: &[&str], settings: &str) -> String {
    let side = |side: &str| {
        let split = |name: &str| {
            format!("[steps.{name}]\nfrom = 'in'\nmap = 't/side'\nparams = {{ side = '{side}' }}\n")
        };
        match tables.contains(&side) {
            true => format!(
                "{}[steps.{side}]\nfrom = '{side}_rows'\ntable = true\n",
                split(&format!("{side}_rows"))
            ),
            false => split(side),
        }
    };
    let join = format!(
        "[steps.out]\nfrom = 'left'\nwith = 'right'\njoin = 't/pair'\nkind = {}\n{settings}",
        spec["kind"]
    );
    pipeline(&grace(spec), &[side("left"), side("right"), join].concat())
}

fn pair(key: &str, value: &Value) -> Value {
    json!({ "key": key, "left": value[0], "right": value[1] })
}

#[test]
fn join() {
    let text = |spec: &Value| {
        split_and_join(
            spec,
            &[],
            &format!("before = '{}ms'\nafter = '{}ms'", spec["before"], spec["after"]),
        )
    };
    each_case("join", text, |run, case| {
        (
            sorted(run.seen.written.iter().map(|written| pair(&written.key, &written.value))),
            sorted(list(&case["expected"])),
        )
    });
}

#[test]
fn lookup() {
    each_case(
        "lookup",
        |spec| split_and_join(spec, &["right"], ""),
        |run, case| {
            let pairs = run
                .seen
                .written
                .iter()
                .map(|written| pair(&written.key, &written.value).to_string());
            (pairs.collect(), list(&case["expected"]).iter().map(Value::to_string).collect())
        },
    );
}

#[test]
fn table_join() {
    each_case(
        "table_join",
        |spec| split_and_join(spec, &["left", "right"], ""),
        |run, case| {
            (
                sorted(run.table().iter().map(|(key, value)| pair(key, value))),
                sorted(list(&case["expected"])),
            )
        },
    );
}

#[test]
fn regroup() {
    let steps = "[steps.groups]\nfrom = 'in'\nmap = 't/wrap'\n[steps.out]\nfrom = 'groups'\nkey = 'group'\naggregate = 't/collect'";
    each_case(
        "regroup",
        |_| pipeline("table = true", steps),
        |run, case| {
            let counts = run
                .table()
                .into_iter()
                .map(|(key, rows)| json!({ "key": key, "count": list(&rows).len() }));
            (sorted(counts), sorted(list(&case["expected"])))
        },
    );
}
