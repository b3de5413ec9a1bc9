//! Changes that meet, changes that are refused, and a failed pipeline's way back.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{RUNTIME, TEN_SECONDS, TestNode, World, eventually, stock};

const COUNTS: &str = "/v1/pipelines/counts";

fn act(node: &TestNode, action: &str) -> crate::harness::Reply {
    node.post(&format!("{COUNTS}/{action}"), "")
}

#[track_caller]
fn revisions(node: &TestNode, query: &str) -> Value {
    node.get(&format!("{COUNTS}/revisions{query}")).expect(200)
}

#[test]
fn different_deployments_at_once_end_in_one_revision_on_every_node() {
    let world = World::new();
    let nodes = [world.start("a"), world.start("b")];
    let file = world.counting(TEN_SECONDS).replacen("partitions = 1", "partitions = 2", 1);
    nodes[0].put(COUNTS, format!("{file}\n[vars]")).expect(201);
    let shared =
        |it: &Value| it["settled"] == true && it["tasks"][0]["node"] != it["tasks"][1]["node"];
    nodes[1].await_status("counts", shared);
    let send = |second: i64| {
        let time = crate::harness::start_time() + second * 1000;
        let record = |p| json!({"key": format!("k{p}"), "time": time, "value": {}, "partition": p});
        nodes[0].send(&world.topic("in"), [0, 1].map(record));
    };
    send(1);
    nodes[0].await_status("counts", |status| status["counters"]["read"] == 2);

    // Each has a sink of its own, which shows whose code runs in the end.
    let rivals = [0, 1, 2, 3].map(|rival| {
        let topic = world.topic(&format!("rival{rival}"));
        (format!("{file}\n[sinks.rival]\nfrom = 'count'\ntopic = '{topic}'"), topic)
    });
    let made = std::thread::scope(|scope| {
        let puts = [0, 1, 2, 3].map(|rival| {
            let (node, file) = (&nodes[rival % 2], &rivals[rival].0);
            scope.spawn(move || node.put(COUNTS, file).expect(201))
        });
        puts.map(|put| put.join().unwrap()["revision"].as_u64().unwrap())
    });
    assert_eq!(BTreeSet::from(made), BTreeSet::from([2, 3, 4, 5]));
    let (winner, topic) = &rivals[made.iter().position(|revision| *revision == 5).unwrap()];
    for node in &nodes {
        assert_eq!(node.await_status("counts", shared)["running_revision"], 5);
        assert_eq!(&revisions(node, "")["items"][0]["text"], winner);
    }
    send(2);
    send(11);
    nodes[1].await_counts(topic, &[2, 2]);
    for (_, loser) in rivals.iter().filter(|(_, other)| other != topic) {
        nodes[1].await_counts(loser, &[]);
    }
    nodes[0].await_status("counts", |it| {
        it["steps"]["rival"]["given"] == 2 && it["steps"]["events"]["given"] == 6
    });
}

#[test]
fn every_refusal_gives_its_reason_and_the_history_tells_what_changed() {
    let world = World::new();
    let node = world.start("a");
    for action in ["pause", "resume", "rollback", "reset", "dead-letters/redrive"] {
        act(&node, action).problem(404, "no pipeline \"counts\"");
        act(&node, &format!("{action}?hurry=true")).problem(400, "unknown parameter");
        node.post(&format!("{COUNTS}/{action}"), r#"{"to": 1}"#).problem(400, "takes no body");
    }
    node.get(&format!("{COUNTS}/revisions")).problem(404, "no pipeline");

    let file = world.counting(TEN_SECONDS);
    node.put("/v1/modules/mine", stock("toolkit")).expect(201);
    node.put(COUNTS, file.replace("toolkit/", "mine/")).expect(201);
    act(&node, "rollback").problem(409, "only one revision");
    act(&node, "rollback?to=2").problem(404, "no revision 2; its latest is 1");
    act(&node, "rollback?to=18446744073709551615").problem(404, "no revision");
    act(&node, "rollback?to=0").problem(400, "a revision's number");
    act(&node, "reset?to=999999999999999999").problem(400, "RFC 3339");
    act(&node, "resume?skip_lost=yes").problem(400, "true or false");

    node.put(COUNTS, &file).expect(201);
    assert_eq!(act(&node, "rollback?to=2").expect(200)["revision"], 2);
    node.delete("/v1/modules/mine").expect(204);
    act(&node, "rollback").problem(409, "mine@1, which has since been deleted");
    node.put("/v1/modules/mine", stock("sensor-aggregator")).expect(201);
    act(&node, "rollback").problem(409, "mine@1, which has since been deleted");

    let longer = world.counting(r#"{ tumbling = "20s" }"#);
    node.put(&format!("{COUNTS}?reset=true"), longer).expect(201);
    let problem = act(&node, "rollback").problem(409, "revision 3 cannot be kept");
    assert!(problem["conflicts"][0].as_str().unwrap().contains("tumbling 10s"), "{problem}");

    let page = revisions(&node, "?limit=2");
    let diff = |index: usize| page["items"][index]["diff"].as_str().unwrap();
    assert_eq!((&page["items"][0]["reset"], &page["next"]), (&json!(true), &json!("2")));
    assert!(diff(0).starts_with("--- 2/pipeline\n+++ 3/pipeline\n@@ "), "{page}");
    assert!(diff(0).contains("+               window = { tumbling = \"20s\" }\n"), "{page}");
    assert!(diff(1).contains("\n-module mine@1 (") && diff(1).contains("\n+module toolkit@1 ("));
    let last = revisions(&node, "?after=2");
    let first = &last["items"][0];
    assert_eq!(
        [&first["modules"], &first["diff"], &last["next"]],
        [&json!(["mine@1"]), &Value::Null, &Value::Null]
    );

    // More than the server reads at a time.
    for edit in 4..=20 {
        node.put(COUNTS, format!("{}\n# {edit}", world.counting(r#"{ tumbling = "20s" }"#)))
            .expect(201);
    }
    let page = revisions(&node, "");
    let items = page["items"].as_array().unwrap();
    assert!(items.iter().map(|it| it["revision"].as_u64().unwrap()).eq((1..=20).rev()), "{page}");
    assert!(items[..19].iter().all(|it| it["diff"] != "" && it["diff"].is_string()));
    assert_eq!(page["next"], Value::Null);
}

#[test]
fn deploying_the_same_file_or_resuming_starts_a_failed_pipeline_again() {
    let world = World::new();
    let file = world.counting(TEN_SECONDS);
    world.start("a").put(COUNTS, &file).expect(201);
    let rename = |from: &str, to: &str| {
        let [from, to] = [from, to].map(|name| format!("'\"function\":{name:?}'"));
        let change = format!("UPDATE revisions SET plan = replace(plan, {from}, {to})");
        RUNTIME.block_on(world.database.execute(&change));
    };
    let fail_to_load = || {
        rename("count", "gone");
        let node = world.start("a");
        let status = node.await_status("counts", |status| status["state"] == "failed");
        assert!(status["cause"].as_str().unwrap().contains("cannot run it"), "{status}");
        rename("gone", "count");
        node
    };
    let await_running = |node: TestNode| {
        let look = || node.get(COUNTS).expect(200);
        let status = eventually(look, |it| it["settled"] == true || it["state"] == "failed");
        assert_eq!((&status["state"], &status["revision"]), (&json!("running"), &json!(1)));
    };

    let node = fail_to_load();
    node.put(COUNTS, &file).expect(200);
    await_running(node);
    let node = fail_to_load();
    act(&node, "resume").expect(200);
    await_running(node);
}
