//! Pipelines that release 0.1.0 left running with two states for the key `A`, whose rides of 1 and 2
//! cents were in two partitions. `B` had one of 4 cents.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::topics::Topics;
use super::{catalog, deploy_changed, text_for};
use crate::commands::assert_has;
use crate::harness::{Node, Site, record, repository, wait_for};

fn take_over(sample: &str) -> (Site, PathBuf, Node) {
    let (mut site, sample) =
        (Site::new("released"), repository().join("fixtures/0.1.0-split").join(sample));
    catalog::use_sqlite(&mut site);
    Topics::from_json(&text_for(&site, &sample, "topics.json")).put_back(&site);
    catalog::load(&site, &sample);
    let node = site.start_node();
    (site, sample, node)
}

fn send(site: &Site, key: &str, (at, cents): (i64, u32), partition: i32) {
    let ride = json!({ "at": 1_700_000_000_000 + at, "cents": cents }).to_string();
    site.produce("rides", [record(key, 1_700_000_000_000 + at, ride).on_partition(partition)]);
}

#[track_caller]
fn assert_cents(site: &Site, sink: &str, expected: &Value) {
    let cents = || {
        let rows = site.read_table(sink).into_iter().filter(|(key, _)| key != "Z");
        rows.map(|(key, takings)| (key, takings["cents"].clone())).collect::<Value>()
    };
    wait_for(sink, cents, |cents| cents == expected);
}

fn assert_goes_on_merged(site: &Site) {
    send(site, "A", (50_000, 8), 1);
    (0..2).for_each(|partition| send(site, "Z", (200_000, 0), partition));
    ["totals", "minutes"]
        .into_iter()
        .for_each(|sink| assert_cents(site, sink, &json!({ "A": 11, "B": 4 })));
    assert_eq!(site.read("minutes").len(), 2);
}

#[test]
fn a_keys_states_are_merged_unasked_and_can_then_be_rescaled() {
    let (site, sample, node) = take_over("merging");
    assert_cents(&site, "totals", &json!({ "A": 3, "B": 4 }));
    deploy_changed(&site, &sample, (&node.url, &[]), ("tasks = 2", "tasks = 3"));
    assert_goes_on_merged(&site);
}

#[test]
fn states_that_do_not_merge_name_their_key_and_the_way_on() {
    let (site, sample, node) = take_over("process");
    let status = node.wait_for_notice("could not be moved");
    assert_has(&status["notices"].to_string(), &[r#"the key \"A\""#, "--drop-state shift"]);
    deploy_changed(&site, &sample, (&node.url, &["--drop-state", "shift"]), ("", ""));
    assert_goes_on_merged(&site);
}
