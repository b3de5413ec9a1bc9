//! Three brokers whose topics have one replica by default.

use std::fs::OpenOptions;
use std::time::Duration;

use brooklet_kafka::Cluster;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::{Services, Site, an_hour_ago, wait_for};
use crate::losses::skip_lost;
use crate::time_faults::Counting;

fn counting(services: &Services, label: &str, replicas: &[&[i32]]) -> Counting {
    let mut site = Site::new(label);
    site.brokers.clone_from(&services.brokers);
    let name = site.topic("in");
    let topic = NewTopic::new(&name, replicas.len() as i32, TopicReplication::Variable(replicas));
    site.administer(async |admin, options| admin.create_topics([&topic], options).await.unwrap());
    for broker in services.brokers.split(',') {
        let partitions = || replicas_of(broker, &name).len();
        wait_for("the topic to show", partitions, |count| *count > 0);
    }
    Counting { site, start: an_hour_ago() }
}

/// Each partition's leader and count of replicas.
fn replicas_of(broker: &str, topic: &str) -> Vec<(i32, usize)> {
    let consumer: BaseConsumer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", broker).create().unwrap();
    let Ok(metadata) = consumer.fetch_metadata(Some(topic), Duration::from_secs(3)) else {
        return Vec::new();
    };
    metadata.topics()[0].partitions().iter().map(|it| (it.leader(), it.replicas().len())).collect()
}

#[test]
fn a_pipeline_is_safe_on_three_brokers() {
    let services = Services::three_brokers();
    fewer_replicas_than_the_inputs_bring_a_notice(&services);
    a_log_that_was_truncated_and_grew_again_fails(&services);
    aborts_that_a_replica_fails_to_list_are_not_read(&services);
    our_topics_have_three_replicas_and_outlast_a_frozen_broker(&services);
}

fn fewer_replicas_than_the_inputs_bring_a_notice(services: &Services) {
    let job = counting(services, "fewer", &[&[1, 2, 3]]);
    let mut node = job
        .site
        .start_node_on("disk", &["--replication-factor", "2", "--min-insync-replicas", "2"]);
    node.deploy(&job.site.pipeline(&crate::losses::copy_of("topic = '${site}.in'")));
    let changelog = job.internal_topic(".changelog");
    assert!(
        node.wait_for_notice("its input has 3 replicas")["notices"]
            .to_string()
            .contains(&changelog)
    );
    assert_eq!(replicas_of(&services.brokers, &changelog)[0].1, 2);
    assert_eq!(job.site.topic_setting(&changelog, "min.insync.replicas"), "2");
    node.stop();
}

/// As after a power cut, or an unclean election.
fn a_log_that_was_truncated_and_grew_again_fails(services: &Services) {
    let job = counting(services, "cut", &[&[2]]);
    let segment = services.path(&format!("broker-2/{}-0/{:020}.log", job.site.topic("in"), 0));
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 0..60);
    let kept = std::fs::metadata(&segment).unwrap().len();
    job.send(0, "a", 60..100);
    job.wait_for_total(100);
    node.stop();
    services.order("kill", "broker-2");
    OpenOptions::new().write(true).open(&segment).unwrap().set_len(kept).unwrap();
    services.order("start", "broker-2");
    job.send(0, "a", 0..90);

    let mut node = job.site.start_node();
    let cause = node.cause_of_failure();
    assert!(cause.contains("truncated to offset 60, when it had been read up to 100"), "{cause}");
    skip_lost(&job.site, &node);
    job.wait_for_total(190);
    node.stop();
}

/// Broker 2 copies all of these transactions at once, and is then the one to read from.
fn aborts_that_a_replica_fails_to_list_are_not_read(services: &Services) {
    let Counting { site, .. } = counting(services, "unlisted", &[&[1, 2]]);
    let (topic, patience) = (site.topic("in"), Duration::from_secs(60));
    services.order("stop", "broker-2");
    let producers = ["first", "second"].map(|id| {
        let producer: BaseProducer =
            site.client_config().set("transactional.id", site.topic(id)).create().unwrap();
        producer.init_transactions(patience).unwrap();
        producer
    });
    for (which, commits) in [(0, false), (0, false), (0, true), (1, true)] {
        let (producer, padding) = (&producers[which], "x".repeat(5000));
        producer.begin_transaction().unwrap();
        for _ in 0..3 {
            let key = if commits { "committed" } else { "aborted" };
            producer.send(BaseRecord::to(&topic).key(key).payload(&padding)).unwrap();
            producer.flush(patience).unwrap();
        }
        match commits {
            true => producer.commit_transaction(patience).unwrap(),
            false => producer.abort_transaction(patience).unwrap(),
        }
    }
    services.order("start", "broker-2");
    let in_sync = || site.kcat("in", &["-L"], "");
    wait_for("broker 2 to catch up", in_sync, |said| {
        said.contains("isrs: 1,2") || said.contains("isrs: 2,1")
    });
    services.order("stop", "broker-1");

    for fetch_bytes in ["6000", "30000"] {
        let settings = [("max.partition.fetch.bytes".into(), fetch_bytes.into())];
        let mut reader =
            Cluster::connect(&site.brokers, settings.into()).unwrap().reader().unwrap();
        reader.start(&[((topic.as_str().into(), 0), 0)].into());
        let mut runs = Vec::new();
        let read_on = || {
            runs.extend(reader.read(Duration::from_millis(100), 100).unwrap());
            runs.last().is_some_and(|run| run.reaches_end && run.next.offset == 16)
        };
        wait_for("the end of the log", read_on, |has_ended| *has_ended);
        let keys = runs.iter().flat_map(|run| run.batch.keys().iter().flatten());
        assert_eq!(Vec::from_iter(keys.map(String::from_utf8_lossy)), ["committed"; 6]);
    }
    services.order("start", "broker-1");
}

fn our_topics_have_three_replicas_and_outlast_a_frozen_broker(services: &Services) {
    let mut job = counting(services, "frozen", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
    let node = job.deploy("", "", &["key = 'k'"]);
    let ours = [".changelog", ".repartition"].map(|ending| job.internal_topic(ending));
    for topic in
        ours.into_iter().chain(["out", "dead-letters", "late"].map(|it| job.site.topic(it)))
    {
        assert!(
            replicas_of(&services.brokers, &topic).iter().map(|it| it.1).min() == Some(3),
            "{topic}"
        );
        assert_eq!(job.site.topic_setting(&topic, "min.insync.replicas"), "2");
    }
    (0..3).for_each(|partition| job.send(partition, "a", [1]));
    job.wait_for_total(3);

    // It is never thawed.
    services.order("freeze", "broker-1");
    job.site.brokers = services.brokers.split_once(',').unwrap().1.into();
    for broker in job.site.brokers.split(',') {
        let leaders = || replicas_of(broker, &job.site.topic("in"));
        wait_for("new leaders", leaders, |all| !all.is_empty() && all.iter().all(|it| it.0 > 1));
    }
    (0..3).for_each(|partition| job.send(partition, "a", [2]));
    node.wait_until_read(6);
    job.wait_for_total(6);
}
