//! Ways in which Kafka loses records, none of which may pass in silence.

use serde_json::json;

use crate::harness::{Node, Process, Site, an_hour_ago, brooklet, record, run, wait_for};
use crate::time_faults::Counting;

pub(crate) fn copy_of(source: &str) -> String {
    format!("sources.in = {{ {source} }}\nsinks.out = {{ from = 'in', topic = '${{site}}.out' }}")
}

pub(crate) fn send(site: &Site, topic: &str, count: usize) {
    site.produce(topic, (0..count).map(|_| record("a", an_hour_ago(), "{}").on_partition(0)));
}

pub(crate) fn skip_lost(site: &Site, node: &Node) {
    run(&mut brooklet(&["resume", &site.name, "--skip-lost", "--server", &node.url]), "");
}

#[test]
fn a_source_that_is_made_again_fails_and_is_then_read_whole_with_the_state_kept() {
    let job = Counting::new("remade", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 0..100);
    job.wait_for_total(100);
    // Each time needs an order of its own.
    for (is_paused, total) in [(true, 250), (false, 400)] {
        if is_paused {
            node.order("pause");
            node.wait_for_status("a pause", |status| status["state"] == "paused");
        } else {
            node.stop();
        }
        job.site.delete_topic("in");
        job.site.create_topic("in", 1, &[]);
        job.send(0, "a", 0..150);
        if is_paused {
            node.order("resume");
        } else {
            node = job.site.start_node();
        }
        let cause = node.cause_of_failure();
        assert!(
            cause.contains("deleted and made again") && cause.contains("--skip-lost"),
            "{cause}"
        );
        skip_lost(&job.site, &node);
        job.wait_for_total(total);
    }
}

#[test]
fn records_that_expire_in_a_partition_before_it_is_found_are_named() {
    let job = Counting::new("unfound", 1);
    job.deploy("", "", &["key = 'k'"]).stop();
    job.site.grow("in", 3);
    job.send(2, "a", 0..101);
    job.site.delete_records_of(&job.site.topic("in"), 2, 100);
    let node = job.site.start_node();
    assert!(node.cause_of_failure().contains("offsets 0 to 99 of partition 2"));
    skip_lost(&job.site, &node);
    assert_eq!(node.wait_until_read(1)["lost"], 100);
}

#[test]
fn so_are_those_in_a_new_topic_of_a_pattern() {
    let site = Site::new("unmatched");
    let mut node = site.start_node();
    node.deploy(&site.pipeline(&copy_of(r"pattern = '${site}\.in.*'")));
    node.stop();
    site.create_topic("in1", 1, &[]);
    send(&site, "in1", 100);
    site.delete_records(&site.topic("in1"), 100);
    let cause = site.start_node().cause_of_failure();
    assert!(cause.contains("offsets 0 to 99") && cause.contains(".in1"), "{cause}");
}

