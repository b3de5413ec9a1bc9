//! `brooklet dev`

use std::net::TcpListener;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Process, Site, an_hour_ago, brooklet, record, run, wait_for};

fn dev(folder: &Path, flags: &[&str]) -> Process {
    let mut command = brooklet(&["dev", ".", "--listen", "127.0.0.1:0"]);
    Process::start(command.args(flags).current_dir(folder), "")
}

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn field(line: &str, name: &str) -> Value {
    serde_json::from_str::<Value>(line).unwrap()[name].clone()
}

#[test]
fn a_new_sensor_project_shows_results_and_a_dashboard() {
    let folder = tempfile::tempdir().unwrap();
    run(brooklet(&["new", "trial", "--example", "sensors"]).current_dir(&folder), "");
    // If this fails, the default port is taken all the same.
    let _taken = TcpListener::bind("127.0.0.1:7070");
    let temporary = tempfile::tempdir().unwrap();
    let mut command = brooklet(&["dev", "trial"]);
    let mut dev = Process::start(command.current_dir(&folder).env("TMPDIR", temporary.path()), "");

    let dashboard = dev.wait_until_it_says("Dashboard");
    dev.wait_until_it_says("for trying things");
    // Each sensor's first window may have begun before the simulator did.
    let lines = dev.wait_for_lines(10);
    assert_eq!(field(&lines[9], "count"), 100, "{lines:?}");
    assert!(field(&lines[9], "sensorId").as_str().unwrap().starts_with("PS"));
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let page = agent.get(&dashboard).call().unwrap().body_mut().read_to_string().unwrap();
    assert!(page.contains("<html") && page.contains("running"), "{page}");

    dev.signal(Signal::INT);
    assert_eq!(dev.wait().code(), Some(0));
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

const COUNTS: &str = r#"
name = "counts"
sources.events = { topic = "events", time = "at", grace = "0s" }
steps.count = { from = "events", aggregate = "toolkit/count", global = true, window.tumbling = "10s" }
sinks.out = { from = "count", topic = "out" }
dev.input = "events.jsonl"
"#;

#[test]
fn a_change_is_deployed_and_a_mistake_is_survived() {
    let events = "{\"at\":1000}\n{\"at\":2000}\n{\"when\":3}\n{\"at\":11000}\n{\"at\":500}\n{\"at\":25000}\n";
    let folder = folder_with(&[("pipeline.toml", COUNTS), ("events.jsonl", events)]);
    let edit =
        |from, to| std::fs::write(folder.path().join("pipeline.toml"), COUNTS.replace(from, to));
    let mut dev = dev(folder.path(), &[]);
    dev.wait_for_lines(2);
    assert!(dev.wait_until_it_says("dead letter at events").contains("when"));
    assert!(dev.wait_until_it_says("late record at count").contains("500"));

    edit("grace", "graec").unwrap();
    dev.wait_until_it_says("pipeline.toml:3");
    edit("10s", "20s").unwrap();
    dev.wait_until_it_says("Resetting");
    let counts: Vec<_> = dev.wait_for_lines(3).iter().map(|line| field(line, "count")).collect();
    assert_eq!(counts, [2, 1, 4]);
    dev.stop();
}

#[test]
fn an_edited_function_is_rebuilt_and_swapped_in_with_its_open_window() {
    let folder = tempfile::tempdir().unwrap();
    run(brooklet(&["new", "swapped"]).current_dir(&folder), "");
    let source = folder.path().join("swapped/src/lib.rs");
    let original = std::fs::read_to_string(&source).unwrap();
    let mut command = brooklet(&["dev", "swapped", "--listen", "127.0.0.1:0"]);
    // Shared with the other tests, so that the SDK's dependencies are built once.
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("guests"));
    let mut dev = Process::start(command.current_dir(&folder), "");
    let dashboard = dev.wait_until_it_says("Dashboard");
    // The project's input leaves one window open, with one ride of 1,100 cents.
    assert_eq!(dev.wait_for_lines(3).len(), 3);

    std::fs::write(&source, "fn broken( {}").unwrap();
    dev.wait_until_it_says("Waiting for another change");
    std::fs::write(&source, original.replace(r#""cents": self.cents"#, r#""takings": self.cents"#))
        .unwrap();
    dev.wait_until_it_says("is running revision 2");
    let ride = |time| json!({"value": {"cab": "A1", "time": time, "meters": 2000, "cents": 50}});
    let rides = format!("{}\n{}", ride("2024-05-01T08:02:30Z"), ride("2024-05-01T08:04:00Z"));
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent.post(format!("{dashboard}/v1/topics/rides/records")).send(rides).unwrap();
    assert_eq!(dev.wait_for_lines(4)[3..], [r#"{"cab":"A1","rides":2,"takings":1150}"#]);
    assert!(!dev.stderr().contains("Resetting"));
    dev.stop();
}

#[test]
fn an_input_larger_than_the_embedded_broker_is_all_counted() {
    let mut random = fastrand::Rng::with_seed(1);
    // About 20 MiB that do not compress.
    let mut events = String::new();
    for at in 0..=10_000 {
        let noise: String = (0..2000).map(|_| random.alphanumeric()).collect();
        events += &format!("{}\n", json!({"at": at, "noise": noise}));
    }
    let folder = folder_with(&[("pipeline.toml", COUNTS), ("large.jsonl", &events)]);
    let mut dev =
        dev(folder.path(), &["--input", "events=large.jsonl", "--output-format", "records"]);
    let line = dev.wait_for_lines(1).remove(0);
    assert_eq!(
        (field(&line, "sink"), &field(&line, "value")["count"]),
        (json!("out"), &json!(10_000))
    );
    dev.stop();
}

#[test]
fn on_real_brokers_it_shows_only_its_own_results_and_removes_its_internal_topics() {
    let site = Site::new("dev");
    for topic in ["in", "out"] {
        site.create_topic(topic, 1, &[]);
        site.produce(topic, [record("a", an_hour_ago(), format!("was {topic}"))]);
    }
    let pipeline = r#"
        sources.events.topic = "${site}.in"
        sinks.out = { from = "events", topic = "${site}.out" }
        dev.simulate = "sensors"
    "#;
    site.write("pipeline.toml", site.pipeline(pipeline));
    let mut dev = dev(&site.path(""), &["--brokers", &site.brokers]);
    assert_eq!(dev.wait_for_lines(1), ["was in"]);
    assert!(site.topics().iter().any(|topic| topic.ends_with(".changelog")));
    dev.stop();
    assert_eq!(site.read("in").len(), 1);
    let left = ["dead-letters", "in", "late", "out"].map(String::from).into();
    wait_for("internal topics to go", || site.topics(), |topics| *topics == left);
}
