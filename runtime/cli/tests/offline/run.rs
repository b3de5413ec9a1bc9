//! `run`: inputs, outputs, rejected records and exit codes.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::binary::{COUNTS, Folder, Ran, json_lines};

const COPY: &str = r#"name = "copy"
sources.lines = { topic = "in", time = "t" }
sinks.copy = { from = "lines", topic = "out" }
"#;

fn totals() -> String {
    COUNTS.replace("window = { tumbling = \"10s\" }\n", "")
}

fn events(seconds: impl IntoIterator<Item = i64>) -> String {
    seconds.into_iter().map(|t| format!("{}\n", json!({"k": "a", "t": t * 1000}))).collect()
}

fn field(ran: &Ran, name: &str) -> Vec<i64> {
    ran.values().iter().map(|value| value[name].as_i64().unwrap()).collect()
}

#[test]
fn files_are_merged_by_earliest_time() {
    let (odd, thirds) = ((1..9000).step_by(2), (0..9000).step_by(3));
    let files = [("a.jsonl", &events(odd.clone())), ("b.jsonl", &events(thirds.clone()))];
    let folder = Folder::with(&[("pipeline.toml", COPY)]);
    files.iter().for_each(|(name, text)| folder.write(name, text));
    let mut expected: Vec<i64> = odd.chain(thirds).map(|t| t * 1000).collect();
    expected.sort_unstable();
    assert_eq!(
        field(&folder.run(&["run", "--input", "a.jsonl", "b.jsonl"]).exits(0), "t"),
        expected
    );
}

#[test]
fn each_file_has_a_clock_of_its_own() {
    let (jumps, steady) = (events([1, 25]), events([26, 2]));
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("a", &jumps), ("b", &steady)]);
    folder
        .run(&["run", "-i", "a", "b"])
        .exits(0)
        .says("(b:2)")
        .ends_with("4 read, 2 written, 1 late, 0 failed");
}

#[test]
fn a_table_is_read_before_the_stream_that_looks_into_it() {
    let pipeline = r#"name = "lookup"
        sources.orders = { topic = "orders", key = "k", time = "t" }
        sources.prices = { topic = "prices", key = "k", time = "t", table = true }
        steps.priced = { from = "orders", with = "prices", join = "toolkit/pair", kind = "inner" }
        sinks.out = { from = "priced", topic = "out" }"#;
    let folder =
        Folder::with(&[("pipeline.toml", pipeline), ("o", &events([1])), ("p", &events([8, 9]))]);
    let ran = folder.run(&["run", "--input", "orders=o", "prices=p"]).exits(0);
    assert_eq!(
        ran.values(),
        [json!({"left": {"k": "a", "t": 1000}, "right": {"k": "a", "t": 9000}})]
    );
    folder.run(&["run", "--input", "o"]).exits(2).says("say which source");
    folder.run(&["run", "--input", "order=o"]).exits(2).says("did you mean \"orders\"?");
    folder.run(&["run", "--input", "orders=o"]).exits(0).says("\"prices\" has no --input");
}

#[test]
fn a_file_gives_each_running_total_once() {
    let folder = Folder::with(&[("pipeline.toml", &totals()), ("in", &events(0..20_000))]);
    let ran = folder.run(&["run", "--input", "in", "--output-format", "records"]).exits(0);
    let expected = json!({"key": "a", "count": 20_000});
    assert_eq!(ran.values().iter().map(|record| &record["value"]).collect::<Vec<_>>(), [&expected]);
    assert_eq!([&ran.values()[0]["sink"], &ran.values()[0]["key"]], ["counts", "a"]);
}

#[test]
fn a_pipe_that_stalls_shows_its_results() {
    let folder = Folder::with(&[("pipeline.toml", &totals())]);
    let mut command = folder.command(&["run", "--input", "-"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line)));
    for count in [1, 2] {
        stdin.write_all(events([count]).as_bytes()).unwrap();
        let line = lines.recv_timeout(Duration::from_secs(120)).unwrap().unwrap();
        assert_eq!(line.parse::<Value>().unwrap()["count"], count);
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = Folder::with(&[("pipeline.toml", COPY), ("in", &events(0..100_000))]);
    let mut command = folder.command(&["run", "--input", "in"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(first + "\n", events([0]));
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).stderr, "");
}

const MESSY: &str = "K,T\na,1000\na,2000,extra,cells\na,soon\na,25000\na,3000\na,26000\na,27000\n";

