//! A pipeline's life: deployed, changed, failed, deleted.

use serde_json::json;

use crate::harness::{RUNTIME, TEN_SECONDS, World, call, eventually, start_time, stock};

const COUNTS: &str = "/v1/pipelines/counts";

#[test]
fn an_uploaded_module_runs_and_holds_what_it_uses() {
    let world = World::new();
    let node = world.start("a");
    let (input, output) = (world.topic("in"), world.topic("out"));
    node.put("/v1/modules/mine", stock("toolkit")).expect(201);
    node.put(&format!("/v1/topics/{input}"), r#"{"partitions": 1}"#).expect(201);
    node.put("/v1/windows/short", r#"{"tumbling": "10s"}"#).expect(201);
    let file = json!({
        "name": "counts",
        "modules": {"mine": "."},
        "sources": {"events": {"topic": input, "grace": "0s"}},
        "steps": {"count": {"from": "events", "aggregate": "mine/count", "window": "short"}},
        "sinks": {"out": {"from": "count", "topic": "${output}"}},
    });
    let url = node.url(&format!("{COUNTS}?var=output={output}"));
    let deploy =
        || call("PUT", &url, &[("Content-Type", "application/json")], file.to_string().as_bytes());
    assert_eq!(deploy().expect(201)["modules"], json!(["mine@1"]));
    assert_eq!(deploy().expect(200)["revision"], 1);

    node.send_at(&input, &[1, 2, 3, 25, 4]);
    node.await_counts(&output, &[3]);
    let status = node.await_status("counts", |it| it["counters"]["read"] == 5 && it["lag"] == 0);
    assert_eq!(status["state"], "running");
    assert_eq!(
        (&status["counters"]["written"], &status["counters"]["late"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(status["watermarks"][0]["watermark"], start_time() + 25_000);
    assert!(status["watermarks"][0]["held_by"].as_str().unwrap().contains(&input), "{status}");
    assert_eq!(status["tasks"][0]["node"], node.get("/v1/nodes").expect(200)["items"][0]["id"]);
    assert_eq!(node.get("/v1/pipelines").expect(200)["items"][0]["name"], "counts");

    let used =
        ["/v1/modules/mine".into(), "/v1/windows/short".into(), format!("/v1/topics/{input}")];
    for path in &used {
        assert_eq!(node.delete(path).problem(409, "\"counts\"")["used_by"], json!(["counts"]));
    }
    assert!(!world.internal_topics().is_empty());
    node.delete(COUNTS).expect(204);
    node.delete(COUNTS).problem(404, "no pipeline");
    eventually(|| world.internal_topics(), Vec::is_empty);
    assert_eq!(node.get("/v1/nodes").expect(200)["items"][0]["tasks"], json!({}));
    node.await_counts(&output, &[3]);
    used.iter().for_each(|path| drop(node.delete(path).expect(204)));
}

#[test]
fn a_change_keeps_state_unless_it_conflicts() {
    let world = World::new();
    let node = world.start("a");
    let (input, output) = (world.topic("in"), world.topic("out"));
    node.put(COUNTS, world.counting(TEN_SECONDS)).expect(201);
    node.send_at(&input, &[1, 2]);
    node.await_status("counts", |status| status["counters"]["read"] == 2);
    let first_topics = world.internal_topics();

    let copy = world.topic("copy");
    let with_copy =
        format!("{}\n[sinks.copy]\nfrom = 'count'\ntopic = '{copy}'", world.counting(TEN_SECONDS));
    assert_eq!(node.put(COUNTS, with_copy).expect(201)["revision"], 2);
    node.await_status("counts", |status| status["settled"] == true);
    node.send_at(&input, &[3, 15, 25]);
    node.await_counts(&output, &[3, 1]);
    node.await_counts(&copy, &[3, 1]);
    assert_eq!(world.internal_topics(), first_topics);

    let longer = world.counting(r#"{ tumbling = "20s" }"#);
    let problem = node.put(COUNTS, &longer).problem(409, "reset");
    assert!(problem["conflicts"][0].as_str().unwrap().contains("tumbling 20s"), "{problem}");
    assert_eq!(node.get(COUNTS).expect(200)["revision"], 2);

    assert_eq!(node.put(&format!("{COUNTS}?reset=true"), &longer).expect(201)["revision"], 3);
    node.await_counts(&output, &[3, 1, 4]);
    eventually(|| world.internal_topics(), |now| now.iter().all(|it| !first_topics.contains(it)));
}

#[test]
fn a_revision_pins_its_modules() {
    let world = World::new();
    let node = world.start("a");
    let file = world.counting(TEN_SECONDS).replace("toolkit/", "mine/");
    node.put("/v1/modules/mine", stock("toolkit")).expect(201);
    node.put(COUNTS, &file).expect(201);
    node.put("/v1/modules/mine", stock("sensor-aggregator")).expect(201);
    let problem = node.put(COUNTS, &file).problem(422, "a mistake");
    assert!(problem["errors"][0]["message"].as_str().unwrap().contains("no function \"count\""));
    node.put(&format!("{COUNTS}?pin=mine@1"), &file).expect(200);

    drop(node);
    let node = world.start("a");
    node.send_at(&world.topic("in"), &[1, 11]);
    node.await_counts(&world.topic("out"), &[1]);
    node.put("/v1/modules/mine", stock("toolkit")).expect(201);
    assert_eq!(node.put(COUNTS, &file).expect(201)["modules"], json!(["mine@3"]));
}

#[test]
fn deployments_at_once_end_in_one_revision_and_one_set_of_topics() {
    let world = World::new();
    let nodes = [world.start("a"), world.start("b")];
    let file = world.counting(TEN_SECONDS);
    // With the module compiled on both, the deployments overlap.
    for node in &nodes {
        node.put("/v1/pipelines/other", &file).problem(422, "mistake");
    }
    let mut statuses = std::thread::scope(|scope| {
        let puts = [0, 1, 0, 1]
            .map(|node| &nodes[node])
            .map(|node| scope.spawn(|| node.put(COUNTS, &file)));
        puts.map(|put| put.join().unwrap().status)
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 201]);
    eventually(|| world.internal_topics(), |topics| topics.len() == 3);
    nodes[0].send_at(&world.topic("in"), &[1, 11]);
    nodes[1].await_counts(&world.topic("out"), &[1]);
    assert_eq!(nodes[1].get(COUNTS).expect(200)["revision"], 1);
}

#[test]
fn a_halted_pipeline_says_why() {
    let world = World::new();
    let node = world.start("a");
    let file = world.counting(TEN_SECONDS);
    node.put(COUNTS, format!("on_error = 'halt'\n{file}")).expect(201);
    node.send(&world.topic("in"), [json!({"key": null, "value": {}})]);
    let status = node.await_status("counts", |status| status["state"] == "failed");
    assert!(status["cause"].as_str().unwrap().contains("key"), "{status}");

    node.put(COUNTS, file).expect(201);
    let status = node.await_status("counts", |status| status["counters"]["failed"] == 1);
    assert_eq!((&status["state"], &status["cause"]), (&json!("running"), &json!(null)));
}

#[test]
fn a_revision_that_no_longer_loads_fails_and_can_be_replaced() {
    let world = World::new();
    let file = world.counting(TEN_SECONDS);
    world.start("a").put(COUNTS, &file).expect(201);
    let spoil =
        r#"UPDATE revisions SET plan = replace(plan, '"function":"count"', '"function":"gone"')"#;
    RUNTIME.block_on(world.database.execute(spoil));

    let node = world.start("a");
    let status = node.await_status("counts", |status| status["state"] == "failed");
    assert!(status["cause"].as_str().unwrap().contains("no function \"gone\""), "{status}");
    node.put(COUNTS, format!("{file}\n# changed")).problem(409, "no function \"gone\"");
    node.put(&format!("{COUNTS}?reset=true"), &file).expect(201);
    node.await_status("counts", |status| status["state"] == "running");
}
