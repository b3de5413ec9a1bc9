//! Makes a release's fixtures: a pipeline that is stopped with work of every kind unfinished.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::topics::Topics;
use super::{NAME, catalog, deploy, send};
use crate::harness::{Node, Site, brooklet, repository, run, wait_for};

/// What the source's stage writes. It is copied later than the rest, as if the other stages had
/// fallen behind, so that repartition messages are still on their way.
const AHEAD: [&str; 4] = [".rides", ".long_rides", ".rides.changelog", ".repartition"];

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
    let mut topics = Topics::default();
    full_names(&site).iter().for_each(|topic| topics.copy(&site, topic));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-czf"])
        .arg(release.join("tasks.tar.gz"));
    run(tar.arg("tasks").current_dir(site.path("disk/state")), "");

    send(&site, release, "2-in-flight.jsonl");
    let mut node = site.start_node_on("disk", &[]);
    node.wait_until_read(10);
    node.stop();
    for topic in full_names(&site) {
        let is_second_hand = topic.ends_with(".by_zone.repartition");
        if AHEAD.iter().any(|ending| topic.ends_with(ending)) && !is_second_hand {
            topics.copy(&site, &topic);
        }
    }
    let inboxes = topics.0.iter().filter(|(name, _)| name.ends_with(".repartition"));
    assert!(inboxes.flat_map(|(_, partitions)| partitions).any(|inbox| !inbox.records.is_empty()));

    keep("topics.json", serde_json::to_string_pretty(&topics).unwrap() + "\n");
    keep("postgres.sql", catalog::dump(&site, release));
    keep("sqlite.sql", sqlite.replace(&its_generation, &generation(&site)));
    let parts = ["1-handled.jsonl", "2-in-flight.jsonl", "3-unread.jsonl"];
    let input = parts.map(|part| fs::read_to_string(release.join(part)).unwrap()).concat();
    let mut whole = brooklet(&["run", "--input", "-", "--input-format", "json"]);
    keep("expected.records", run(whole.args(["--output-format", "records"]).arg(release), &input));
}
