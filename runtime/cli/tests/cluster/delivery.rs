//! Every record counts once: beside bad records, and when nodes come and go.

use serde_json::{Value, json};

use crate::harness::{Node, Reading, Site, Stored, an_hour_ago, assert_summaries, record};

#[test]
fn bad_records_become_dead_letters_and_their_neighbours_count() {
    let (site, start) = (Site::new("dead_letters"), an_hour_ago());
    site.create_topic("in", 2, &[]);
    let node = site.start_node();
    node.upload_faulty();
    let bad: [(&[u8], &str); 3] = [
        (b"plain words", "JSON"),
        (b"{\"cut\": \xff", "not UTF-8"),
        (br#"{"do":"panic"}"#, "asked to panic"),
    ];
    // Written first, so that good and bad arrive in one batch.
    let values = bad.iter().flat_map(|(value, _)| [*value, b"{}"]);
    let values = [b"{}".as_slice()].into_iter().chain(values);
    site.produce("in", values.map(|value| record("a", start + 1000, value).on_partition(1)));
    site.produce(
        "in",
        [0, 1].map(|p| record(&format!("end{p}"), start + 10_000, "{}").on_partition(p)),
    );
    node.deploy(&site.pipeline(
        r#"
        sources.events = { topic = "${site}.in", grace = "0s" }
        steps.tally = { from = "events", aggregate = "faulty/tally", window.tumbling = "10s" }
        sinks.out = { from = "tally", topic = "${site}.out" }
        "#,
    ));

    let counters = node.wait_until_read(9);
    assert_eq!((&counters["failed"], &counters["late"]), (&json!(3), &json!(0)));
    let results: Vec<_> = site.wait_for_records("out", 1).iter().map(Stored::json).collect();
    let window = json!({"key": "a", "windowStart": start, "windowEnd": start + 10_000, "count": 4});
    assert_eq!(results, [window]);

    let mut letters = site.wait_for_records("dead-letters", 3);
    letters.sort_by_key(|letter| letter.headers["brooklet-offset"].clone());
    assert_eq!(letters.len(), 3);
    for ((letter, (bytes, reason)), offset) in letters.iter().zip(bad).zip(["1", "3", "5"]) {
        assert_eq!((letter.key_text(), letter.value.as_deref()), ("a".into(), Some(bytes)));
        let header = |name: &str| letter.headers[&format!("brooklet-{name}")].as_str();
        let origin = ["topic", "partition", "offset", "step"].map(header);
        assert_eq!(origin, [&site.topic("in"), "1", offset, "tally"]);
        assert!(header("reason").contains(reason), "{letter:?}");
    }
}

/// The sensor job on four partitions, fed half a second at a time, so that windows are always open.
struct SensorJob {
    site: Site,
    start: i64,
    readings: Vec<Reading>,
    halves: i64,
}

impl SensorJob {
    const SENSORS: usize = 40;

    fn start(label: &str) -> (SensorJob, Node) {
        let site = Site::new(label);
        site.create_topic("in", 4, &[]);
        let node = site.start_node();
        node.deploy(&site.pipeline(
            r#"
            sources.readings = { topic = "${site}.in", time = "timestamp", grace = "0s", on_idle = "wait" }
            steps.per_second = { from = "readings", aggregate = "sensor-aggregator/summary", window.tumbling = "1s" }
            sinks.out = { from = "per_second", topic = "${site}.out" }
            "#,
        ));
        (SensorJob { site, start: an_hour_ago(), readings: Vec::new(), halves: 0 }, node)
    }

    fn feed(&mut self, halves: i64) {
        let times = (self.halves * 500..(self.halves + halves) * 500).step_by(10);
        let new: Vec<_> = (times.flat_map(|time| (0..Self::SENSORS).map(move |id| (time, id))))
            .map(|(time, id)| Reading {
                sensor_id: format!("s{id}"),
                timestamp: self.start + time,
                measurement: (time + id as i64) as f64 / 1024.0,
            })
            .collect();
        self.site.produce("in", new.iter().map(|r| record(&r.sensor_id, r.timestamp, r.json())));
        self.readings.extend(new);
        self.halves += halves;
    }

    #[track_caller]
    fn assert_exact(mut self, node: &Node) {
        node.wait_until_read(self.readings.len());
        let closed = (self.halves - 1) / 2;
        self.readings.retain(|reading| reading.timestamp < self.start + closed * 1000);
        let results = self.site.wait_for_records("out", closed as usize * Self::SENSORS);
        assert_summaries(
            &results.iter().map(Stored::json).collect::<Vec<_>>(),
            &self.readings,
            1000,
        );
    }
}

#[test]
fn sigterm_hands_open_windows_over_to_a_second_node() {
    let (mut job, mut first) = SensorJob::start("handover");
    job.feed(5);
    first.wait_until_read(job.readings.len());
    let mut second = job.site.start_node();
    job.feed(4);
    second.wait_for_owners(2);
    job.feed(10);
    first.stop();
    // It signed off, and did not leave that to a timeout.
    assert_eq!(second.get("nodes")["items"].as_array().unwrap().len(), 1);
    job.feed(4);
    second.wait_for_owners(1);
    job.assert_exact(&second);
    second.stop();
}

#[test]
fn a_node_that_wakes_after_losing_its_tasks_repeats_nothing() {
    let (mut job, mut first) = SensorJob::start("frozen");
    job.feed(5);
    first.wait_until_read(job.readings.len());
    job.feed(10);
    first.freeze();
    let second = job.site.start_node();
    job.feed(4);
    second.wait_until_read(job.readings.len());
    first.thaw();
    job.feed(4);
    second.wait_for_owners(2);
    job.feed(2);
    job.assert_exact(&second);
}

#[test]
fn timers_fire_once_across_sigkill() {
    let (site, start) = (Site::new("timers"), an_hour_ago());
    site.create_topic("in", 1, &[]);
    let mut first = site.start_node();
    first.upload_faulty();
    first.deploy(&site.pipeline(
        r#"
        sources.requests = { topic = "${site}.in", grace = "0s" }
        steps.remind = { from = "requests", process = "faulty/remind" }
        sinks.out = { from = "remind", topic = "${site}.out" }
        "#,
    ));
    let request = |key, after: i64, timer: Value| record(key, start + after, timer.to_string());
    let fired = |count| {
        let mut keys: Vec<_> =
            site.wait_for_records("out", count).iter().map(Stored::key_text).collect();
        keys.sort();
        keys
    };
    // The pending timers come first, so they are committed by the time that the others show.
    site.produce(
        "in",
        [
            request("event-after", 0, json!({"event_at": start + 20_000})),
            request("wall-after", 0, json!({"wall_after": 10_000})),
            request("event-before", 0, json!({"event_at": start + 1000})),
            request("wall-before", 2000, json!({"wall_after": 1})),
        ],
    );
    assert_eq!(fired(2), ["event-before", "wall-before"]);
    first.kill();

    let mut second = site.start_node();
    assert_eq!(fired(3), ["event-before", "wall-after", "wall-before"]);
    site.produce("in", [request("clock", 30_000, json!({}))]);
    assert_eq!(fired(4), ["event-after", "event-before", "wall-after", "wall-before"]);
    second.kill();

    // A timer that came back from the changelog would fire before this last one.
    let _third = site.start_node();
    site.produce("in", [request("last", 40_000, json!({"wall_after": 1}))]);
    assert_eq!(fired(5), ["event-after", "event-before", "last", "wall-after", "wall-before"]);
}
