//! What Prometheus is told.

use std::io::Write;
use std::process::{Command, Stdio};

use brooklet_server::NodeConfig;
use serde_json::json;

use crate::harness::{TEN_SECONDS, TestNode, World, eventually, start_time};
use crate::relay::Relay;

fn scrape(node: &TestNode) -> String {
    node.get("/metrics").expect(200).as_str().unwrap().into()
}

/// The values of the series that begin with `brooklet_` and then `series`, on these nodes.
fn values(nodes: &[&TestNode], series: &str) -> Vec<f64> {
    let text: String = nodes.iter().map(|node| scrape(node)).collect();
    let lines = text.lines().filter(|line| line.starts_with(&format!("brooklet_{series}")));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
}

#[track_caller]
fn await_sum(nodes: &[&TestNode], name: &str, expected: f64) {
    let look = || (name, values(nodes, &format!("{name}{{pipeline=\"counts\"")));
    eventually(look, |(_, values)| !values.is_empty() && values.iter().sum::<f64>() == expected);
}

/// The nodes' lag without the second stage's. A stopped pipeline may leave any number of watermark
/// messages in its repartition topic.
fn source_lag(nodes: &[&TestNode]) -> f64 {
    let status = nodes[0].get("/v1/pipelines/counts").expect(200);
    let later = status["tasks"].as_array().unwrap().iter().filter(|it| it["stage"] != "events");
    let repartitioned: f64 = later.map(|task| task["lag"].as_f64().unwrap()).sum();
    values(nodes, "lag_records").iter().sum::<f64>() - repartitioned
}

#[track_caller]
fn await_state(node: &TestNode, state: &str) {
    let series = format!("brooklet_pipeline_state{{pipeline=\"counts\",state=\"{state}\"}} 1");
    eventually(|| scrape(node), |text| text.contains(&series));
    await_sum(&[node], "pipeline_state", 1.0);
}

#[track_caller]
fn assert_promtool_accepts(text: &str) {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool is missing; scripts/test installs it");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{text}", String::from_utf8_lossy(&output.stderr));
}

/// Sends a record for each of these seconds after the start to both partitions of `in`.
fn send_to_both(world: &World, node: &TestNode, seconds: &[i64]) {
    let record = |partition: u32, second: &i64| {
        let value = json!({"at": start_time() + second * 1000});
        json!({"key": partition.to_string(), "partition": partition, "value": value})
    };
    let records = seconds.iter().flat_map(|second| [record(0, second), record(1, second)]);
    node.send(&world.topic("in"), records);
}

#[test]
fn shares_add_up_through_a_move_a_pause_a_failure_and_an_outage() {
    let world = World::new();
    let (relay, postgres, database) = Relay::for_database(&world.database.url);
    relay.lead_to(&postgres);
    let first = TestNode::start(NodeConfig { database, ..world.config("a") });
    assert_promtool_accepts(&scrape(&first));
    let file = (world.counting(TEN_SECONDS))
        .replacen("partitions = 1", "partitions = 2", 1)
        .replace("grace =", "time = \"at\", idle = \"1h\", grace =");
    first.put("/v1/pipelines/counts", &file).expect(201);
    let timeless = || [json!({"key": "0", "partition": 0, "value": {}})];
    send_to_both(&world, &first, &[1, 2, 11, 3]);
    first.send(&world.topic("in"), timeless());
    for (name, expected) in [
        ("records_in_total", 9.0),
        ("records_out_total", 2.0),
        ("late_records_total", 2.0),
        ("dead_letters_total", 1.0),
        ("lag_records", 0.0),
        ("lag_seconds", 0.0),
    ] {
        await_sum(&[&first], name, expected);
    }
    let of_both_stages = [(start_time() / 1000 + 11) as f64; 2];
    eventually(|| values(&[&first], "watermark_seconds"), |seconds| *seconds == of_both_stages);
    await_state(&first, "running");
    assert_promtool_accepts(&scrape(&first));

    // A task moves, and what it has counted so far stays with the node that did the work.
    let second = world.start("b");
    let both = [&first, &second];
    eventually(|| values(&both, "tasks{"), |tasks| *tasks == [2.0, 2.0]);
    send_to_both(&world, &first, &[12]);
    await_sum(&both, "records_in_total", 11.0);
    assert_eq!(values(&both, "records_in_total"), [10.0, 1.0]);

    first.post("/v1/pipelines/counts/pause", "").expect(200);
    both.iter().for_each(|node| await_state(node, "paused"));
    send_to_both(&world, &first, &[13, 14]);
    eventually(|| source_lag(&both), |lag| *lag == 4.0);
    eventually(|| values(&[&first], "lag_seconds"), |seconds| seconds[0] > 0.0);
    first.post("/v1/pipelines/counts/resume", "").expect(200);
    await_sum(&both, "records_in_total", 15.0);

    first.put("/v1/pipelines/counts", format!("on_error = \"halt\"\n{file}")).expect(201);
    first.await_status("counts", |status| status["settled"] == true);
    first.send(&world.topic("in"), timeless());
    both.iter().for_each(|node| await_state(node, "failed"));
    send_to_both(&world, &first, &[15]);
    // The other node may count its own record before it takes the failed task over, and fails too.
    let sums = || [source_lag(&both), values(&both, "records_in_total").iter().sum()];
    eventually(sums, |sums: &[f64; 2]| [[3.0, 15.0], [2.0, 16.0]].contains(sums));
    await_sum(&both, "tasks", 4.0);

    eventually(|| values(&[&first], "database_up"), |is_up| *is_up == [1.0]);
    relay.cut();
    assert_eq!(values(&[&first], "database_up"), [0.0]);
    send_to_both(&world, &first, &[16, 17, 18]);
    eventually(|| values(&[&first], "lag_records"), |lag| lag[0] >= 4.0);
    assert_promtool_accepts(&scrape(&first));
    relay.lead_to(&postgres);
}
