//! Modules, functions, topics and windows.

use brooklet_sandbox::{sha256, stock::MODULES};
use serde_json::{Value, json};

use crate::database::Database;
use crate::harness::{TestNode, World, start_time, stock};

fn all_pages(node: &TestNode, list: &str, limit: usize) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), String::new());
    loop {
        let page = node.get(&format!("/v1/{list}?limit={limit}&after={after}")).expect(200);
        assert!(page["items"].as_array().unwrap().len() <= limit);
        items.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { return items };
        after = next.into();
    }
}

#[test]
fn modules_have_versions_and_stock_ones_stay() {
    let world = World::new();
    let node = world.start("a");
    let (sensors, toolkit) = (stock("sensor-aggregator"), stock("toolkit"));

    let first = node.put("/v1/modules/mine", sensors).expect(201);
    assert_eq!((&first["version"], &first["sha256"]), (&json!(1), &json!(sha256(sensors))));
    assert_eq!(first["functions"][0]["name"], "summary");
    assert_eq!(first["functions"][0]["kind"], "aggregate");
    assert_eq!(node.put("/v1/modules/mine", sensors).expect(200), first);
    assert_eq!(node.put("/v1/modules/mine", toolkit).expect(201)["version"], 2);
    assert_eq!(node.get("/v1/modules/mine?version=1").expect(200), first);
    node.get("/v1/modules/mine?version=3").problem(404, "mine@3");

    let modules = all_pages(&node, "modules", 2);
    assert_eq!(modules.len(), MODULES.len() + 1);
    assert_eq!(modules.iter().filter(|module| module["stock"] == true).count(), MODULES.len());
    let functions = all_pages(&node, "functions", 3);
    let declared = modules.iter().map(|module| module["functions"].as_array().unwrap().len());
    assert_eq!(functions.len(), declared.sum::<usize>());
    assert_eq!(functions, all_pages(&node, "functions", 1000));

    node.put("/v1/modules/toolkit", sensors).problem(409, "stock module");
    node.delete("/v1/modules/toolkit").problem(409, "stock module");
    node.delete("/v1/modules/mine").expect(204);
    node.get("/v1/modules/mine").problem(404, "no module");
    node.delete("/v1/modules/mine").problem(404, "no module");

    drop(node);
    assert_eq!(world.start("a").get("/v1/modules/toolkit").expect(200)["version"], 1);
}

#[test]
fn topics_are_created_and_carry_records() {
    let world = World::new();
    let node = world.start("a");
    let topic = world.topic("t");
    let (path, records) = (format!("/v1/topics/{topic}"), format!("/v1/topics/{topic}/records"));
    node.get(&records).problem(404, "Kafka has no topic");
    let spec = r#"{"partitions": 3, "config": {"retention.ms": -1}}"#;
    let created = node.put(&path, spec).expect(201);
    assert_eq!(created["config"], json!({"retention.ms": "-1"}));
    assert_eq!(node.put(&path, spec).expect(200), created);
    assert_eq!(all_pages(&node, "topics", 5), [created]);
    assert_eq!(world.cluster.topics().unwrap()[&topic], 3);

    let mistaken = "{\"value\": 1}\n\nnot JSON\n{\"value\": 1, \"partition\": 3}";
    let problem = node.post(&records, mistaken).problem(422, "nothing was written");
    assert_eq!(
        (&problem["errors"][0]["line"], &problem["errors"][1]["line"]),
        (&json!(3), &json!(4))
    );
    let time = start_time();
    let mut sent = [
        json!({"partition": 2, "key": "a", "time": time, "value": {"n": 1}, "headers": {"h": "x"}}),
        json!({"partition": 2, "key": null, "time": time + 1, "text": "plain"}),
        json!({"partition": 2, "key": "a", "time": time + 2, "value": null}),
    ];
    node.send(&topic, sent.clone());
    (0..).zip(&mut sent).for_each(|(offset, record)| record["offset"] = json!(offset));
    assert_eq!(node.get(&records).expect(200)["items"], json!(sent));
    assert_eq!(node.get(&format!("{records}?limit=1")).expect(200)["items"], json!(sent[2..]));

    node.delete(&path).expect(204);
    node.get(&path).problem(404, "no registered topic");
    assert_eq!(node.put(&path, "").expect(201)["partitions"], 3);
    let unknown_setting = r#"{"config": {"retention.years": 1}}"#;
    node.put(&format!("{path}2"), unknown_setting).problem(422, "retention.years");
}

#[test]
fn windows_are_registered_on_sqlite_too() {
    let world = World::on(Database::sqlite());
    let node = world.start("a");
    node.put("/v1/windows/w", r#"{"tumbling": "1s"}"#).expect(201);
    let changed = node.put("/v1/windows/w", r#"{"hopping": "1m", "every": "5s"}"#).expect(200);
    assert_eq!(changed["definition"], json!({"hopping": "1m", "every": "5s"}));
    let problem = node.put("/v1/windows/w", r#"{"tumbling": "soon"}"#).problem(422, "mistake");
    assert!(problem["errors"][0]["message"].as_str().unwrap().contains("soon"));
    assert_eq!(node.get("/v1/windows/w").expect(200), changed);
    assert_eq!(all_pages(&node, "windows", 1), [changed]);
    node.delete("/v1/windows/w").expect(204);
    node.get("/v1/windows/w").problem(404, "no registered window");
}
