//! Things that could keep a pipeline from ever committing again.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Node, Outgoing, Site, an_hour_ago, record};
use crate::losses::{copy_of, send};

fn written(status: &Value) -> u64 {
    status["counters"]["written"].as_u64().unwrap()
}

/// Waits until the count of results has grown three times, while there was still more to do.
#[track_caller]
fn wait_for_steady_progress(node: &Node) {
    let mut seen = 0;
    for _ in 0..3 {
        let status = node.wait_for_status("more results", |status| written(status) > seen);
        assert!(status["lag"].as_u64() > Some(0), "{status}");
        seen = written(&status);
    }
}

#[test]
fn a_patterns_topics_go_on_when_one_is_deleted_and_it_is_read_again_when_it_returns() {
    let site = Site::new("vanished");
    for topic in ["in1", "in2"] {
        site.create_topic(topic, 1, &[]);
        send(&site, topic, 5);
    }
    let node = site.start_node();
    node.deploy(&site.pipeline(&copy_of(r"pattern = '${site}\.in.'")));
    node.wait_until_read(10);
    site.delete_topic("in1");
    send(&site, "in2", 5);
    node.wait_until_read(15);
    site.create_topic("in1", 1, &[]);
    send(&site, "in1", 7);
    assert_eq!(node.wait_until_read(22)["lost"], 0);
    assert_eq!(site.wait_for_records("out", 22).len(), 22);
}

#[test]
fn a_backlog_makes_steady_progress_under_a_quota() {
    let site = Site::new("quota");
    site.create_topic("in", 1, &[]);
    let noise = || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1000));
    site.produce("in", (0..12_000).map(|id| record(&id.to_string(), an_hour_ago(), noise())));
    site.java("SetQuota", &[&site.name, "100000"]);
    let settings = site.write("kafka.properties", format!("client.id={}", site.name));
    let node = site.start_node_on("disk", &["--kafka-config", &settings]);
    node.deploy(&site.pipeline(&copy_of("topic = '${site}.in'")));
    node.wait_for_notice("throttling its writes");
    wait_for_steady_progress(&node);

    site.java("SetQuota", &[&site.name, "1000000000"]);
    node.wait_until_read(12_000);
    let keys = Vec::from_iter(site.wait_for_records("out", 12_000).iter().map(|it| it.key_text()));
    assert_eq!((keys.len(), BTreeSet::from_iter(&keys).len()), (12_000, 12_000));
}

/// Deploys `step`, as the step `work` between `in` and `out`.
fn deploy_step(site: &Site, flags: &[&str], step: &str) -> Node {
    let node = site.start_node_on("disk", flags);
    node.upload_faulty();
    node.deploy(&site.pipeline(&format!(
        "sources.in = {{ topic = '${{site}}.in', grace = '0s' }}\n{step}\n\
         sinks.out = {{ from = 'work', topic = '${{site}}.out' }}"
    )));
    node
}

#[test]
fn a_sliding_window_with_a_slow_merge_commits_as_it_goes_and_shows_its_lag() {
    let (site, start) = (Site::new("merge"), an_hour_ago());
    site.create_topic("in", 1, &[]);
    site.produce("in", (0..20_000).map(|millis| record("a", start + millis, "{}")));
    let step =
        "steps.work = { from = 'in', aggregate = 'faulty/sluggish', window.sliding = '10s' }";
    wait_for_steady_progress(&deploy_step(&site, &[], step));
}

