//! Which partition of its sink a record goes to.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::{Outgoing, Site, an_hour_ago, record, wait_for};

fn partitions_by_key(site: &Site, topic: &str, count: usize) -> BTreeMap<String, i32> {
    let records = site.wait_for_records(topic, count);
    assert!(records.iter().all(|it| it.headers.is_empty()), "{records:?}");
    records.iter().map(|it| (it.key_text(), it.partition)).collect()
}

/// Where librdkafka puts each of `keys`, with the partitioner of that name.
fn as_librdkafka_does(site: &Site, partitioner: &str, keys: &[String]) -> BTreeMap<String, i32> {
    let topic = format!("by-{partitioner}");
    site.create_topic(&topic, 7, &[]);
    let lines = String::from_iter(keys.iter().map(|key| format!("{key}\t1\n")));
    site.kcat(&topic, &["-P", "-K", "\t", "-X", &format!("partitioner={partitioner}")], &lines);
    partitions_by_key(site, &topic, keys.len())
}

#[test]
fn keys_and_fields_are_hashed_as_other_clients_hash_them() {
    let site = Site::new("hashes");
    let keys = Vec::from_iter((0..200).map(|number| format!("Zoë {}", number * 7919)));
    ["in", "java", "c", "go", "by"].into_iter().for_each(|topic| site.create_topic(topic, 7, &[]));
    let with_next = keys.iter().zip(keys.iter().cycle().skip(1));
    let row = |(key, next): (&String, &String)| {
        record(key, an_hour_ago(), json!({ "next": next }).to_string())
    };
    site.produce("in", with_next.clone().map(row));
    let node = site.start_node();
    node.deploy(&site.pipeline(
        "sources.in = { topic = '${site}.in' }
            sinks.java = { from = 'in', topic = '${site}.java' }
            sinks.c = { from = 'in', topic = '${site}.c', partitioner = 'crc32' }
            sinks.go = { from = 'in', topic = '${site}.go', partitioner = 'fnv1a' }
            sinks.by = { from = 'in', topic = '${site}.by', partition_by = 'next' }",
    ));
    let java = as_librdkafka_does(&site, "murmur2", &keys);
    assert_eq!(partitions_by_key(&site, "java", 200), java);
    assert_eq!(partitions_by_key(&site, "c", 200), as_librdkafka_does(&site, "consistent", &keys));
    assert_eq!(partitions_by_key(&site, "go", 200), as_librdkafka_does(&site, "fnv1a", &keys));
    let by_next = with_next.map(|(key, next)| (key.clone(), java[next]));
    assert_eq!(partitions_by_key(&site, "by", 200), by_next.collect());
}

#[test]
fn a_function_chooses_and_what_cannot_be_placed_is_a_dead_letter() {
    let site = Site::new("placed");
    site.create_topic("in", 1, &[]);
    site.create_topic("out", 3, &[]);
    let node = site.start_node();
    node.upload_faulty();
    node.deploy(&site.pipeline(
        "sources.in = { topic = '${site}.in' }
        steps.placed = { from = 'in', map = 'faulty/place' }
        sinks.out = { from = 'placed', topic = '${site}.out', partition_by = 'region' }",
    ));
    let row = |key, value: &str| record(key, an_hour_ago(), value);
    site.produce(
        "in",
        [
            row("first", r#"{"to":0,"region":"x"}"#),
            row("last", r#"{"to":2,"region":"x"}"#),
            row("beyond", r#"{"to":3}"#),
            row("nowhere", "{}"),
            Outgoing { value: None, ..row("deleted", "") },
        ],
    );
    let letters = site.wait_for_records("dead-letters", 3);
    for (letter, words) in letters.iter().zip(["partitions 0 to 2", "\"region\"", "has no value"]) {
        assert!(letter.headers["brooklet-reason"].contains(words), "{letter:?}");
    }
    assert_eq!(
        partitions_by_key(&site, "out", 2),
        [("first".into(), 0), ("last".into(), 2)].into()
    );

    site.grow("out", 4);
    // Until the worker has seen the new partition, the letter only comes back.
    let redrive = || {
        node.order("dead-letters/redrive");
        node.wait_for_status("the redrive", |it| {
            it["settled"] == true && it["redrive_remaining"] == 0
        });
        site.read("out")
    };
    wait_for("the letter to be placed", redrive, |records| records.len() == 3);
    assert_eq!(partitions_by_key(&site, "out", 3)["beyond"], 3);
}