#[test]
fn old_results_are_stamped_so_that_their_topic_keeps_them_and_a_source_reads_their_time() {
    const MINUTE: i64 = 60_000;
    let (site, old) = (Site::new("stamps"), an_hour_ago());
    let brief = [("retention.ms", "1200000")];
    let strict = [(site.setting_for_oldest_timestamp(), "1200000")];
    for (topic, config) in [
        ("in", &[][..]),
        ("out", &brief),
        ("event", &brief),
        ("now", &brief),
        ("strict", &strict),
        ("kept", &[("retention.ms", "-1")]),
    ] {
        site.create_topic(topic, 1, config);
    }
    let node = site.start_node();
    node.deploy(&site.pipeline(
        r#"
        sources.in = { topic = "${site}.in" }
        sinks.out = { from = "in", topic = "${site}.out" }
        sinks.strict = { from = "in", topic = "${site}.strict" }
        sinks.kept = { from = "in", topic = "${site}.kept" }
        sinks.event = { from = "in", topic = "${site}.event", timestamp = "event" }
        sinks.now = { from = "in", topic = "${site}.now", timestamp = "now" }
        "#,
    ));
    let (live, clock) = (old + 55 * MINUTE, || jiff::Timestamp::now().as_millisecond());
    let began = clock();
    site.produce("in", [record("a", old, "1"), record("a", live, "2")]);
    for (topic, age) in [("out", 10 * MINUTE), ("strict", 19 * MINUTE)] {
        let [raised, untouched] = &site.wait_for_records(topic, 2)[..] else { panic!("too many") };
        assert!((began - age..=clock() - age).contains(&raised.time.unwrap()), "{raised:?}");
        assert_eq!(raised.headers["brooklet-event-time"], old.to_string());
        assert_eq!((untouched.time, untouched.headers.len()), (Some(live), 0));
    }
    let kept = &site.wait_for_records("kept", 2)[0];
    assert_eq!((kept.time, kept.headers.len()), (Some(old), 0));
    assert!(site.wait_for_records("now", 2)[0].time >= Some(began));
    node.wait_until_read(2);
    let status = node.wait_for_notice(r#"sink \"event\" writes results that are older"#);
    assert_eq!(status["notices"].as_array().unwrap().len(), 1);
    let raised =
        ["out", "strict", "kept", "event"].map(|it| &status["steps"][it]["raised_timestamps"]);
    assert_eq!(json!(raised), json!([1, 1, 0, 0]));

    let next = Site::new("stamps_next");
    next.create_topic("out", 1, &[]);
    let reader = next.start_node();
    reader.deploy(&next.pipeline(&copy_of(&format!("topic = '{}'", site.topic("out")))));
    let copy = &next.wait_for_records("out", 2)[0];
    assert_eq!((copy.time, copy.headers.len()), (Some(old), 0));
}

#[test]
fn dead_letters_do_not_expire_unless_the_operator_says_so() {
    let sites = [None, Some(&[][..]), Some(&[("retention.ms", "777000000")])].map(|existing| {
        let site = Site::new("letters");
        site.create_topic("in", 1, &[]);
        existing.into_iter().for_each(|config| site.create_topic("dead-letters", 1, config));
        let node = site.start_node();
        node.deploy(&site.pipeline(&copy_of("topic = '${site}.in'")));
        (node, site)
    });
    for ((_, site), expected) in sites.iter().zip(["-1", "-1", "777000000"]) {
        let retention = || site.topic_setting(&site.topic("dead-letters"), "retention.ms");
        wait_for("the retention", retention, |it| it == expected);
    }
}

#[test]
fn a_redrive_reports_letters_that_are_gone_and_follows_their_topic_when_it_is_made_anew() {
    let site = Site::new("gone");
    site.create_topic("in", 1, &[]);
    site.create_topic("out", 1, &[("cleanup.policy", "compact")]);
    let (node, file) = (site.start_node(), site.pipeline(&copy_of("topic = '${site}.in'")));
    node.deploy(&file);
    site.kcat("in", &["-P"], "1\n");
    node.wait_until_read(1);
    let (_, after_first) = site.bounds(&site.topic("dead-letters"));
    site.kcat("in", &["-P"], "2\n");
    node.wait_until_read(2);
    site.delete_records(&site.topic("dead-letters"), after_first);
    site.configure_topic(&site.topic("out"), &[]);
    let redrive = || {
        Process::start(
            &mut brooklet(&["dead-letters", "redrive", &site.name, "--server", &node.url]),
            "",
        )
    };
    let mut first = redrive();
    assert!(!first.wait().success() && first.stderr().contains("the letters there are gone"));
    assert_eq!(site.wait_for_records("out", 1)[0].json(), 2);

    site.delete_topic("dead-letters");
    assert!(
        node.cause_of_failure().contains(".dead-letters\", which it writes to, has been deleted")
    );
    site.configure_topic(&site.topic("out"), &[("cleanup.policy", "compact")]);
    node.deploy(&file);
    site.kcat("in", &["-P"], "3\n");
    site.wait_for_records("dead-letters", 1);
    site.configure_topic(&site.topic("out"), &[]);
    assert!(redrive().wait().success());
    assert_eq!(site.wait_for_records("out", 2)[1].json(), 3);
}

#[test]
fn a_broadcast_table_past_its_limit_fails_before_any_lookup_misses() {
    let site = Site::new("broadcast");
    for topic in ["in", "rows"] {
        site.create_topic(topic, 1, &[]);
        site.produce(
            topic,
            (0..1500).map(|key| record(&key.to_string(), an_hour_ago(), r#"{"a":1}"#)),
        );
    }
    let node = site.start_node_on("disk", &["--limit", "broadcast-size=10KiB"]);
    let file = site.pipeline(
        r#"
        sources.in = { topic = "${site}.in" }
        sources.rows = { topic = "${site}.rows", table = true, broadcast = true }
        steps.found = { from = "in", with = "rows", join = "toolkit/pair", kind = "left" }
        sinks.out = { from = "found", topic = "${site}.out" }
        "#,
    );
    node.put(&format!("pipelines/{}", site.name), "application/toml", file.as_bytes());
    assert!(node.cause_of_failure().contains("--limit broadcast-size"));
    assert!(site.read("out").is_empty());
}

#[test]
fn a_pattern_takes_in_other_pipelines_rejects_only_if_it_spells_them_out() {
    for (pattern, expected) in
        [(r"in\..*", &["in.eu"][..]), (r"in\.(eu|late)", &["in.eu", "in.late"])]
    {
        let site = Site::new("rejects");
        for topic in ["in.eu", "in.late", "in.dead-letters"] {
            site.create_topic(topic, 1, &[]);
            site.produce(topic, [record(topic, an_hour_ago(), "{}")]);
        }
        let node = site.start_node();
        node.deploy(&site.pipeline(&copy_of(&format!(r"pattern = '${{site}}\.{pattern}'"))));
        node.wait_until_read(expected.len());
        assert_eq!(Vec::from_iter(site.read_table("out").into_keys()), expected);
    }
}
