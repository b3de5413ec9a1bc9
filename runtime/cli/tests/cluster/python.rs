//! A Python module beside a Rust one, on Kafka.

#[path = "../offline/python_project.rs"]
mod project;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Reading, Site, Stored, an_hour_ago, assert_summaries, brooklet, record, repository, run,
};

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

struct Payment {
    card: String,
    time: i64,
    is_declined: bool,
}

/// The alerts of the recipe `declined`, for payments that are in order of time.
fn alerts_for(payments: &[Payment]) -> Vec<Value> {
    let mut declines: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
    let mut alerts = Vec::new();
    for Payment { card, time, is_declined } in payments {
        if *is_declined {
            declines.entry(card.as_str()).or_default().push(*time);
            continue;
        }
        let mut declined = declines.remove(card.as_str()).unwrap_or_default();
        declined.retain(|earlier| time - earlier <= 300_000);
        if declined.len() >= 3 {
            alerts.push(json!({ "card": card, "declined": declined, "approved": time }));
        }
    }
    alerts
}

/// Builds an example of `declined`, and writes its pipeline to go from `in` to the topic `language`.
fn declined_pipeline(site: &Site, language: &str, folder: &str) -> String {
    let folder = repository().join(folder);
    let text = std::fs::read_to_string(folder.join("pipeline.toml")).unwrap();
    let mut file: toml::Table = text.parse().unwrap();
    for (_, path) in file["modules"].as_table_mut().unwrap() {
        let project = folder.join(path.as_str().unwrap()).canonicalize().unwrap();
        // Here, since the harness gives a process less time than a first build may take.
        let built = building(&["build"]).arg(&project).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        *path = project.to_str().unwrap().into();
    }
    file.remove("dev");
    file["name"] = format!("{}-{language}", site.name).into();
    file["sinks"]["alerts"]["topic"] = site.topic(language).into();
    let source = file["sources"]["payments"].as_table_mut().unwrap();
    source.insert("topic".into(), site.topic("in").into());
    // So that a slow restart cannot let one partition's time run ahead of the other's.
    source.insert("on_idle".into(), "wait".into());
    site.create_topic(language, 1, &[]);
    site.write(&format!("{language}.toml"), file.to_string())
}

fn building(args: &[&str]) -> Command {
    let mut command = brooklet(args);
    command.env("CARGO_TARGET_DIR", repository().join("target/examples"));
    command
}

#[test]
fn the_declined_process_gives_rusts_alerts_through_a_kill() {
    let (site, start) = (Site::new("declined"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let examples =
        [("python", "sdk/python/examples/declined"), ("rust", "examples/cookbook/declined")];
    let files = examples.map(|(language, folder)| declined_pipeline(&site, language, folder));

    let mut chance = fastrand::Rng::with_seed(1);
    let payments: Vec<_> = (0..4000_i64)
        .map(|n| Payment {
            card: format!("c{}", chance.u32(..100)),
            time: start + n * 600,
            is_declined: chance.f64() < 0.6,
        })
        .collect();
    let outgoing = |Payment { card, time, is_declined }: &Payment| {
        let status = if *is_declined { "declined" } else { "approved" };
        record(card, *time, json!({ "card": card, "time": time, "status": status }).to_string())
    };
    // Out of order by up to 5.4 s, which is within the grace.
    let produce = |part: &[Payment]| {
        site.produce("in", part.chunks(10).flat_map(|ten| ten.iter().rev()).map(outgoing));
    };
    let (settled, before, in_flight) = (1950, 2000, 2050);
    let expected = alerts_for(&payments);
    let spans_the_kill = |alert: &Value| {
        alert["declined"][0].as_i64().unwrap() < payments[settled].time
            && alert["approved"].as_i64().unwrap() >= payments[in_flight].time
    };
    assert!(expected.iter().any(spans_the_kill), "no alert would need the restored state");

    produce(&payments[..before]);
    let mut node = site.start_node();
    for file in &files {
        run(&mut building(&["deploy", file, "--server", &node.url]), "");
    }
    for (language, _) in examples {
        site.wait_for_records(language, alerts_for(&payments[..settled]).len());
    }
    produce(&payments[before..in_flight]);
    node.kill();

    produce(&payments[in_flight..]);
    let end = Payment { card: "end".into(), time: start + 3_000_000, is_declined: false };
    site.produce("in", [0, 1].map(|partition| outgoing(&end).on_partition(partition)));
    let _successor = site.start_node();
    let [python, rust] = examples.map(|(language, _)| {
        let stored = site.wait_for_records(language, expected.len());
        let mut alerts: Vec<_> = stored.iter().map(Stored::json).collect();
        alerts.sort_by_key(|alert| alert["approved"].as_i64());
        alerts
    });
    assert_eq!(python, rust);
    assert_eq!(python, expected);
}
