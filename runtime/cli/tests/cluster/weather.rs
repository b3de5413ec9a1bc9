//! A year of real temperatures through the sensor job, with curl and kcat alone.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Node, Reading, Site, assert_summaries, public_data, run, wait_for};

const DAY: i64 = 86_400_000;

fn curl(node: &Node, path: &str, flags: &[&str], stdin: &str) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]);
    curl.args(["--write-out", "\n", &format!("{}/v1/{path}", node.url)]);
    serde_json::from_str(&run(curl.args(flags), stdin)).unwrap()
}

fn put(node: &Node, path: &str, content_type: &str, body: &str) -> Value {
    let header = format!("Content-Type: {content_type}");
    curl(node, path, &["-X", "PUT", "-H", &header, "--data-binary", "@-"], body)
}

fn temperatures(csv: &str) -> Vec<Reading> {
    let rows = csv.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    let mut readings: Vec<_> = (rows.filter(|cells| cells[5] != "NA"))
        .map(|cells| Reading {
            sensor_id: cells[0].into(),
            timestamp: cells[14].parse::<jiff::Timestamp>().unwrap().as_millisecond(),
            measurement: cells[5].parse().unwrap(),
        })
        .collect();
    readings.sort_by_key(|reading| reading.timestamp);
    readings
}

#[test]
fn daily_summaries_are_exact_across_sigkill_and_an_empty_disk() {
    let Some(csv) = public_data("nyc_airport_weather_2013.csv") else { return };
    let readings = temperatures(&csv);
    let airports: BTreeSet<_> = readings.iter().map(|reading| &reading.sensor_id).collect();
    let timestamp = readings.last().unwrap().timestamp + 2 * DAY;
    let closing: Vec<_> = (airports.iter())
        .map(|&airport| Reading { sensor_id: airport.clone(), timestamp, measurement: 0.0 })
        .collect();
    let days: BTreeSet<_> = readings.iter().map(|r| (&r.sensor_id, r.timestamp / DAY)).collect();
    assert_eq!((airports.len(), readings.len()), (3, 26_114));

    let site = Site::new("weather");
    let mut first = site.start_node();
    let mut stock = brooklet_sandbox::stock::MODULES.iter();
    let (_, wasm) = stock.find(|(name, _)| *name == "sensor-aggregator").unwrap();
    let module = curl(&first, "modules/climate", &["-T", &site.write("climate.wasm", wasm)], "");
    assert_eq!((&module["name"], &module["version"]), (&"climate".into(), &1.into()));
    for topic in ["readings", "daily"] {
        // kcat's hash puts an airport on each of these partitions.
        let spec = r#"{"partitions": 2, "config": {"retention.ms": -1}}"#;
        put(&first, &format!("topics/{}", site.topic(topic)), "application/json", spec);
    }
    put(&first, "windows/day", "application/json", r#"{"tumbling": "1d"}"#);
    let pipeline = site.pipeline(
        r#"
        sources.readings = { topic = "${site}.readings", time = "timestamp", grace = "1h", on_idle = "wait" }
        steps.daily = { from = "readings", aggregate = "climate/summary", window = "day" }
        sinks.out = { from = "daily", topic = "${site}.daily" }
        "#,
    );
    let route = format!("pipelines/{}", site.name);
    put(&first, &route, "application/toml", &pipeline);

    let feed = |readings: &[Reading]| {
        let lines = readings.iter().map(|r| format!("{}|{}\n", r.sensor_id, r.json()));
        let flags = ["-P", "-K|", "-X", "enable.idempotence=true"];
        site.kcat("readings", &flags, &lines.collect::<String>());
    };
    let results = || -> Vec<Value> {
        let flags = ["-C", "-e", "-q", "-X", "isolation.level=read_committed"];
        let lines = site.kcat("daily", &flags, "");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    // Cut inside days, so that the open windows have to come back from the changelog.
    feed(&readings[..10_000]);
    wait_for("the first results", results, |results| !results.is_empty());
    feed(&readings[10_000..20_000]);
    first.kill();
    feed(&readings[20_000..]);
    feed(&closing);

    let second = site.start_node();
    let counters = wait_for(
        "all input to be read",
        || curl(&second, &route, &[], "")["counters"].clone(),
        |counters| counters["read"] == readings.len() + closing.len(),
    );
    let results = wait_for("every day", results, |results| results.len() >= days.len());
    assert_summaries(&results, &readings, DAY);
    assert_eq!((&counters["late"], &counters["failed"]), (&0.into(), &0.into()));
}
