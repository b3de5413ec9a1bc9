//! `deploy`, `status`, `produce`, `consume`, `simulate`, `completions`, and the flags of `serve`.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{
    Process, Reading, Site, Stored, an_hour_ago, brooklet, record, repository, run, wait_for,
};

/// Runs a command that must fail with exit code 1, and returns its stderr.
#[track_caller]
pub(crate) fn failure(args: &[&str]) -> String {
    let mut process = Process::start(&mut brooklet(args), "");
    assert_eq!(process.wait().code(), Some(1));
    process.stderr()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn deploy_uploads_waits_and_keeps_state_unless_told_to_reset() {
    let (site, start) = (Site::new("deploy"), an_hour_ago());
    let node = site.start_node();
    site.write("mine.wasm", brooklet_sandbox::stock::FAULTY);
    let pipeline = r#"
        vars.size = "10s"
        modules.mine = "mine.wasm"
        topics."SITE.in".partitions = 1
        sources.events = { topic = "${site}.in", grace = "0s" }
        steps.tally = { from = "events", aggregate = "mine/tally", window.tumbling = "${size}" }
        sinks.out = { from = "tally", topic = "${site}.out" }
    "#;
    let file = site.write("pipeline.toml", site.pipeline(&pipeline.replace("SITE", &site.name)));
    let deploy = ["deploy", &file, "--server", &node.url];
    let counts = |count| -> Vec<_> {
        site.wait_for_records("out", count)
            .iter()
            .map(|result| result.json()["count"].clone())
            .collect()
    };

    let running = format!("{} is running revision 1\n", site.name);
    assert_eq!(run(&mut brooklet(&deploy), ""), running);
    assert_eq!(node.status()["state"], "running");
    assert_eq!(run(&mut brooklet(&deploy), ""), running);
    site.produce("in", [1, 2, 11, 25].map(|second| record("a", start + second * 1000, "{}")));
    assert_eq!(counts(2), [2, 1]);
    node.wait_until_read(4);

    let status =
        |args: &[&str]| run(brooklet(&["status"]).args(args).env("BROOKLET_SERVER", &node.url), "");
    assert_has(&status(&[]), &["PIPELINE", &site.name, "running"]);
    assert_has(&status(&[&site.name]), &["is running: revision 1", "mine@1", &site.topic("out")]);
    let listed: Value = serde_json::from_str(&status(&["--json"])).unwrap();
    assert_eq!(listed[0]["counters"]["read"], 4);
    assert_has(&failure(&["status", "other", "--server", &node.url]), &["other"]);

    let wider = [&deploy[..], &["--var", "size=20s"]].concat();
    assert_has(&failure(&wider), &["cannot keep", "tally", "--reset"]);
    let reply: Value =
        serde_json::from_str(&run(brooklet(&wider).args(["--reset", "--json"]), "")).unwrap();
    assert_eq!((&reply["state"], &reply["revision"]), (&json!("running"), &json!(2)));
    assert_eq!(counts(3), [2, 1, 3]);
}

#[test]
fn deploy_names_every_mistake_with_its_line() {
    let site = Site::new("mistakes");
    let node = site.start_node();
    let body = "sources.a = { topic = 'a', graec = '1s' }\n\
                steps.b = { from = 'a', filter = 'toolkit/wehre' }\n\
                sinks.c = { from = 'b', topic = 'c' }";
    let file = site.write("pipeline.toml", site.pipeline(body));
    let said = failure(&["deploy", &file, "--server", &node.url]);
    assert_has(&said, &["pipeline.toml:3", "graec", "pipeline.toml:4", "wehre"]);
    assert_eq!(node.get("pipelines")["items"], json!([]));
}

#[test]
fn a_prefix_begins_every_topic_that_brooklet_invents() {
    let site = Site::new("prefix");
    site.create_topic("in", 1, &[]);
    let node = site.start_node_on("disk", &["--prefix", &site.topic("own."), "--threads", "1"]);
    node.deploy(&site.pipeline(
        r#"
        sources.events.topic = "${site}.in"
        sinks.out = { from = "events", topic = "${site}.out" }
        "#,
    ));
    let (invented, named): (Vec<_>, Vec<_>) =
        site.topics().into_iter().partition(|topic| topic.starts_with("own."));
    assert_eq!(named, ["in", "out"]);
    assert_has(&invented.join(" "), &["dead-letters", "late", "changelog"]);
}

#[test]
fn records_survive_produce_and_consume() {
    let (site, time) = (Site::new("files"), an_hour_ago());
    let (topic, brokers) = (site.topic("t"), site.brokers.as_str());
    let command = |name, flags: &[&str]| {
        let mut command = brooklet(&[name, &topic, "--brokers", brokers]);
        command.args(flags);
        command
    };
    let records = [
        json!({"key": "a", "time": time, "value": {"n": 1}, "headers": {"h": "x"}}),
        json!({"key": null, "time": time, "text": ""}),
        json!({"key": "a", "time": time, "value": null}),
        json!({"key": "b", "time": time, "base64": "/w=="}),
    ];
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    let flags = ["-", "--input-format", "records", "--partitions", "3", "--partition", "2"];
    run(&mut command("produce", &flags), &lines);
    let stored = site.read("t");
    assert_eq!(
        stored.iter().map(|r| (r.partition, r.time)).collect::<Vec<_>>(),
        [(2, Some(time)); 4]
    );

    let read = json_lines(&run(&mut command("consume", &["--output-format", "records"]), ""));
    assert_eq!(read.len(), records.len());
    for (offset, (read, mut written)) in read.into_iter().zip(records).enumerate() {
        (written["partition"], written["offset"]) = (json!(2), json!(offset));
        assert_eq!(read, written);
    }
    assert_eq!(run(&mut command("consume", &["--count", "1"]), ""), "{\"n\":1}\n");

    let mut following = Process::start(&mut command("consume", &["--follow"]), "");
    following.wait_for_lines(4);
    let csv = site.write("rooms.csv", "room,degrees\nattic,12.5\n,3\ncellar,9\n");
    let said = failure(&["produce", &topic, &csv, "--key", "room", "--brokers", brokers]);
    assert_has(&said, &["rooms.csv, line 3", "Wrote 2 records", "1 unreadable row"]);
    let mut rooms = following.wait_for_lines(6).split_off(4);
    rooms.sort();
    assert_eq!(rooms, [r#"{"room":"attic","degrees":12.5}"#, r#"{"room":"cellar","degrees":9}"#]);
    following.stop();

    assert_has(
        &failure(&["consume", &site.topic("tt"), "--brokers", brokers]),
        &["no topic", &topic],
    );
    let said = failure(&["produce", &topic, &csv, "--partition", "3", "--brokers", brokers]);
    assert_has(&said, &["no partition 3"]);
}

#[test]
fn a_record_from_a_pipe_is_written_without_waiting_for_the_next() {
    let site = Site::new("piped");
    run(&mut brooklet(&["produce", &site.topic("t"), "-", "--brokers", &site.brokers]), "{}\n");
    let mut produce = brooklet(&["produce", &site.topic("t"), "-", "--brokers", &site.brokers]);
    let mut producer =
        produce.args(["--input-format", "records"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = producer.stdin.take().unwrap();
    pipe.write_all(b"{\"value\": 1}\n").unwrap();
    wait_for("the record", || site.read("t").len(), |records| *records == 2);
    drop(pipe);
    assert!(producer.wait().unwrap().success());
}

#[test]
fn a_simulated_backlog_is_seeded_normal_and_in_the_past() {
    let site = Site::new("simulate");
    let simulate = |short: &str, seed: &str| -> Vec<Reading> {
        let mut command = brooklet(&["simulate", "sensors", "--topic", &site.topic(short)]);
        command.args(["--sensors", "3", "--every", "1s", "--count", "10000", "--seed", seed]);
        run(command.args(["--partitions", "1", "--brokers", &site.brokers]), "");
        let read = |stored: Stored| {
            let reading: Reading = serde_json::from_value(stored.json()).unwrap();
            assert_eq!(
                (stored.key_text(), stored.time),
                (reading.sensor_id.clone(), Some(reading.timestamp))
            );
            reading
        };
        site.read(short).into_iter().map(read).collect()
    };
    let measurements =
        |readings: &[Reading]| readings.iter().map(|r| r.measurement).collect::<Vec<_>>();

    let readings = simulate("a", "7");
    assert_eq!(readings.len(), 10_000);
    assert!(readings[9999].timestamp < jiff::Timestamp::now().as_millisecond());
    for (reading, index) in readings.iter().zip(0..) {
        assert_eq!(reading.sensor_id, format!("PS00{}X", index % 3));
        assert_eq!(reading.timestamp, readings[0].timestamp + index / 3 * 1000);
    }
    let values = measurements(&readings);
    let mean = values.iter().sum::<f64>() / 1e4;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 1e4).sqrt();
    assert!((mean - 1.0).abs() < 0.01 && (deviation - 0.25).abs() < 0.01, "{mean} {deviation}");
    assert_eq!(measurements(&simulate("b", "7")), values);
    assert_ne!(measurements(&simulate("c", "8")), values);

    // Far more than a pipe holds, so the reader is gone before the end.
    let mut consume = brooklet(&["consume", &site.topic("a"), "--brokers", &site.brokers]);
    let mut child = consume.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), String::from_utf8_lossy(&output.stderr)),
        (Some(0), "".into())
    );
}

#[test]
fn a_live_simulation_delivers_all_that_it_counted_when_stopped() {
    let site = Site::new("live");
    site.create_topic("in", 2, &[]);
    let args = ["simulate", "sensors", "--topic", &site.topic("in"), "--brokers", &site.brokers];
    let mut simulation = Process::start(&mut brooklet(&args), "");
    site.wait_for_records("in", 100);
    simulation.stop();
    let (records, now) = (site.read("in"), jiff::Timestamp::now().as_millisecond());
    assert_has(&simulation.stderr(), &[&format!("Wrote {} readings", records.len())]);
    assert!(records.iter().all(|record| record.time.unwrap() <= now));
}

#[test]
fn a_server_or_broker_that_does_not_answer_is_named() {
    // Ours and not listening, so it refuses, and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    assert_has(
        &failure(&["status", "--server", &address]),
        &["cannot reach", &address, "--server"],
    );
    let said = failure(&["consume", "any", "--brokers", &address]);
    assert_has(&said, &["not answering", &address]);
    assert_eq!(said.lines().count(), 1, "{said}");
}

