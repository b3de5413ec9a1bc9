//! Nodes: starting, sharing work, and outliving their services.

use std::collections::BTreeSet;

use brooklet_kafka::Cluster;
use brooklet_server::{Error, Node, NodeConfig, Tokens};
use serde_json::Value;

use crate::harness::{RUNTIME, TEN_SECONDS, TOKEN, TestNode, World, eventually};
use crate::relay::Relay;

fn node_ids(node: &TestNode) -> Vec<Value> {
    let nodes = node.get("/v1/nodes").expect(200);
    nodes["items"].as_array().unwrap().iter().map(|node| node["id"].clone()).collect()
}

#[test]
fn a_data_directory_is_one_node() {
    let world = World::new();
    let refusal = |config| RUNTIME.block_on(Node::start(config)).err().unwrap();
    let node = world.start("a");
    let ids = node_ids(&node);
    assert!(matches!(
        refusal(world.config("a")),
        Error::DataDir(brooklet_control::data_dir::DataDirError::InUse(_))
    ));
    let taken = NodeConfig { listen: node.address, ..world.config("b") };
    assert!(matches!(refusal(taken), Error::Listen { .. }));
    // On the locked directory, so that nothing would be bound even if this check were lost.
    let exposed = NodeConfig { listen: ([0, 0, 0, 0], 0).into(), ..world.config("a") };
    assert!(matches!(refusal(exposed), Error::NotLoopback(_)));
    drop(node);
    assert_eq!(node_ids(&world.start("a")), ids);
}

#[test]
fn a_node_is_listed_by_the_address_that_it_advertises() {
    let world = World::new();
    let advertise = Some("localhost:7071".into());
    let _tunnelled = TestNode::start(NodeConfig { advertise, ..world.config("a") });
    let plain = world.start("b");
    let addresses = || {
        let nodes = plain.get("/v1/nodes").expect(200);
        let nodes = nodes["items"].as_array().unwrap().iter();
        nodes.map(|node| node["address"].as_str().unwrap().into()).collect::<BTreeSet<String>>()
    };
    let expected = [plain.address.to_string(), "localhost:7071".into()];
    assert_eq!(eventually(addresses, |addresses| addresses.len() == 2), expected.into());
}

#[test]
fn any_node_shows_the_whole_cluster() {
    let world = World::new();
    let (first, second) = (world.start("a"), world.start("b"));
    let file = world.counting(TEN_SECONDS).replacen("partitions = 1", "partitions = 2", 1);
    first.put("/v1/pipelines/counts", file).expect(201);
    let runs = |status: &Value| status["state"] == "running";
    for node in [&first, &second] {
        node.await_status("counts", |it| {
            runs(it) && it["tasks"][0]["node"] != it["tasks"][1]["node"]
        });
        assert_eq!(node_ids(node).len(), 2);
    }
    drop(first);
    let ids = node_ids(&second);
    assert_eq!(ids.len(), 1);
    let status = second.await_status("counts", runs);
    assert_eq!([&status["tasks"][0]["node"], &status["tasks"][1]["node"]], [&ids[0]; 2]);
}

#[test]
fn pipelines_outlive_the_database() {
    let world = World::new();
    let (relay, postgres, database) = Relay::for_database(&world.database.url);
    let config = NodeConfig { database, ..world.config("a") };
    let starting = std::thread::spawn(|| TestNode::start(config));
    eventually(|| relay.refused(), |&refused| refused > 0);
    relay.lead_to(&postgres);
    let node = starting.join().unwrap();

    node.put("/v1/pipelines/counts", world.counting(TEN_SECONDS)).expect(201);
    node.await_status("counts", |status| status["state"] == "running");
    node.get("/readyz").expect(200);
    relay.cut();
    node.get("/readyz").problem(503, "database");
    node.get("/v1/pipelines").problem(503, "database");
    assert!(node.get("/").expect(503).as_str().unwrap().contains("cannot be shown"));
    node.get("/healthz").expect(200);
    node.send_at(&world.topic("in"), &[1, 2, 11]);
    node.await_counts(&world.topic("out"), &[2]);

    relay.lead_to(&postgres);
    world.start("b").delete("/v1/pipelines/counts").expect(204);
    let tasks = || node.get("/v1/nodes").body["items"][0]["tasks"].clone();
    eventually(tasks, |tasks| *tasks == serde_json::json!({}));
}

#[test]
fn a_node_without_kafka_starts_but_is_not_ready() {
    let world = World::new();
    let nowhere = Relay::new();
    let cluster = Cluster::connect(&nowhere.address.to_string(), Default::default()).unwrap();
    let tokens = Some(Tokens::new(TOKEN, None).unwrap());
    let node = TestNode::start(NodeConfig { cluster, tokens, ..world.config("a") });
    node.get("/healthz").expect(200);
    node.get("/readyz").problem(503, &format!("Kafka at {}", nowhere.address));
    let stranger = node.call_as(None, "GET", "/readyz", b"").expect(503);
    assert_eq!(stranger["detail"], "Kafka does not answer");
    node.put("/v1/pipelines/counts", world.counting(TEN_SECONDS)).problem(503, "Kafka");
    node.get("/v1/pipelines/counts").problem(404, "no pipeline");
}
