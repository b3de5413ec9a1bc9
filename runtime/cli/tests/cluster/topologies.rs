//! Pipelines over several topics.

use serde_json::{Value, json};

use crate::harness::{Site, Stored, an_hour_ago, record};

fn sorted_by(pointer: &str, records: &[Stored]) -> Vec<Value> {
    let mut values: Vec<_> = records.iter().map(Stored::json).collect();
    values.sort_by_key(|value| value.pointer(pointer).and_then(Value::as_i64));
    values
}

#[test]
fn topics_that_are_partitioned_differently_join_completely() {
    let (site, start) = (Site::new("join"), an_hour_ago());
    site.create_topic("orders", 3, &[]);
    site.create_topic("payments", 5, &[]);
    let order = |id: i64| json!({"order": id, "at": start + id * 100});
    let payment = |id: i64| json!({"payment": id, "at": start + id * 100 + 500});
    let ids = 0..1000;
    // kcat hashes keys with CRC32, and `produce` with Java's murmur2.
    let lines: String = ids.clone().map(|id| format!("k{id}|{}\n", order(id))).collect();
    site.kcat("orders", &["-P", "-K|", "-X", "enable.idempotence=true"], &lines);
    site.produce(
        "payments",
        ids.clone().map(|id| record(&format!("k{id}"), start, payment(id).to_string())),
    );

    let node = site.start_node();
    node.deploy(&site.pipeline(
        r#"
        sources.orders = { topic = "${site}.orders", time = "at", grace = "0s" }
        sources.payments = { topic = "${site}.payments", time = "at", grace = "0s" }
        steps.paid = { from = "orders", with = "payments", join = "toolkit/pair", within = "1s", kind = "outer" }
        sinks.out = { from = "paid", topic = "${site}.out" }
        "#,
    ));
    let pairs: Vec<_> = ids.map(|id| json!({"left": order(id), "right": payment(id)})).collect();
    site.wait_for_records("out", pairs.len());
    assert_eq!(node.wait_until_read(2000)["late"], 0);
    assert_eq!(sorted_by("/left/order", &site.read("out")), pairs);
}

#[test]
fn a_pattern_takes_in_a_new_topic_from_its_first_record() {
    let (site, start) = (Site::new("pattern"), an_hour_ago());
    let fill = |topic: &str, partitions, numbers: std::ops::Range<i64>| {
        site.create_topic(topic, partitions, &[]);
        site.produce(
            topic,
            numbers.map(|n| record(&n.to_string(), start, json!({"n": n}).to_string())),
        );
    };
    fill("sensor.north", 2, 0..100);
    let node = site.start_node();
    node.deploy(&site.pipeline(
        r#"
        sources.sensors.pattern = '${site}\.sensor\..*'
        sinks.out = { from = "sensors", topic = "${site}.out" }
        "#,
    ));
    site.wait_for_records("out", 100);

    fill("sensors", 1, -100..0);
    // More partitions than the pipeline has tasks.
    fill("sensor.south", 5, 100..600);
    node.wait_until_read(600);
    let all: Vec<_> = (0..600).map(|n| json!({"n": n})).collect();
    assert_eq!(sorted_by("/n", &site.wait_for_records("out", 600)), all);
}

#[test]
fn a_stream_waits_until_its_table_is_loaded_on_every_node() {
    const ROWS: i64 = 30_000;
    for broadcast in [false, true] {
        let site = Site::new("lookup");
        site.create_topic("orders", 2, &[]);
        site.create_topic("prices", 3, &[]);
        // The rows that the orders need are the table's last, and the orders are far fewer.
        let time = an_hour_ago();
        site.produce("prices", (0..ROWS).map(|id| record(&id.to_string(), time, id.to_string())));
        let wanted = ROWS - 20..ROWS;
        site.produce(
            "orders",
            wanted.clone().map(|id| record("shop", time, format!(r#"{{"item":{id}}}"#))),
        );

        let (node, _other) = (site.start_node(), site.start_node());
        node.deploy(&site.pipeline(&format!(
            r#"
            sources.orders = {{ topic = "${{site}}.orders" }}
            sources.prices = {{ topic = "${{site}}.prices", table = true, broadcast = {broadcast} }}
            steps.priced = {{ from = "orders", key = "item", with = "prices", join = "toolkit/pair", kind = "left" }}
            sinks.out = {{ from = "priced", topic = "${{site}}.out" }}
            "#
        )));
        let expected: Vec<_> =
            wanted.map(|id| json!({ "left": { "item": id }, "right": id })).collect();
        assert_eq!(sorted_by("/left/item", &site.wait_for_records("out", 20)), expected);
    }
}

#[test]
fn each_source_starts_where_it_says_even_on_a_shared_topic() {
    let (site, time) = (Site::new("start"), an_hour_ago());
    site.create_topic("in", 1, &[]);
    site.produce("in", (0..3).map(|number| record("a", time + number, number.to_string())));
    let starts = [
        ("earliest", json!("earliest")),
        ("latest", json!("latest")),
        ("timed", json!(time + 1)),
        ("future", json!(time + 99)),
    ];
    let copies = starts.map(|(name, start)| {
        format!("sources.{name} = {{ topic = '${{site}}.in', start = {start} }}\nsinks.{name} = {{ from = '{name}', topic = '${{site}}.{name}' }}\n")
    });
    let mut node = site.start_node();
    node.deploy(&site.pipeline(&copies.concat()));
    node.stop();
    // Written while no node runs: `latest` was fixed at deployment, and must not skip it.
    site.produce("in", [record("a", time + 3, "3")]);
    let _node = site.start_node();
    for (name, numbers) in [("earliest", 0..4), ("latest", 3..4), ("timed", 1..4), ("future", 3..4)]
    {
        let copied: Vec<_> =
            site.wait_for_records(name, numbers.len()).iter().map(Stored::json).collect();
        assert_eq!(copied, numbers.map(Value::from).collect::<Vec<_>>(), "{name}");
    }
}
