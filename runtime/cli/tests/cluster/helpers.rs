//! A worker that is behind, and the free cores of its node.

use std::collections::BTreeMap;

use crate::harness::{Node, Site, an_hour_ago, record, wait_for};

const KEYS: usize = 50;
const BACKLOG: usize = 200_000;

/// How often the node's one helper has gone to sleep, once it is asleep.
fn helpers_sleeps(node: &Node) -> u64 {
    let sleeps = |status: String| -> Option<u64> {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        field("Name:").filter(|name| *name == "helper")?;
        field("State:").filter(|state| state.starts_with('S'))?;
        field("voluntary_ctxt_switches:")?.parse().ok()
    };
    let status = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("status"));
    let look = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", node.process.id())).unwrap();
        threads.flatten().flat_map(status).find_map(sleeps)
    };
    wait_for("the helper to sleep", look, Option::is_some).unwrap()
}

/// Counts a backlog by a field, and says whether helpers took part.
fn is_helped(label: &str, threads: &str) -> bool {
    let site = Site::new(label);
    site.create_topic("in", 4, &[]);
    let start = an_hour_ago();
    let reading = |number: usize| {
        let value = format!(r#"{{"k":"{}"}}"#, number % KEYS);
        record("any", start, value).on_partition((number / KEYS % 4) as i32)
    };
    site.produce("in", (0..BACKLOG).map(reading));
    let mut node = site.start_node_on("disk", &["--threads", threads]);
    let before = helpers_sleeps(&node);
    node.deploy(&site.pipeline(
        "sources.in.topic = '${site}.in'\n\
         steps.count = { from = 'in', key = 'k', aggregate = 'toolkit/count' }\n\
         sinks.out = { from = 'count', topic = '${site}.out' }",
    ));
    node.wait_until_read(BACKLOG);
    let totals = || {
        let results = site.kcat("out", &["-Ceq"], "");
        let results = results.lines().map(|line| serde_json::from_str(line).unwrap());
        let total = |it: serde_json::Value| (it["key"].to_string(), it["count"].as_u64());
        BTreeMap::from_iter(results.map(total)).into_values().collect::<Vec<_>>()
    };
    let wanted = [Some((BACKLOG / KEYS) as u64); KEYS];
    wait_for("the totals", totals, |totals| *totals == wanted);

    let log = node.process.stderr();
    assert_eq!(log.matches("running a task").count(), 8, "a task moved: {log}");
    let after = helpers_sleeps(&node);
    node.stop();
    after > before
}

#[test]
fn a_backlog_is_shared_with_free_cores_and_no_task_moves() {
    assert!(is_helped("helped", "2"));
}

#[test]
fn a_node_that_is_given_one_core_lends_none() {
    assert!(!is_helped("unhelped", "1"));
}
