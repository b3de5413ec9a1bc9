//! Partitions that are silent, slow or far apart. `a@5` is key a, 5 s after the start.

use std::time::Duration;

use crate::harness::{Node, Outgoing, Site, an_hour_ago, record, wait_for};

pub(crate) const TUMBLING: &str = "window = { tumbling = '10s' }";
const REKEYED: &str = "key = 'k'";

/// A site whose pipeline counts the topic `in` into `out`, and the time that its records start at.
pub(crate) struct Counting {
    pub(crate) site: Site,
    pub(crate) start: i64,
}

impl Counting {
    pub(crate) fn new(label: &str, partitions: i32) -> Counting {
        let site = Site::new(label);
        site.create_topic("in", partitions, &[("retention.ms", "-1")]);
        site.create_topic("out", 1, &[("retention.ms", "-1")]);
        Counting { site, start: an_hour_ago() }
    }

    /// Starts a node and deploys, with these lines at the top, in the source and in the step.
    pub(crate) fn deploy(&self, top: &str, source: &str, step: &[&str]) -> Node {
        let (node, step) = (self.site.start_node(), step.join("\n"));
        node.deploy(&self.site.pipeline(&format!(
            "{top}\n[sources.in]\ntopic = '${{site}}.in'\ngrace = '0s'\n{source}\n\
             [steps.count]\nfrom = 'in'\naggregate = 'toolkit/count'\n{step}\n\
             [sinks.out]\nfrom = 'count'\ntopic = '${{site}}.out'"
        )));
        node
    }

