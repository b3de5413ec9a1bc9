//! Pipelines that read up to an end, and finish.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Node, Process, Site, an_hour_ago, brooklet, record, run};

/// Counts by a field, so that the results come from a second stage, and then counts those.
fn counts(site: &Site, source: &str) -> String {
    let file = site.pipeline(&format!(
        "tasks = 4
        sources.in = {{ topic = '${{site}}.in', grace = '1s', {source} }}
        steps.windows = {{ from = 'in', key = 'shop', aggregate = 'toolkit/count', window.tumbling = '10s' }}
        steps.all = {{ from = 'windows', global = true, aggregate = 'toolkit/count' }}
        sinks.out = {{ from = 'windows', topic = '${{site}}.out' }}
        sinks.all = {{ from = 'all', topic = '${{site}}.all' }}"
    ));
    site.write("pipeline.toml", file)
}

/// Ten records a second. Of the topic's three partitions, one stays empty.
fn send(site: &Site, start: i64, numbers: std::ops::Range<i64>) {
    let sale = |number: i64| {
        let value = json!({ "shop": number % 5 }).to_string();
        record("k", start + number * 100, value).on_partition(number as i32 % 2)
    };
    site.produce("in", numbers.map(sale));
}

fn deploy_until_finished(node: &Node, file: &str) -> String {
    run(&mut brooklet(&["deploy", file, "--until-finished", "--server", &node.url]), "")
}

/// How many windows have each count.
fn windows_by_count(site: &Site) -> BTreeMap<u64, usize> {
    let mut windows = BTreeMap::new();
    for result in site.read("out") {
        *windows.entry(result.json()["count"].as_u64().unwrap()).or_default() += 1;
    }
    windows
}

#[test]
fn the_latest_end_is_fixed_at_deployment_and_all_is_written_once_it_has_finished() {
    let (site, start) = (Site::new("latest"), an_hour_ago() / 10_000 * 10_000);
    site.create_topic("in", 3, &[]);
    send(&site, start, 0..1050);
    let (file, mut node) = (counts(&site, "end = 'latest'"), site.start_node());
    let text = std::fs::read(&file).unwrap();
    node.put(&format!("pipelines/{}", site.name), "application/toml", &text);
    node.kill();
    send(&site, start, 1050..2000);

    let mut node = site.start_node();
    assert!(deploy_until_finished(&node, &file).contains("has finished: 1050 read"));
    assert_eq!(windows_by_count(&site), [(20, 50), (10, 5)].into());
    assert_eq!(site.read_table("all")["all"]["count"], 55);

    node.stop();
    let status =
        site.start_node().wait_for_status("it to be finished", |it| it["state"] == "finished");
    assert_eq!([&status["lag"], &status["counters"]["read"]], [0, 1050]);
    assert_eq!(site.read("out").len(), 55);
}

#[test]
fn a_stretch_of_the_past_is_read_between_its_start_and_its_end() {
    let (site, start) = (Site::new("stretch"), an_hour_ago() / 10_000 * 10_000);
    site.create_topic("in", 3, &[]);
    send(&site, start, 0..2000);
    let file = counts(&site, &format!("start = {}, end = {}", start + 20_000, start + 65_000));
    let node = site.start_node();
    deploy_until_finished(&node, &file);
    assert_eq!(windows_by_count(&site), [(20, 20), (10, 5)].into());
    let status = node.status();
    assert_eq!(status["steps"]["in"]["given"], 450);
    assert_eq!([&status["state"], &status["lag"]], [&Value::from("finished"), &0.into()]);
}

#[test]
fn waiting_for_a_pipeline_without_an_end_is_refused() {
    let site = Site::new("endless");
    let file = counts(&site, "end = 'never'");
    let mut deploy = Process::start(&mut brooklet(&["deploy", &file, "--until-finished"]), "");
    assert!(!deploy.wait().success() && deploy.stderr().contains("it would never finish"));
}
