//! Keys written with `window_key = true`, read by Kafka Streams itself.

use std::process::Command;

use crate::harness::{Site, an_hour_ago, record, run, setting};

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

    let (libs, classes) = (setting("BROOKLET_TEST_KAFKA_LIBS"), site.path("classes"));
    // The broker's own jars would add warnings about their manifests and annotation processors.
    let jars = std::fs::read_dir(&libs).unwrap().map(|jar| jar.unwrap().path()).filter(|jar| {
        let name = jar.file_name().unwrap().to_string_lossy();
        name.starts_with("kafka-clients-") || name.starts_with("kafka-streams-")
    });
    let mut javac = Command::new("javac");
    javac.args(["-Xlint:all", "-Werror", "-d"]).arg(&classes);
    javac.arg("-cp").arg(std::env::join_paths(jars).unwrap());
    run(javac.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/ReadWindowedKeys.java")), "");

    let tumbling = [("a", 0, 10_000), ("bé", 0, 10_000), ("bé", 10_000, 20_000)];
    let sessions = [("a", 1000, 4000), ("bé", 9000, 12_000)];
    for (topic, kind, windows) in
        [("tumbling", "10000", &tumbling[..]), ("sessions", "session", &sessions)]
    {
        site.wait_for_records(topic, windows.len());
        let mut java = Command::new("java");
        java.args(["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-XX:TieredStopAtLevel=1"]);
        java.args(["-cp", &format!("{}:{libs}/*", classes.display()), "ReadWindowedKeys"]);
        let read = run(java.args([&site.brokers, &site.topic(topic), kind]), "");
        let lines = windows
            .iter()
            .map(|(key, from, to)| format!("{key} {} {}\n", start + from, start + to));
        assert_eq!(read, lines.collect::<String>());
    }
}
