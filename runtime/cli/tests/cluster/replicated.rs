//! Three brokers whose topics have one replica by default.

use std::fs::OpenOptions;
use std::time::Duration;

use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};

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