#[test]
fn a_record_that_loops_for_longer_than_a_transaction_lasts_is_one_dead_letter() {
    let site = Site::new("loop");
    site.create_topic("in", 1, &[]);
    // Enough output comes first that a transaction is open by then.
    let order = |index| if index == 8 { r#"{"do":"loop"}"# } else { r#"{"grow":200000}"# };
    site.produce("in", (0..10).map(|index| record("a", an_hour_ago(), order(index))));
    let step = "limits.time = '12s'\nsteps.work = { from = 'in', map = 'faulty/obey' }";
    let counters = deploy_step(&site, &["--limit", "function-time=12s"], step).wait_until_read(10);
    assert_eq!([&counters["written"], &counters["failed"]], [9, 1]);
}

#[test]
fn partners_of_a_key_with_too_many_waiting_become_dead_letters() {
    let (site, time) = (Site::new("hot"), an_hour_ago());
    ["in", "other"].into_iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    site.produce("in", (0..100_001).map(|_| record("hot", time, "{}")));
    let step = "sources.other = { topic = '${site}.other', grace = '0s' }\n\
                steps.work = { from = 'in', with = 'other', join = 'toolkit/pair', within = '1m' }";
    let node = deploy_step(&site, &[], step);
    node.wait_until_read(100_001);
    site.produce("other", (0..120).map(|_| record("hot", time, "{}")));
    let letters = site.wait_for_records("dead-letters", 120);
    assert!(
        letters.len() == 120
            && letters[119].headers["brooklet-reason"].contains("its pairs pass the limit")
    );
}

#[test]
fn a_deleted_sink_is_named_and_a_deployment_makes_it_again() {
    let site = Site::new("sinkless");
    site.create_topic("in", 1, &[]);
    let (node, file) = (site.start_node(), site.pipeline(&copy_of("topic = '${site}.in'")));
    node.deploy(&file);
    send(&site, "in", 1);
    node.wait_until_read(1);
    site.delete_topic("out");
    send(&site, "in", 3);
    assert!(node.cause_of_failure().contains(".out\", which it writes to, has been deleted"));
    node.deploy(&file);
    assert_eq!(site.wait_for_records("out", 3).len(), 3);
}

#[test]
fn each_record_that_a_broker_refuses_is_one_dead_letter() {
    let (site, old) = (Site::new("refused"), an_hour_ago());
    ["in", "out"].into_iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    let node = site.start_node();
    node.deploy(
        &site.pipeline(
            &copy_of("topic = '${site}.in'").replace(".out'", ".out', timestamp = 'event'"),
        ),
    );
    let live = || record("a", old + 3_600_000, "{}");
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(50_000));
    // The topic changes under the pipeline, so it is the broker that finds each fault first.
    let cases = [
        (("cleanup.policy", "compact"), Outgoing { key: None, ..live() }, "key"),
        (
            ("max.message.bytes", "20000"),
            Outgoing { value: Some(noise.into()), ..live() },
            "max.message.bytes",
        ),
        ((site.setting_for_oldest_timestamp(), "1800000"), record("a", old, "0"), "Kafka refused"),
    ];
    for ((setting @ (name, value), refused, words), round) in cases.into_iter().zip(1..) {
        site.configure_topic(&site.topic("out"), &[setting]);
        crate::harness::wait_for(
            "the change",
            || site.topic_setting(&site.topic("out"), name),
            |it| it == value,
        );
        site.produce("in", [live(), refused, live()]);
        let counters = node.wait_until_read(3 * round);
        assert_eq!(json!([counters["written"], counters["failed"]]), json!([2 * round, round]));
        let letter = site.wait_for_records("dead-letters", round).pop().unwrap();
        assert!(letter.headers["brooklet-reason"].contains(words), "{letter:?}");
    }
    assert_eq!(site.wait_for_records("out", 6).len(), 6);
}

#[test]
fn a_node_has_more_open_files_than_its_shell_allowed() {
    let site = Site::new("files");
    site.create_topic("in", 1, &[]);
    let serve = site.serve_command("disk", &site.brokers);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"ulimit -Sn 24 && exec "$0" "$@""#])
        .arg(serve.get_program())
        .args(serve.get_args());
    let node = site.start(shell.env("BROOKLET_DATABASE", &site.database));
    node.deploy(&site.pipeline(&copy_of("topic = '${site}.in'")));
    send(&site, "in", 1);
    node.wait_until_read(1);
}
