//! A Python module beside a Rust one, on Kafka.

#[path = "../offline/python_project.rs"]
mod project;

use serde_json::Value;

use crate::harness::{Reading, Site, Stored, an_hour_ago, assert_summaries, brooklet, record, run};

const PIPELINE: &str = r#"
sources.readings = { topic = "${site}.in", time = "timestamp", grace = "0s" }
steps.python = { from = "readings", aggregate = "mine/summary", window.tumbling = "1s" }
steps.rust = { from = "readings", aggregate = "sensor-aggregator/summary", window.tumbling = "1s" }
sinks.from_python = { from = "python", topic = "${site}.python" }
sinks.from_rust = { from = "rust", topic = "${site}.rust" }
"#;

#[test]
fn the_sensor_aggregate_gives_rusts_results_and_a_traceback() {
    let project = project::shared_project();
    // Here, since the harness gives a process less time than a first build may take.
    let built = brooklet(&["build"]).arg(&project).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let (site, start) = (Site::new("python"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let reading = |sensor_id: String, millis, measurement| Reading {
        sensor_id,
        timestamp: start + millis,
        measurement,
    };
    let produce = |readings: &[Reading]| {
        site.produce("in", readings.iter().map(|r| record(&r.sensor_id, r.timestamp, r.json())));
    };
    let mut chance = fastrand::Rng::with_seed(1);
    let mut readings: Vec<_> = (0..5000)
        .map(|n| reading(format!("s{}", n % 20), n, chance.f64() * 200.0 - 50.0))
        .collect();
    // The second of these overflows the sum, after `add` has changed the accumulator.
    let huge = reading("huge".into(), 2500, f64::MAX);
    readings.insert(2500, huge.clone());
    let (before, after) = readings.split_at(2501);
    produce(before);
    produce(std::slice::from_ref(&huge));

    let node = site.start_node();
    let file = site.pipeline(&format!("modules.mine = {project:?}{PIPELINE}"));
    let file = site.write("pipeline.toml", file);
    let deploy = || run(&mut brooklet(&["deploy", &file, "--server", &node.url]), "");
    deploy();
    // The rest meets accumulators that have been stored.
    node.wait_until_read(before.len() + 1);
    produce(after);
    let end = reading("end".into(), 10_000, 0.0);
    site.produce("in", [0, 1].map(|p| record("end", end.timestamp, end.json()).on_partition(p)));

    let results = |topic| -> Vec<Value> {
        let mut results: Vec<_> =
            site.wait_for_records(topic, 5 * 20 + 1).iter().map(Stored::json).collect();
        results.sort_by_key(Value::to_string);
        results
    };
    let python = results("python");
    assert_summaries(&python, &readings, 1000);
    assert_eq!(python, results("rust"));

    let letters = site.wait_for_records("dead-letters", 2);
    assert_eq!(letters.len(), 2, "{letters:?}");
    let letter = letters.iter().find(|letter| letter.headers["brooklet-step"] == "python").unwrap();
    assert_eq!(letter.value, Some(huge.json().into_bytes()));
    let reason = &letter.headers["brooklet-reason"];
    let lines: Vec<_> = reason.lines().collect();
    assert_eq!(lines.len(), 3, "{letter:?}");
    assert_eq!(lines[0], "OverflowError: the sum is too large for a 64-bit float");
    assert!(lines[1].starts_with("  at Summary.merge (src/sensors.py:"), "{reason}");
    assert!(lines[1].contains("): raise OverflowError("), "{reason}");
    assert!(lines[2].starts_with("  at Summary.add (src/sensors.py:"), "{reason}");

    deploy();
    assert_eq!(node.status()["revision"], 1, "unchanged source made a new revision");
}