#[test]
fn kafka_settings_reach_the_client_and_secrets_are_not_shown() {
    let site = Site::new("settings");
    let consume = |settings: &str| {
        let file = site.write("kafka.properties", settings);
        failure(&["consume", "any", "--brokers", &site.brokers, "--kafka-config", &file])
    };
    assert_has(&consume("no.such.setting=1"), &["no.such.setting"]);
    let said = consume("# SASL\nsasl.password hunter2");
    assert!(said.contains("line 2") && !said.contains("hunter2"), "{said}");

    let mut help = brooklet(&["serve", "--help"]);
    let help = run(help.env("BROOKLET_DATABASE", "postgres://user:hunter2@db/x"), "");
    assert!(help.contains("BROOKLET_DATABASE") && !help.contains("hunter2"), "{help}");
}

/// Every command below `path`, with its long flags, as `--help` lists them.
fn commands_and_flags(path: &[&str], found: &mut Vec<(String, Vec<String>)>) {
    let help = run(brooklet(path).arg("-h"), "");
    let entries = |heading: &str| -> Vec<&str> {
        let section = help.split("\n\n").filter_map(|section| section.strip_prefix(heading));
        let lines = section.flat_map(str::lines).filter(|line| !line.starts_with("   "));
        lines.filter_map(|line| line.split_whitespace().next()).collect()
    };
    let commands = entries("Commands:");
    if commands.is_empty() {
        let lines = help.lines().filter(|line| !line.starts_with("       "));
        let first_words =
            lines.filter_map(|line| line.split_whitespace().find(|w| !w.ends_with(',')));
        let flags = first_words.filter(|word| word.starts_with("--") && *word != "--help");
        found.push((path.join(" "), flags.map(Into::into).collect()));
    }
    for command in commands.into_iter().filter(|command| *command != "help") {
        commands_and_flags(&[path, &[command]].concat(), found);
    }
}

