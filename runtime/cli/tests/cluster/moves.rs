//! Rescaling and reshaping a pipeline that runs.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::{assert_has, failure};
use crate::harness::{Node, Site, an_hour_ago, brooklet, record, run, wait_for};

const KEYS: i64 = 60;
const SHOPS: i64 = 5;
/// Records are 10 ms apart, so a window of 6 s has this many.
const PER_WINDOW: i64 = 600;

fn deploy(site: &Site, node: &Node, body: &str, flags: &[&str]) -> String {
    let file = site.write("pipeline.toml", site.pipeline(body));
    run(brooklet(&["deploy", &file, "--server", &node.url]).args(flags), "")
}

fn refusal(site: &Site, node: &Node, body: &str) -> String {
    failure(&["deploy", &site.write("pipeline.toml", site.pipeline(body)), "--server", &node.url])
}

fn send(site: &Site, start: i64, numbers: std::ops::Range<i64>) {
    let sale = |n: i64| {
        record(
            &format!("k{}", n % KEYS),
            start + 10 * n,
            json!({ "n": n, "shop": n % SHOPS }).to_string(),
        )
    };
    site.produce("in", numbers.map(sale));
}

/// Writes on from `sent` until `running` is dropped and a window is whole, and returns how many in all.
fn keep_sending(site: &Site, start: i64, mut sent: i64, running: &mpsc::Receiver<()>) -> i64 {
    while running.try_recv() == Err(TryRecvError::Empty) || sent % PER_WINDOW != 0 {
        assert!(sent < 300_000, "the changes take too long");
        send(site, start, sent..sent + KEYS);
        sent += KEYS;
        std::thread::sleep(Duration::from_millis(40));
    }
    sent
}

fn tasks_by_stage(node: &Node) -> BTreeMap<String, usize> {
    let mut tasks = BTreeMap::new();
    for task in node.status()["tasks"].as_array().unwrap() {
        *tasks.entry(task["stage"].as_str().unwrap().into()).or_default() += 1;
    }
    tasks
}

/// Each window's count, by its number and its key.
fn windows(site: &Site, topic: &str, start: i64) -> Vec<(i64, String, i64)> {
    let of = |result: Value| {
        let number = (result["windowStart"].as_i64().unwrap() - start) / (10 * PER_WINDOW);
        (number, result["key"].as_str().unwrap().into(), result["count"].as_i64().unwrap())
    };
    let mut windows = Vec::from_iter(site.read(topic).iter().map(|result| of(result.json())));
    windows.sort_unstable();
    windows
}

fn whole_windows(numbers: std::ops::Range<i64>, keys: &[String]) -> Vec<(i64, String, i64)> {
    let each = PER_WINDOW / keys.len() as i64;
    let mut windows =
        Vec::from_iter(numbers.flat_map(|it| keys.iter().map(move |key| (it, key.clone(), each))));
    windows.sort_unstable();
    windows
}

const SALES: &str = "
    sources.sales = { topic = '${site}.in', grace = '0s', on_idle = 'wait' }
    steps.windows = { from = 'sales', aggregate = 'toolkit/count', window.tumbling = '6s' }
    sinks.windows = { from = 'windows', topic = '${site}.windows' }";
const TOTAL: &str = "
    steps.total = { from = 'sales', aggregate = 'toolkit/stats', params.field = 'n' }
    sinks.totals = { from = 'total', topic = '${site}.totals' }";
const RENAMED: &str = "
    steps.lifetime = { was = 'total', from = 'sales', aggregate = 'toolkit/stats', params.field = 'n' }
    sinks.totals = { from = 'lifetime', topic = '${site}.totals' }";
const BY_SHOP: &str = "
    steps.by_shop = { from = 'sales', key = 'shop', aggregate = 'toolkit/count' }
    sinks.by_shop = { from = 'by_shop', topic = '${site}.by_shop' }";
const ADDED: &str = "
    sources.refunds = { topic = '${site}.refunds' }
    steps.refunded = { from = 'refunds', key = 'shop', aggregate = 'toolkit/count' }
    sinks.refunded = { from = 'refunded', topic = '${site}.refunded' }
    steps.shops = { from = 'sales', key = 'shop', aggregate = 'toolkit/count', window.tumbling = '6s' }
    sinks.shops = { from = 'shops', topic = '${site}.shops' }";

