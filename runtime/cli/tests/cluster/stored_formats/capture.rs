//! Makes a release's fixtures: a pipeline that is stopped with work of every kind unfinished.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::topics::Topics;
use super::{NAME, catalog, deploy, send};
use crate::harness::{Node, Site, brooklet, repository, run, wait_for};

/// A site whose name is the fixtures' own, as a local store cannot be given another afterwards.
fn named_site() -> Site {
    let mut site = Site::new("released");
    site.name = NAME.into();
    let topics = full_names(&site);
    let topics: Vec<_> = topics.iter().map(String::as_str).collect();
    if !topics.is_empty() {
        site.administer(async |admin, options| {
            admin.delete_topics(&topics, options).await.unwrap()
        });
    }
    wait_for("old topics to go", || site.topics(), |topics| topics.is_empty());
    site
}

/// Changelogs come before their repartition topics.
fn full_names(site: &Site) -> Vec<String> {
    let full = |name: String| if name.contains(NAME) { name } else { site.topic(&name) };
    site.topics().into_iter().map(full).collect()
}

fn generation(site: &Site) -> String {
    let changelog = site.topics().into_iter().find(|name| name.ends_with(".changelog")).unwrap();
    changelog.split('.').nth(2).unwrap().into()
}

fn start(site: &Site, release: &Path) -> Node {
    let node = site.start_node_on("disk", &[]);
    node.put("windows/minute", "application/json", br#"{"tumbling": "1m"}"#);
    node.put(&format!("topics/{NAME}.rides"), "application/json", br#"{"partitions": 1}"#);
    deploy(site, release, &node.url, &[]);
    node
}

/// A worker hands messages to its own tasks in memory, so only those for a dead node's tasks stay in
/// Kafka. Returns the disk of the node that sent them.
fn send_in_flight(site: &Site, release: &Path) -> &'static str {
    run(Command::new("mkdir").arg(site.path("copy")), "");
    run(Command::new("cp").arg("-a").arg(site.path("disk/state")).arg(site.path("copy")), "");
    let mut nodes = ["disk", "copy"].map(|disk| (disk, site.start_node_on(disk, &[])));
    nodes.iter().for_each(|(_, node)| node.wait_for_owners(2));
    let status = nodes[0].1.status();
    let is_source = |task: &&Value| task["stage"] == "rides" && task["task"] == 0;
    let owner = &status["tasks"].as_array().unwrap().iter().find(is_source).unwrap()["node"];
    nodes.sort_by_key(|(_, node)| node.process.stderr().contains(&format!("node={owner}")));
    let [(_, mut receiver), (disk, mut sender)] = nodes;
    receiver.kill();
    send(site, release, "2-in-flight.jsonl");
    sender.wait_for_status("the input to be read", |status| status["counters"]["read"] == 10);
    sender.stop();
    disk
}

#[test]
#[ignore = "this writes fixtures, and fixtures/make runs it"]
fn make() {
    let release = &repository().join("fixtures").join(env!("CARGO_PKG_VERSION"));
    let keep = |file: &str, text: String| fs::write(release.join(file), text).unwrap();

    let mut site = named_site();
    catalog::use_sqlite(&mut site);
    start(&site, release).stop();
    let (sqlite, its_generation) = (catalog::dump(&site, release), generation(&site));

    let site = named_site();
    let mut node = start(&site, release);
    send(&site, release, "1-handled.jsonl");
    node.wait_until_read(8);
    site.wait_for_records("zones", 3);
    node.stop();
    let disk = site.path(send_in_flight(&site, release));
    let mut topics = Topics::default();
    full_names(&site).iter().for_each(|topic| topics.copy(&site, topic));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-czf"])
        .arg(release.join("tasks.tar.gz"));
    run(tar.arg("tasks").current_dir(disk.join("state")), "");
    let inboxes = topics.0.iter().filter(|(name, _)| name.ends_with(".repartition"));
    let inboxes = serde_json::to_string(&Vec::from_iter(inboxes)).unwrap();
    assert!(inboxes.contains("cents"), "no ride is on its way; make the fixtures again");

    keep("topics.json", serde_json::to_string_pretty(&topics).unwrap() + "\n");
    keep("postgres.sql", catalog::dump(&site, release));
    keep("sqlite.sql", sqlite.replace(&its_generation, &generation(&site)));
    let parts = ["1-handled.jsonl", "2-in-flight.jsonl", "3-unread.jsonl"];
    let input = parts.map(|part| fs::read_to_string(release.join(part)).unwrap()).concat();
    let mut whole = brooklet(&["run", "--input", "-", "--input-format", "json"]);
    keep("expected.records", run(whole.args(["--output-format", "records"]).arg(release), &input));
}