#[test]
fn late_and_failed_rows_are_counted_placed_and_kept() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("in.csv", MESSY)]);
    let ran = (folder.run(&["run", "-i", "in.csv", "--late", "late", "--dead-letters", "dead"]))
        .exits(0)
        .says("in.csv:3: events: ")
        .says("in.csv:4: events: ")
        .says("late by up to 22s (in.csv:6)")
        .ends_with("7 read, 2 written, 1 late, 2 failed");
    assert_eq!(field(&ran, "count"), [1, 3]);
    let (late, dead) = (json_lines(&folder.read("late")), json_lines(&folder.read("dead")));
    assert_eq!((late.len(), &late[0]["value"]), (1, &json!({"k": "a", "t": 3000})));
    assert_eq!((dead.len(), &dead[0]["text"]), (2, &json!("a,2000,extra,cells")));
    assert_eq!(dead[1]["value"]["t"], "soon");

    let strict = folder.run(&["run", "-i", "in.csv", "--strict", "--json"]).exits(1);
    assert_eq!(strict.stdout, ran.stdout);
    let summary: Value = strict.stderr.lines().last().unwrap().parse().unwrap();
    assert_eq!([&summary["read"], &summary["late"], &summary["failed"]], [7, 1, 2]);
}

#[test]
fn on_error_applies_to_unreadable_rows_too() {
    let folder = Folder::with(&[("in.csv", MESSY)]);
    folder.write("halt.toml", format!("on_error = \"halt\"\n{COUNTS}"));
    folder.write("skip.toml", format!("on_error = \"skip\"\n{COUNTS}"));
    let halted = folder.run(&["run", "halt.toml", "-i", "in.csv"]).exits(1);
    halted.says("error: in.csv:3").ends_with("2 read, 0 written, 0 late, 1 failed");
    folder.run(&["run", "skip.toml", "-i", "in.csv", "--dead-letters", "dead"]).exits(0);
    assert_eq!(folder.read("dead"), "");
}

#[test]
fn sorting_mends_a_file_that_is_newest_first() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("in", &events((0..40).rev()))]);
    folder.run(&["run", "-i", "in"]).exits(1).says("most rows were late");
    assert_eq!(field(&folder.run(&["run", "-i", "in", "--sort"]).exits(0), "count"), [10; 4]);
}

#[test]
fn no_input_is_overwritten() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("in", &events([1]))]);
    std::fs::hard_link(folder.path("in"), folder.path("alias")).unwrap();
    for (flag, file) in
        [("--late", "./in"), ("--dead-letters", "alias"), ("--late", "pipeline.toml")]
    {
        folder.run(&["run", "-i", "in", flag, file]).exits(2).says("would overwrite");
    }
    let stdin = std::fs::File::open(folder.path("in")).unwrap();
    let redirected = folder.command(&["run", "-i", "-", "--late", "in"]).stdin(stdin).output();
    Ran::from(redirected.unwrap()).exits(2);
    folder.run(&["run", "-i", "in", "--late", "x", "--dead-letters", "./x"]).exits(2);
    assert_eq!((folder.read("in"), folder.read("pipeline.toml")), (events([1]), COUNTS.into()));
}

#[test]
fn a_trace_shows_what_passes_a_step() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("in", &events([1]))]);
    let ran = folder.run(&["run", "-i", "in", "--trace", "events", "--trace", "count"]).exits(0);
    assert_eq!(field(&ran, "count"), [1]);
    ran.says(r#"trace events: {"key":"a","time":1000,"#)
        .says(r#"trace count: {"key":"a","time":9999,"#);
    folder.run(&["run", "-i", "in", "--trace", "cuont"]).exits(2).says("did you mean \"count\"?");
}

#[test]
fn missing_and_empty_inputs_are_told_apart() {
    let folder = Folder::with(&[("pipeline.toml", COUNTS), ("empty.csv", "")]);
    folder.run(&["run"]).exits(2).says("--input");
    folder.run(&["run", "-i", "absent.csv"]).exits(1).says("absent.csv: no such file");
    folder
        .run(&["run", "-i", "empty.csv"])
        .exits(0)
        .ends_with("0 read, 0 written, 0 late, 0 failed");
}

#[test]
fn mistakes_that_fail_no_record_bring_a_hint() {
    let misspelt = COUNTS.replace("count\"\nwindow", "stats\"\nparams.field = 'tmep'\nwindow");
    let reading = r#"{"k":"a","t":1700000000000,"temp":4}"#;
    let folder = Folder::with(&[("misspelt", &misspelt), ("in", reading)]);
    let run = folder.run(&["run", "misspelt", "-i", "in"]);
    run.exits(0).says("did you mean \"temp\"");
}
