//! Records that are null, empty, aborted, huge or very many.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::{Node, Site, an_hour_ago, record};

/// `settings` are more lines for the top of the file.
fn map(site: &Site, node: &Node, function: &str, settings: &str) {
    site.create_topic("in", 1, &[]);
    node.upload_faulty();
    node.deploy(&site.pipeline(&format!(
        "{settings}\n[sources.in]\ntopic = '${{site}}.in'\n[steps.map]\nfrom = 'in'\nmap = 'faulty/{function}'\n\
         [sinks.out]\nfrom = 'map'\ntopic = '${{site}}.out'"
    )));
}

#[test]
fn aborted_input_is_absent_and_null_differs_from_empty() {
    const PATIENCE: Duration = Duration::from_secs(60);
    let site = Site::new("nulls");
    let node = site.start_node();
    map(&site, &node, "identity", "");
    let kept = [(Some("a"), None), (Some("a"), Some("")), (None, Some("x")), (Some(""), Some("y"))];
    let producer: BaseProducer =
        site.client_config().set("transactional.id", &site.name).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for (records, commits) in [(&kept[..], true), (&[(Some("a"), Some("aborted"))], false)] {
        producer.begin_transaction().unwrap();
        for (key, payload) in records {
            producer
                .send(BaseRecord {
                    key: *key,
                    payload: *payload,
                    ..BaseRecord::to(&site.topic("in"))
                })
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        if commits {
            producer.commit_transaction(PATIENCE)
        } else {
            producer.abort_transaction(PATIENCE)
        }
        .unwrap();
    }
    node.wait_until_read(4);
    let written: Vec<_> = site
        .wait_for_records("out", 4)
        .into_iter()
        .map(|stored| (stored.key, stored.value))
        .collect();
    assert_eq!(written, kept.map(|(key, value)| (key.map(Vec::from), value.map(Vec::from))));
}

#[test]
fn an_output_too_large_for_its_topic_is_one_dead_letter_that_fits() {
    for limit in ["1048588", "200000"] {
        let site = Site::new("large");
        for topic in ["out", "dead-letters"] {
            // Stored as sent, a batch of padding would shrink to nothing and fit any limit.
            site.create_topic(
                topic,
                1,
                &[("max.message.bytes", limit), ("compression.type", "uncompressed")],
            );
        }
        let node = site.start_node();
        map(&site, &node, "obey", "");
        let sizes = (0..101).map(|index| if index == 50 { 2_000_000 } else { 50_000 });
        site.produce(
            "in",
            sizes.map(|bytes| record("a", an_hour_ago(), format!(r#"{{"grow":{bytes}}}"#))),
        );

        assert_eq!(node.wait_until_read(101)["failed"], 1);
        assert_eq!(site.wait_for_records("out", 100).len(), 100);
        let dead = site.wait_for_records("dead-letters", 1);
        assert_eq!((dead.len(), &*dead[0].headers["brooklet-offset"]), (1, "50"));
        assert!(dead[0].headers["brooklet-reason"].contains("max.message.bytes"));
        assert!(!node.process.stderr().contains("starting again"));
    }
}

#[test]
fn many_outputs_pass_a_small_producer_queue_in_order() {
    let site = Site::new("queue");
    let settings = site.write("kafka.properties", "queue.buffering.max.messages=100\n");
    let node = site.start_node_on("disk", &["--kafka-config", &settings]);
    map(&site, &node, "obey", "");
    site.produce("in", [record("a", an_hour_ago(), r#"{"repeat":5000}"#)]);
    let copies: Vec<_> = site
        .wait_for_records("out", 5000)
        .iter()
        .map(|stored| stored.json()["copy"].as_u64().unwrap())
        .collect();
    assert!(copies.into_iter().eq(0..5000));
}

#[test]
fn input_in_every_compression_is_read() {
    let site = Site::new("codecs");
    let node = site.start_node();
    map(&site, &node, "identity", "");
    let payloads = ["gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let payload = codec.repeat(500);
        site.kcat(
            "in",
            &["-P", "-X", &format!("compression.codec={codec}")],
            &format!("{payload}\n"),
        );
        Some(payload.into_bytes())
    });
    assert_eq!(
        site.wait_for_records("out", 4).into_iter().map(|stored| stored.value).collect::<Vec<_>>(),
        payloads
    );
}