    pub(crate) fn at(&self, key: &str, millis: i64, partition: i32) -> Outgoing {
        record(key, self.start + millis, format!(r#"{{"k":"{key}"}}"#)).on_partition(partition)
    }

    pub(crate) fn send(&self, partition: i32, key: &str, seconds: impl IntoIterator<Item = i64>) {
        self.site.produce(
            "in",
            seconds.into_iter().map(|second| self.at(key, second * 1000, partition)),
        );
    }

    /// Waits for at least `count` results, and gives them all, sorted, as `KEY@START=COUNT`.
    #[track_caller]
    pub(crate) fn results(&self, count: usize) -> Vec<String> {
        let describe = |result: serde_json::Value| {
            let start = (result["windowStart"].as_i64().unwrap() - self.start) / 1000;
            format!("{}@{start}={}", result["key"].as_str().unwrap(), result["count"])
        };
        let mut results: Vec<_> = self
            .site
            .wait_for_records("out", count)
            .iter()
            .map(|stored| describe(stored.json()))
            .collect();
        results.sort();
        results
    }
}

#[test]
fn silent_partitions_turn_idle_and_wake_to_closed_windows() {
    let job = Counting::new("idle", 4);
    let node = job.deploy("", "idle = '1s'", &[TUMBLING, REKEYED]);
    job.send(0, "a", 1..=30);
    assert_eq!(job.results(3), ["a@0=9", "a@10=10", "a@20=10"]);

    job.send(2, "a", [5]);
    let late = job.site.wait_for_records("late", 1);
    assert_eq!(
        (&*late[0].headers["brooklet-partition"], &*late[0].headers["brooklet-offset"]),
        ("2", "0")
    );
    job.send(0, "b", [40]);
    assert_eq!(job.results(4), ["a@0=9", "a@10=10", "a@20=10", "a@30=1"]);
    assert_eq!(node.wait_until_read(32)["late"], 1);
}

#[test]
fn a_partition_that_is_waited_for_holds_the_watermark_and_is_named() {
    let job = Counting::new("held", 2);
    let node = job.deploy(
        "",
        "idle = '1ms'\non_idle = 'wait'",
        &["window = { hopping = '10s', every = '5s' }", REKEYED],
    );
    job.send(1, "b", [0]);
    job.send(0, "a", [12, 7, 30]);
    node.wait_until_read(4);
    let holder = format!("partition 1 of {}", job.site.topic("in"));
    node.wait_for_status("the holder", |status| status["watermarks"].to_string().contains(&holder));
    assert!(job.site.read("out").is_empty());

    job.send(1, "b", [30]);
    assert_eq!(job.results(4), ["a@10=1", "a@5=2", "b@-5=1", "b@0=1"]);
}

#[test]
fn a_silent_partitions_window_closes_as_another_nodes_partition_moves_on() {
    let job = Counting::new("follow", 2);
    let first = job.deploy("", "idle = '1s'", &[TUMBLING]);
    let _second = job.site.start_node();
    first.wait_for_owners(2);
    job.send(0, "a", [1]);
    first.wait_until_read(1);
    job.send(1, "b", [25]);
    assert_eq!(job.results(1), ["a@0=1"]);
}

/// So many records in each of two partitions, one a millisecond, and a last that closes them.
fn backlog(job: &Counting, each: i64) -> impl Iterator<Item = Outgoing> {
    let times = (0..each).chain([each + 10_000]);
    times.flat_map(|millis| [job.at("a", millis, 0), job.at("b", millis, 1)])
}

fn assert_backlog_counted(job: &Counting, node: &Node, each: i64) {
    let windows = 2 * each as usize / 10_000;
    let results = job.results(windows);
    assert!(
        results.len() == windows && results.iter().all(|result| result.ends_with("=10000")),
        "{results:?}"
    );
    assert_eq!(node.wait_until_read(2 * each as usize + 2)["late"], 0);
}

#[test]
fn a_stall_makes_no_partition_with_a_backlog_idle() {
    let job = Counting::new("stall", 2);
    let mut node = job.deploy("tasks = 1", "idle = '1s'", &[TUMBLING]);
    node.freeze();
    job.site.produce("in", backlog(&job, 200_000));
    // The stall is the fault itself, and must outlast `idle`.
    std::thread::sleep(Duration::from_secs(3));
    node.thaw();
    assert_backlog_counted(&job, &node, 200_000);
}

#[test]
fn a_backlog_that_lands_on_idle_partitions_is_not_late() {
    let job = Counting::new("landing", 2);
    let mut node = job.deploy("", "idle = '100ms'", &[TUMBLING, REKEYED]);
    wait_for(
        "both to be idle",
        || node.status(),
        |status| status["tasks"].as_array().unwrap().iter().all(|task| task["held_by"].is_null()),
    );
    node.freeze();
    job.site.produce("in", backlog(&job, 50_000));
    node.thaw();
    assert_backlog_counted(&job, &node, 50_000);
}

#[test]
fn old_sessions_are_the_same_live_and_as_a_backlog() {
    let sessions = ["window = { session = '5s' }", REKEYED];
    let (mut live, mut replay) = (Counting::new("live", 4), Counting::new("replay", 4));
    live.start -= 30 * 86_400_000;
    replay.start = live.start;
    // Only all four partitions together make a burst one session: each alone has gaps of 16 s.
    let fill = |job: &Counting, partition: i32| {
        let seconds = (0..3).flat_map(|burst| {
            (0..3).map(move |round| 100 * burst + 16 * round + 4 * i64::from(partition))
        });
        job.send(partition, "a", seconds.chain([1000]));
    };
    let live_node = live.deploy("", "idle = '1h'", &sessions);
    [0, 2, 3].into_iter().for_each(|partition| fill(&live, partition));
    live_node.wait_until_read(30);
    fill(&live, 1);
    (0..4).for_each(|partition| fill(&replay, partition));
    let replay_node = replay.deploy("", "idle = '1h'", &sessions);

    for (job, node) in [(live, live_node), (replay, replay_node)] {
        assert_eq!(job.results(3), ["a@0=12", "a@100=12", "a@200=12"]);
        assert_eq!(node.wait_until_read(40)["late"], 0);
    }
}

#[test]
fn advance_closes_the_last_window_once_even_if_its_owner_was_frozen() {
    let job = Counting::new("advance", 1);
    let mut frozen = job.deploy("", "idle = '1s'\non_idle = 'advance'", &[TUMBLING]);
    job.send(0, "a", [6]);
    frozen.wait_until_read(1);
    frozen.freeze();
    let mut successor = job.site.start_node();
    assert_eq!(job.results(1), ["a@0=1"]);

    frozen.thaw();
    successor.stop();
    job.send(0, "b", [609]);
    assert_eq!(job.results(2), ["a@0=1", "b@600=1"]);
}
