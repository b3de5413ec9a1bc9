//! Keys whose records are in several partitions, and topics that grow.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Site, an_hour_ago, record, wait_for};
use crate::time_faults::{Counting, TUMBLING};

const SINKS: [&str; 7] = ["total", "tumbling", "hopping", "sliding", "session", "pairs", "firsts"];

/// What a pipeline with every kind of keyed step makes of one input, in so many partitions.
fn results_of(partitions: i32, start: i64) -> BTreeMap<&'static str, Vec<String>> {
    let (site, mut random) = (Site::new("spread"), fastrand::Rng::with_seed(16));
    let sinks =
        SINKS.map(|it| format!("sinks.{it} = {{ from = '{it}', topic = '${{site}}.{it}' }}\n"));
    let steps = "
        sources.a = { topic = '${site}.a', grace = '1s', end = 'latest' }
        sources.b = { topic = '${site}.b', grace = '1s', end = 'latest' }
        steps.total = { from = 'a', aggregate = 'toolkit/stats', params.field = 'n' }
        steps.tumbling = { from = 'a', aggregate = 'toolkit/count', window.tumbling = '2s' }
        steps.hopping = { from = 'a', aggregate = 'toolkit/count', window = { hopping = '3s', every = '1s' } }
        steps.sliding = { from = 'a', aggregate = 'toolkit/count', window.sliding = '500ms' }
        steps.session = { from = 'a', aggregate = 'toolkit/count', window.session = '300ms' }
        steps.pairs = { from = 'a', with = 'b', join = 'toolkit/pair', within = '200ms', kind = 'outer' }
        steps.firsts = { from = 'a', process = 'toolkit/dedupe', params.within = '700ms', ordered = true }
    ";
    for topic in ["a", "b"] {
        site.create_topic(topic, partitions, &[]);
        let mut of = |n: i64| {
            // Times differ, and are out of order by less than the grace.
            let (key, time) = (
                random.u8(..12).to_string(),
                start + (n / 20 + random.i64(0..2)) * 400 + n % 40 * 10,
            );
            record(&key, time, json!({ "n": n }).to_string())
                .on_partition(random.i32(0..60) % partitions)
        };
        site.produce(topic, (0..1000).map(&mut of));
    }
    let (node, _other) = (site.start_node(), site.start_node());
    let file = site.pipeline(&format!("{steps}{}", sinks.concat()));
    node.put(&format!("pipelines/{}", site.name), "application/toml", file.as_bytes());
    let status = node.wait_for_status("it to finish", |status| status["state"] == "finished");
    assert_eq!([&status["counters"]["late"], &status["counters"]["failed"]], [0, 0]);
    let results = |sink: &str| {
        let mut results: Vec<_> = match sink {
            "total" => site.read_table(sink).values().map(Value::to_string).collect(),
            _ => site
                .read(sink)
                .iter()
                .map(|it| format!("{} {}", it.key_text(), it.json()))
                .collect(),
        };
        results.sort_unstable();
        assert!(results.len() >= 12, "{sink}");
        results
    };
    SINKS.into_iter().map(|sink| (sink, results(sink))).collect()
}

#[test]
fn keys_spread_at_random_give_the_results_of_one_partition() {
    let start = an_hour_ago();
    let (of_one, of_five) = (results_of(1, start), results_of(5, start));
    SINKS.into_iter().for_each(|sink| assert!(of_five[sink] == of_one[sink], "{sink} differs"));
}

#[test]
fn an_input_that_grows_is_followed_with_its_keys_and_its_windows() {
    for step in ["", "key = 'k'"] {
        let job = Counting::new("grown", 2);
        let node = job.deploy("", "on_idle = 'wait'", &[step, TUMBLING]);
        job.send(0, "a", [1]);
        node.wait_until_read(1);
        job.site.grow("in", 3);
        (0..2).for_each(|partition| job.send(partition, "b", [25]));
        node.wait_until_read(3);
        job.send(2, "a", [2, 3, 25]);
        assert_eq!(job.results(1), ["a@0=3"]);
    }
}

/// The group's name, which has the generation.
fn group_of(site: &Site) -> String {
    let changelog = site.topics().into_iter().find(|name| name.ends_with(".a.changelog"));
    changelog.unwrap_or_default().trim_end_matches(".a.changelog").into()
}

/// How many of the messages between stages hold a record.
fn copied_records(site: &Site) -> usize {
    let inboxes = site.topics().into_iter().filter(|name| name.ends_with(".repartition"));
    let messages = inboxes.flat_map(|name| site.read_named(&name));
    let text =
        |value: Option<Vec<u8>>| String::from_utf8_lossy(&value.unwrap_or_default()).into_owned();
    messages.filter(|message| text(message.value.clone()).contains("payload")).count()
}

#[test]
fn topics_are_copied_through_kafka_only_until_the_tasks_have_followed_their_hash() {
    let site = Site::new("hashed");
    let send = |topic: &str, partitioner: &str, keys: std::ops::Range<u32>| {
        let lines = String::from_iter(keys.map(|key| format!("k{}|\"payload\"\n", key % 300)));
        site.kcat(topic, &["-P", "-K|", "-X", &format!("partitioner={partitioner}")], &lines);
    };
    for topic in ["a", "b"] {
        site.create_topic(topic, 4, &[]);
        send(topic, "consistent", 0..300);
    }
    let (node, _other) = (site.start_node(), site.start_node());
    node.deploy(&site.pipeline(
        "sources.a = { topic = '${site}.a' }
        sources.b = { topic = '${site}.b', table = true }
        steps.paired = { from = 'a', with = 'b', join = 'toolkit/pair', kind = 'inner' }
        steps.total = { from = 'paired', aggregate = 'toolkit/count' }
        sinks.out = { from = 'total', topic = '${site}.out' }",
    ));
    node.wait_for_owners(2);
    let mut each = 1;
    let mut send_more = |partitioner: &str, times: u32| {
        send("a", partitioner, 0..300 * times);
        each += times;
        let is_exact = |totals: &BTreeMap<String, Value>| {
            totals.len() == 300 && totals.values().all(|total| total["count"] == each)
        };
        wait_for("every total", || site.read_table("out"), is_exact);
    };
    send_more("consistent", 1);
    assert_eq!(copied_records(&site), 0);

    let first = group_of(&site);
    send_more("murmur2", 1);
    assert!(copied_records(&site) > 0);
    send_more("murmur2", 250);
    let changelogs =
        || Vec::from_iter(site.topics().into_iter().filter(|it| it.ends_with(".a.changelog")));
    wait_for(
        "a move",
        changelogs,
        |names| matches!(&names[..], [only] if !only.starts_with(&first)),
    );
    node.wait_for_owners(2);
    send_more("murmur2", 1);
    assert_eq!((copied_records(&site), &node.status()["revision"]), (0, &json!(1)));
}