#[test]
fn a_pipeline_changes_its_shape_under_load_with_its_older_input_gone() {
    let (site, start) = (Site::new("reshape"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    site.create_topic("refunds", 3, &[]);
    site.produce(
        "refunds",
        (0..50).map(|n| record("any", start, json!({ "shop": n % SHOPS }).to_string())),
    );
    let nodes = [site.start_node(), site.start_node()];
    deploy(&site, &nodes[0], &[SALES, TOTAL, BY_SHOP].concat(), &[]);
    nodes[0].wait_for_owners(2);
    send(&site, start, 0..900);
    nodes[0].wait_until_read(900);
    let read = site.read("in");
    for partition in 0..2 {
        let end = read.iter().filter(|record| record.partition == partition).count();
        site.delete_records_of(&site.topic("in"), partition, end as i64);
    }

    let sent = std::thread::scope(|scope| {
        let (site, (running, still_running)) = (&site, mpsc::channel());
        let load = scope.spawn(move || keep_sending(site, start, 900, &still_running));
        let goes_on = |topic: &str| site.wait_for_records(topic, site.read(topic).len() + 1);
        site.grow("in", 6);
        goes_on("windows");
        assert_eq!(tasks_by_stage(&nodes[0])["sales.keyed"], 2);
        for (node, tasks) in nodes.iter().zip([8, 3]) {
            deploy(site, node, &[&format!("tasks = {tasks}"), SALES, TOTAL, BY_SHOP].concat(), &[]);
            // Some tasks have no owner while the second node joins the new group.
            wait_for(
                "the new tasks",
                || tasks_by_stage(node),
                |it| !it.is_empty() && it.values().all(|count| *count == tasks),
            );
            goes_on("windows");
        }
        deploy(site, &nodes[0], &["tasks = 3", SALES, TOTAL, BY_SHOP, ADDED].concat(), &[]);
        goes_on("shops");
        let last = ["tasks = 3", SALES, RENAMED, ADDED].concat();
        assert_has(&refusal(site, &nodes[1], &last), &["\"by_shop\"", "--drop-state by_shop"]);
        deploy(site, &nodes[1], &last, &["--drop-state", "by_shop"]);
        goes_on("shops");
        drop(running);
        load.join().unwrap()
    });

    let closing = record("later", start + 10 * sent, r#"{"n": 0, "shop": "later"}"#);
    site.produce("in", (0..6).map(|partition| closing.clone().on_partition(partition)));
    assert_eq!(nodes[0].wait_until_read(sent as usize + 56)["late"], 0);
    let (keys, last) = (Vec::from_iter((0..KEYS).map(|key| format!("k{key}"))), sent / PER_WINDOW);
    let all = whole_windows(0..last, &keys);
    assert_eq!(
        wait_for("the windows", || windows(&site, "windows", start), |it| it.len() >= all.len()),
        all
    );
    let shops = Vec::from_iter((0..SHOPS).map(|shop| shop.to_string()));
    let since = whole_windows(windows(&site, "shops", start)[0].0..last, &shops);
    assert_eq!(
        wait_for("the shops", || windows(&site, "shops", start), |it| it.len() >= since.len()),
        since
    );
    let totals = site.read_table("totals");
    for (number, key) in (0..).zip(&keys) {
        let sum: i64 = (number..sent).step_by(KEYS as usize).sum();
        assert_eq!([&totals[key]["count"], &totals[key]["sum"]], [sent / KEYS, sum], "{key}");
    }
    let refunded =
        Vec::from_iter(site.read_table("refunded").into_values().map(|it| it["count"].clone()));
    assert_eq!(refunded, [10; 5]);
    let changelogs =
        || site.topics().iter().filter(|name| name.ends_with(".sales.changelog")).count();
    wait_for("the earlier topics to go", changelogs, |count| *count == 1);
}

#[test]
fn a_move_is_planned_outlives_its_node_and_is_rolled_back() {
    let (site, start) = (Site::new("moved"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let mut node = site.start_node();
    deploy(&site, &node, &[SALES, TOTAL].concat(), &[]);
    send(&site, start, 0..300);
    node.wait_until_read(300);

    let later = site.pipeline(&["tasks = 5", SALES, RENAMED, BY_SHOP].concat());
    let file = site.write("later.toml", &later);
    let plan = run(&mut brooklet(&["preview", &file, "--server", &node.url]), "");
    assert_has(
        &plan,
        &["moves the state", "was total, and keeps its state", "begins empty", "sales.keyed 2 → 5"],
    );
    let asked = node.put(&format!("pipelines/{}", site.name), "application/toml", later.as_bytes());
    assert_eq!((&asked["state"], &asked["settled"]), (&json!("moving"), &json!(false)));
    node.process.wait_until_it_says("moving its state");
    node.kill();
    let node = site.start_node();
    send(&site, start, 300..600);
    node.wait_for_status("the move", |status| {
        status["running_revision"] == 2 && status["settled"] == true
    });
    node.wait_until_read(600);

    let rollback = ["rollback", &site.name, "--server", &node.url];
    assert_has(&failure(&rollback), &["Roll back with --drop-state by_shop"]);
    run(brooklet(&rollback).args(["--drop-state", "by_shop"]), "");
    assert_eq!(tasks_by_stage(&node)["sales.keyed"], 2);
    send(&site, start, 600..660);
    node.wait_until_read(660);
    let is_exact =
        |totals: &BTreeMap<String, Value>| totals.values().all(|total| total["count"] == 11);
    wait_for("the totals", || site.read_table("totals"), is_exact);
    site.wait_for_records("windows", KEYS as usize);
    assert_eq!(
        windows(&site, "windows", start),
        whole_windows(0..1, &Vec::from_iter((0..KEYS).map(|key| format!("k{key}"))))
    );
}

#[test]
fn what_an_accumulator_means_changes_only_while_it_is_empty_or_dropped() {
    let (site, start) = (Site::new("meaning"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let node = site.start_node();
    let summing = |field: &str| {
        format!(
            "sources.sales.topic = '${{site}}.in'{}",
            TOTAL.replace("'n'", &format!("'{field}'"))
        )
    };
    let sum_after_one_more = |count: usize| {
        site.produce("in", [record("a", start, r#"{"cents": 100, "items": 3}"#)]);
        site.wait_for_records("totals", count)[count - 1].json()["sum"].clone()
    };
    deploy(&site, &node, &summing("items"), &[]);
    deploy(&site, &node, &summing("cents"), &[]);
    assert_eq!(sum_after_one_more(1), 100);
    assert_has(
        &refusal(&site, &node, &summing("items")),
        &["field = \"cents\"", "--drop-state total"],
    );
    assert_eq!(sum_after_one_more(2), 200);
    deploy(&site, &node, &summing("items"), &["--drop-state", "total"]);
    assert_eq!(sum_after_one_more(3), 3);
}

#[test]
fn a_dead_letter_finds_its_step_after_a_move() {
    let (site, start) = (Site::new("readdress"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let node = site.start_node();
    let file = |tasks: u32, name: &str, condition: &str| {
        format!(
            "tasks = {tasks}
            sources.sales.topic = '${{site}}.in'
            steps.{name} = {{ was = 'first', from = 'sales', filter = 'toolkit/where', params = {{ field = 'n', {condition} }} }}
            steps.total = {{ from = '{name}', aggregate = 'toolkit/count' }}
            sinks.totals = {{ from = 'total', topic = '${{site}}.totals' }}"
        )
    };
    deploy(&site, &node, &file(2, "checked", "above = 0"), &[]);
    let both = |key: u8| {
        ["1", "\"many\""].map(|n| record(&key.to_string(), start, format!(r#"{{"n": {n}}}"#)))
    };
    site.produce("in", (0..20).flat_map(both));
    assert_eq!(node.wait_until_read(40)["failed"], 20);
    deploy(&site, &node, &file(5, "kept", "not_equals = 0").replace("'first'", "'checked'"), &[]);
    node.order("dead-letters/redrive");
    let is_exact =
        |totals: &BTreeMap<String, Value>| totals.values().all(|total| total["count"] == 2);
    assert_eq!(wait_for("the totals", || site.read_table("totals"), is_exact).len(), 20);
}