#[test]
fn the_reference_and_the_completions_have_every_command_and_flag() {
    let page = std::fs::read_to_string(repository().join("docs/cli.md")).unwrap();
    let section = |heading: &str| {
        let found =
            page.split("\n#").find(|section| section.lines().next().unwrap().contains(heading));
        found.unwrap_or_else(|| panic!("docs/cli.md has no heading with {heading}"))
    };
    let completions = run(&mut brooklet(&["completions", "bash"]), "");
    run(std::process::Command::new("bash").arg("-n"), &completions);
    let mut commands = Vec::new();
    commands_and_flags(&[], &mut commands);
    assert!(
        commands
            .iter()
            .any(|(name, flags)| name == "resume" && flags.contains(&"--skip-lost".into()))
    );
    for (command, flags) in commands {
        // A command's section has its own flags, and links to the groups that it shares.
        let own = section(&format!("`{command}`"));
        let groups = own.split('[').filter_map(|link| link.split_once(" flags](#"));
        let text = groups.fold(format!("{own} {}", section("Command line")), |text, (group, _)| {
            text + section(&format!("{group} flags"))
        });
        let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
        for flag in flags {
            assert!(words.contains(&flag.as_str()), "docs/cli.md lacks `{command} {flag}`");
            assert!(completions.contains(&flag), "the completions lack {flag}");
        }
    }
}
