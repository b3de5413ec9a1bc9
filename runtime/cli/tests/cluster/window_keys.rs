//! Keys written with `window_key = true`, read by Kafka Streams itself.

use crate::harness::{Site, an_hour_ago, record};

#[test]
fn kafka_streams_reads_the_keys_of_time_windows_and_sessions() {
    let (site, start) = (Site::new("window_keys"), an_hour_ago());
    for topic in ["in", "tumbling", "sessions"] {
        site.create_topic(topic, 1, &[]);
    }
    let events = [("a", 1000), ("a", 4000), ("bé", 9000), ("bé", 12_000), ("end", 60_000)];
    site.produce("in", events.map(|(key, after)| record(key, start + after, "{}")));
    let node = site.start_node();
    node.deploy(&site.pipeline(
        r#"
        sources.events = { topic = "${site}.in", grace = "0s" }
        steps.per_ten = { from = "events", aggregate = "toolkit/count", window.tumbling = "10s" }
        steps.visits = { from = "events", aggregate = "toolkit/count", window.session = "5s" }
        sinks.tumbling = { from = "per_ten", topic = "${site}.tumbling", window_key = true }
        sinks.sessions = { from = "visits", topic = "${site}.sessions", window_key = true }
        "#,
    ));

    let tumbling = [("a", 0, 10_000), ("bé", 0, 10_000), ("bé", 10_000, 20_000)];
    let sessions = [("a", 1000, 4000), ("bé", 9000, 12_000)];
    for (topic, kind, windows) in
        [("tumbling", "10000", &tumbling[..]), ("sessions", "session", &sessions)]
    {
        site.wait_for_records(topic, windows.len());
        let read = site.java("ReadWindowedKeys", &[&site.topic(topic), kind]);
        let lines = windows
            .iter()
            .map(|(key, from, to)| format!("{key} {} {}\n", start + from, start + to));
        assert_eq!(read, lines.collect::<String>());
    }
}
