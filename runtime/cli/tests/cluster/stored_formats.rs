//! What each release left in Kafka, in the catalog and on disk, carried on by the present code.
//! `fixtures/README.md` describes the files.

mod capture;
mod catalog;
mod keys;
mod split;
mod topics;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use brooklet_engine::state::State;
use serde_json::{Value, json};

use self::topics::Topics;
use crate::harness::{Site, Stored, brooklet, repository, run, wait_for};

/// The pipeline's name in the fixtures. A site's is as long, so it fits the binary formats too.
const NAME: &str = "released_00000000";
const SINKS: [&str; 5] = ["long_rides", "windows", "pairs", "shifts", "zones"];

fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(repository().join("fixtures")).unwrap();
    let folders = folders.map(|folder| folder.unwrap().path());
    let releases: Vec<_> = folders.filter(|folder| folder.join("topics.json").exists()).collect();
    assert!(!releases.is_empty());
    releases
}

fn text_for(site: &Site, release: &Path, file: &str) -> String {
    fs::read_to_string(release.join(file)).unwrap().replace(NAME, &site.name)
}

fn send(site: &Site, release: &Path, file: &str) {
    site.kcat("rides", &["-P"], &text_for(site, release, file));
}

fn deploy(site: &Site, release: &Path, url: &str, flags: &[&str]) {
    deploy_changed(site, release, (url, flags), ("", ""));
}

fn deploy_changed(
    site: &Site,
    release: &Path,
    (url, flags): (&str, &[&str]),
    (from, to): (&str, &str),
) {
    fs::copy(release.join("cabs.wasm"), site.path("cabs.wasm")).unwrap();
    let file =
        site.write("pipeline.toml", text_for(site, release, "pipeline.toml").replace(from, to));
    run(brooklet(&["deploy", &file, "--server", url]).args(flags), "");
}

/// Results in a form that compares. `zones` is a table, so only each key's last value counts.
fn settled(results: impl Iterator<Item = Value>) -> Vec<String> {
    let (mut lines, mut zones) = (Vec::new(), BTreeMap::new());
    for result in results {
        let Value::String(sink) = &result["sink"] else { panic!("{result} names no sink") };
        let (key, window) = (&result["key"], &result["window"]);
        let line =
            format!("{sink} {key} {}..{} {}", window["start"], window["end"], result["value"]);
        match sink.as_str() {
            "zones" => drop(zones.insert(key.to_string(), line)),
            _ => lines.push(line),
        }
    }
    lines.extend(zones.into_values());
    lines.sort();
    lines
}

fn results_in_kafka(site: &Site) -> Vec<String> {
    let result = |sink: &str, stored: Stored| {
        let edge = |name: &str| stored.headers.get(name).map(|edge| edge.parse::<i64>().unwrap());
        let window = json!({ "start": edge("window-start"), "end": edge("window-end") });
        json!({ "sink": sink, "key": stored.key_text(), "window": window, "value": stored.json() })
    };
    let of_sink = |sink| site.read(sink).into_iter().map(move |stored| result(sink, stored));
    settled(SINKS.into_iter().flat_map(of_sink))
}

/// With `tasks`, it is rescaled before anything else.
fn goes_on_exactly(site: &Site, release: &Path, tasks: Option<u32>) {
    Topics::from_json(&text_for(site, release, "topics.json")).put_back(site);
    catalog::load(site, release);
    let node = site.start_node();
    assert_eq!(node.get("windows/minute")["definition"]["tumbling"], "1m");
    assert_eq!(node.get(&format!("topics/{}", site.topic("rides")))["partitions"], 1);
    if let Some(tasks) = tasks {
        deploy_changed(site, release, (&node.url, &[]), ("tasks = 2", &format!("tasks = {tasks}")));
        node.wait_for_status("more tasks", |status| {
            status["tasks"][tasks as usize - 1]["task"] == tasks - 1
        });
    }

    send(site, release, "3-unread.jsonl");
    let expected = text_for(site, release, "expected.records");
    let expected = settled(expected.lines().map(|line| serde_json::from_str(line).unwrap()));
    assert_eq!(node.wait_until_read(15)["failed"], 1);
    wait_for("the results", || results_in_kafka(site), |results| *results == expected);

    // A new revision takes the old state over, and approves the ride that the old one refused.
    let before = site.read("long_rides").len();
    deploy(site, release, &node.url, &["--var", "most_cents=9000"]);
    run(&mut brooklet(&["dead-letters", "redrive", &site.name, "--server", &node.url]), "");
    let revisions = node.get(&format!("pipelines/{}/revisions", site.name))["items"].take();
    assert_eq!(revisions[0]["author"], "anonymous");
    assert_eq!(node.get("audit")["items"][0]["action"], "redrive");
    let approved = site.wait_for_records("long_rides", before + 1);
    let redriven = approved.iter().find(|ride| ride.json() == 9000).unwrap();
    assert_eq!(redriven.key_text(), "C3");
    assert_eq!(redriven.headers["ridden-at"], "1700000008000");
}

#[test]
fn a_released_pipeline_goes_on_from_postgres() {
    for release in releases() {
        goes_on_exactly(&Site::new("released"), &release, None);
    }
}

#[test]
fn a_released_pipeline_goes_on_from_sqlite() {
    for release in releases() {
        let mut site = Site::new("released");
        catalog::use_sqlite(&mut site);
        goes_on_exactly(&site, &release, None);
    }
}

#[test]
fn a_released_pipeline_is_rescaled_with_every_kind_of_state() {
    for release in releases() {
        goes_on_exactly(&Site::new("released"), &release, Some(5));
    }
}

/// A node wipes a store that is over half a day old, so this opens them itself.
#[test]
fn a_released_local_store_holds_what_its_changelog_does() {
    for release in releases() {
        let copy = tempfile::tempdir().unwrap();
        run(
            Command::new("tar").arg("-xf").arg(release.join("tasks.tar.gz")).current_dir(&copy),
            "",
        );
        let stores = brooklet_store::Stores::open(copy.path(), 8 << 20).unwrap();
        let topics = Topics::from_json(&fs::read_to_string(release.join("topics.json")).unwrap());
        let mut compared = 0;
        for (task, changelog) in topics.changelogs() {
            let mut store = stores.task(&task).unwrap();
            let entries = changelog.state_at(&store.position().unwrap().checkpoint);
            let mut stored = BTreeMap::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                stored.insert(key.to_vec(), value.to_vec());
                true
            };
            store.scan(&[], &mut visit).unwrap();
            assert_eq!(stored, entries, "{task}");
            compared += entries.len();
        }
        assert!(compared > 20, "only {compared} entries");
    }
}
