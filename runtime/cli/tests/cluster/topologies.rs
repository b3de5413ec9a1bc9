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
