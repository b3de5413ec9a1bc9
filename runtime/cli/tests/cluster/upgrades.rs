//! Changing a pipeline while it runs, with the commands that an operator uses.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, TryRecvError};

use brooklet_sandbox::stock;
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::commands::{assert_has, failure};
use crate::harness::{Node, Site, Stored, an_hour_ago, brooklet, record, run, wait_for};

/// Runs `brooklet COMMAND PIPELINE FLAGS…`, and returns its stdout.
#[track_caller]
fn command(site: &Site, node: &Node, name: &str, flags: &[&str]) -> String {
    run(brooklet(&[name, &site.name, "--server", &node.url]).args(flags), "")
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

const PARTITIONS: i64 = 4;
const KEYS: i64 = 10;

/// Writes the numbers from 0 until `running` is dropped, and returns how many.
fn keep_writing(site: &Site, time: i64, running: &mpsc::Receiver<()>) -> i64 {
    const BATCH: i64 = 40;
    let mut written = 0;
    while running.try_recv() == Err(TryRecvError::Empty) {
        assert!(written < 1_000_000, "the changes take too long");
        let numbered = |n: i64| {
            let value = json!({"n": n, "key": format!("k{}", n % KEYS)});
            record("any", time, value.to_string()).on_partition((n % PARTITIONS) as i32)
        };
        site.produce("in", (written..written + BATCH).map(numbered));
        written += BATCH;
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    written
}

/// For each input partition, in order: whether the new code copied each stretch of its records.
fn stretches(copies: &[Stored]) -> Vec<Vec<bool>> {
    let mut partitions = vec![Vec::new(); PARTITIONS as usize];
    for copy in copies {
        let partition = copy.json()["n"].as_i64().unwrap() % PARTITIONS;
        partitions[partition as usize].push(copy.headers.contains_key("h"));
    }
    partitions.iter_mut().for_each(Vec::dedup);
    partitions
}

#[test]
fn an_upgrade_and_a_rollback_under_load_lose_and_double_nothing() {
    let (site, start) = (Site::new("upgrade"), an_hour_ago());
    site.create_topic("in", PARTITIONS as i32, &[]);
    site.create_topic("copy", 1, &[]);
    let nodes = [site.start_node(), site.start_node()];
    // Both modules count into `{count}`. Only the second one's copies have the header `h`.
    let deploy = |wasm: &[u8], count: &str, copy: &str| {
        site.write("mine.wasm", wasm);
        let body = r#"
            modules.mine = "mine.wasm"
            sources.events = { topic = "${site}.in", grace = "0s", on_idle = "wait" }
            steps.count = { from = "events", key = "key", aggregate = "COUNT", window.tumbling = "1m" }
            steps.copied = { from = "events", COPY }
            sinks.counts = { from = "count", topic = "${site}.counts" }
            sinks.copy = { from = "copied", topic = "${site}.copy" }
        "#;
        let body = body.replace("COUNT", count).replace("COPY", copy);
        let file = site.write("pipeline.toml", site.pipeline(&body));
        parse(&run(&mut brooklet(&["deploy", &file, "--json", "--server", &nodes[0].url]), ""))
    };
    let assert_runs = |status: Value, revision: u64, module: &str, expected: &[bool]| {
        assert_eq!(
            (&status["running_revision"], &status["modules"]),
            (&json!(revision), &json!([module]))
        );
        let is_expected = |seen: &Vec<Vec<bool>>| seen.iter().all(|seen| seen == expected);
        wait_for("every task to write", || stretches(&site.read("copy")), is_expected);
    };
    let (_, toolkit) = stock::MODULES.iter().find(|(name, _)| *name == "toolkit").unwrap();
    let first = deploy(
        toolkit,
        "mine/count",
        r#"filter = "mine/where", params = { field = "n", above = -1 }"#,
    );
    nodes.iter().for_each(|node| node.wait_for_owners(2));

    let written = std::thread::scope(|scope| {
        let (running, still_running) = mpsc::channel();
        let site = &site;
        let load = scope.spawn(move || keep_writing(site, start, &still_running));
        assert_runs(first, 1, "mine@1", &[false]);
        let upgraded = deploy(stock::FAULTY, "mine/tally", r#"map = "mine/route""#);
        assert_runs(upgraded, 2, "mine@2", &[false, true]);
        let rolled_back = parse(&command(site, &nodes[1], "rollback", &["--json"]));
        assert_runs(rolled_back, 3, "mine@1", &[false, true, false]);
        drop(running);
        load.join().unwrap()
    });

    assert!(site.read("counts").is_empty(), "the window was not open throughout");
    let closing = record("any", start + 60_000, r#"{"n": -1, "key": "later"}"#);
    site.produce("in", (0..PARTITIONS as i32).map(|number| closing.clone().on_partition(number)));
    nodes[0].wait_until_read((written + PARTITIONS) as usize);
    let mut copied: Vec<_> =
        site.read("copy").iter().map(|it| it.json()["n"].as_i64().unwrap()).collect();
    copied.sort_unstable();
    assert!(copied.iter().copied().eq(0..written), "{} copies of {written}", copied.len());
    let results = site.wait_for_records("counts", KEYS as usize);
    let counts: BTreeMap<_, _> =
        results.iter().map(|it| (it.key_text(), it.json()["count"].clone())).collect();
    assert_eq!(counts, (0..KEYS).map(|key| (format!("k{key}"), json!(written / KEYS))).collect());
    assert_eq!(results.len(), counts.len());
    for node in &nodes {
        let log = node.process.stderr();
        let times = |words| log.matches(words).count();
        assert_eq!([times("starting workers"), times("swapping the revision in")], [1, 2]);
    }
}

/// Counts the key `a` in windows of ten seconds.
struct Counting {
    site: Site,
    node: Node,
    start: i64,
}

impl Counting {
    fn start(label: &str) -> Counting {
        let site = Site::new(label);
        site.create_topic("in", 1, &[]);
        Counting { node: site.start_node(), site, start: an_hour_ago() }
    }

    fn file(&self, function: &str) -> String {
        let body = r#"
            sources.events = { topic = "${site}.in", grace = "0s" }
            steps.count = { from = "events", FUNCTION, window.tumbling = "10s" }
            sinks.out = { from = "count", topic = "${site}.out" }
        "#;
        self.site.write("pipeline.toml", self.site.pipeline(&body.replace("FUNCTION", function)))
    }

    #[track_caller]
    fn deploy(&self, function: &str) -> String {
        run(&mut brooklet(&["deploy", &self.file(function), "--server", &self.node.url]), "")
    }

    #[track_caller]
    fn command(&self, name: &str, flags: &[&str]) -> String {
        command(&self.site, &self.node, name, flags)
    }

    #[track_caller]
    fn refusal(&self, name: &str, flags: &[&str]) -> String {
        failure(&[&[name, &self.site.name, "--server", &self.node.url], flags].concat())
    }

    fn send(&self, seconds: &[i64]) {
        let at = |second: &i64| record("a", self.start + second * 1000, r#"{"n": 1}"#);
        self.site.produce("in", seconds.iter().map(at));
    }

    #[track_caller]
    fn assert_counts(&self, expected: &[u64]) {
        let results = self.site.wait_for_records("out", expected.len());
        let counts: Vec<_> = results.iter().map(|result| result.json()["count"].clone()).collect();
        assert_eq!(counts, expected);
    }
}

const COUNT: &str = r#"aggregate = "toolkit/count""#;
/// Its accumulator has all that a count's has, and more that it cannot do without.
const STATS: &str = r#"aggregate = "toolkit/stats", params.field = "n""#;

#[test]
fn a_function_that_cannot_read_the_state_is_refused_and_the_old_one_runs_on() {
    let job = Counting::start("unreadable");
    job.deploy(COUNT);
    job.send(&[1, 2]);
    job.node.wait_until_read(2);
    let said = failure(&["deploy", &job.file(STATS), "--server", &job.node.url]);
    assert_has(&said, &["cannot keep", "\"count\"", "sum", "--reset"]);
    job.send(&[3, 11]);
    job.assert_counts(&[3]);
    assert_eq!(job.node.status()["revision"], 1);

    // A count can go on from statistics, but once it has stored its own there is no way back.
    run(&mut brooklet(&["deploy", &job.file(STATS), "--reset", "--server", &job.node.url]), "");
    job.node.wait_until_read(4);
    assert_has(&job.deploy(COUNT), &["is running revision 3"]);
    job.send(&[12]);
    job.node.wait_until_read(5);
    assert_has(
        &job.refusal("rollback", &[]),
        &["cannot keep", "sum", "Roll back with --drop-state count"],
    );
    job.send(&[21]);
    job.assert_counts(&[3, 3, 2]);
    assert_has(&job.command("rollback", &["--reset"]), &["is running revision 4"]);
    job.assert_counts(&[3, 3, 2, 3, 2]);
    let listed = job.command("revisions", &[]);
    assert_has(&listed, &["rollback to 2, with reset", "deploy, with reset", "toolkit@1"]);
    assert_has(&job.command("revisions", &["3"]), &["--- 2/pipeline", "\n-", "toolkit/stats"]);
    let file = std::fs::read_to_string(job.file(COUNT)).unwrap();
    assert_eq!(job.command("revisions", &["1", "--file"]).trim_end(), file.trim_end());
    assert_has(&job.refusal("revisions", &["5"]), &["no revision 5"]);
}

#[test]
fn a_pipeline_is_paused_resumed_past_lost_input_reset_and_deleted() {
    let mut job = Counting::start("operate");
    let Counting { site, node, .. } = &job;
    job.deploy(COUNT);
    job.send(&[1, 2]);
    node.wait_until_read(2);

    assert_eq!(job.command("pause", &[]), format!("{} is paused at revision 1\n", site.name));
    for (seconds, lag) in [(&[3, 11][..], 2), (&[12], 3)] {
        job.send(seconds);
        let status = node.wait_for_status("the lag to rise", |status| status["lag"] == lag);
        assert_eq!((&status["state"], &status["counters"]["read"]), (&json!("paused"), &json!(2)));
    }
    // A deployment does not end a pause.
    assert_has(&job.deploy(&format!("{COUNT}, on_error = 'skip'")), &["is paused at revision 2"]);
    assert!(site.read("out").is_empty());
    assert_has(&job.command("resume", &[]), &["is running revision 2"]);
    job.assert_counts(&[3]);
    node.wait_until_read(5);

    job.command("pause", &[]);
    job.node.stop();
    job.send(&[13, 14, 15, 21]);
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&job.site.topic("in"), 0, Offset::Offset(7)).unwrap();
    job.site
        .administer(async |admin, options| admin.delete_records(&before, options).await.unwrap());
    job.node = job.site.start_node();
    let holds = |status: &Value| status["state"] == "paused" && status["lag"] != 0;
    job.node.wait_for_status("the pause to hold", holds);
    assert_has(&job.refusal("resume", &[]), &["failed", "offsets 5 to 6", "--skip-lost"]);
    assert_has(&job.command("status", &[]), &["is failed"]);
    job.command("resume", &["--skip-lost"]);
    job.assert_counts(&[3, 3]);
    assert_eq!(job.node.wait_until_read(7)["lost"], 2);
    assert_has(&job.command("status", &[]), &["lost       2 offsets", "STEP", "count"]);

    job.send(&[22, 23, 31]);
    job.assert_counts(&[3, 3, 3]);
    assert_has(&job.refusal("reset", &["--to", "noon"]), &["\"noon\"", "RFC 3339"]);
    let time = jiff::Timestamp::from_millisecond(job.start + 22_000).unwrap().to_string();
    assert_has(&job.command("reset", &["--to", &time]), &["is running revision 3"]);
    job.assert_counts(&[3, 3, 3, 2]);
    assert_eq!(job.node.wait_until_read(3)["lost"], 0);
    let newest = &parse(&job.command("revisions", &["--json"]))[0];
    assert_eq!([&newest["action"], &newest["reset_to"], &newest["diff"]], ["reset", &time, ""]);

    assert_has(&job.command("delete", &[]), &["is deleted"]);
    let left = ["dead-letters", "in", "late", "out"].map(String::from).into();
    wait_for("internal topics to go", || job.site.topics(), |topics| *topics == left);
    job.assert_counts(&[3, 3, 3, 2]);
    assert_has(&job.refusal("pause", &[]), &["there is no pipeline"]);
}

#[test]
fn the_commands_show_their_token() {
    const TOKEN: &str = "-a-token/of+some.length";
    let site = Site::new("token");
    let node = site.start_node_on("disk", &[&format!("--token={TOKEN}")]);
    let status = ["status", "--server", &node.url];
    assert_has(&failure(&status), &["token"]);
    assert_has(&run(brooklet(&status).args(["--token", TOKEN]), ""), &["No pipelines"]);
    let from_a_file = format!("{TOKEN}\n");
    assert_has(&run(brooklet(&status).env("BROOKLET_TOKEN", from_a_file), ""), &["No pipelines"]);
    let said = failure(&[&status[..], &["--token", "hunter2\r\nX: y"]].concat());
    assert!(said.contains("visible ASCII") && !said.contains("hunter2"), "{said}");
}
