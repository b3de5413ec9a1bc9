//! `check` and `describe`.

use serde_json::{Value, json};

use crate::binary::{COUNTS, Folder, example};

#[test]
fn every_mistake_is_shown_with_its_line() {
    let wrong = COUNTS.replace("key =", "kye =").replace("toolkit/", "tolkit/");
    let folder = Folder::with(&[("pipeline.toml", &wrong), ("good.toml", COUNTS)]);
    let ran = folder.run(&["check", "pipeline.toml"]).exits(1);
    let lines: Vec<&str> = ran.stderr.lines().collect();
    assert!(lines[0].starts_with("pipeline.toml:6: ") && lines[0].ends_with("\"key\"?"), "{ran:?}");
    assert_eq!(lines[1], "    6 | kye = \"k\"");
    assert!(lines[2].starts_with("pipeline.toml:11: ") && lines[2].ends_with("\"toolkit\"?"));
    assert_eq!((lines[4], ran.stdout.as_str()), ("error: pipeline.toml has 2 problems", ""));

    let report: Value = folder.run(&["check", "--json"]).exits(1).stdout.parse().unwrap();
    assert_eq!((&report["ok"], &report["errors"][1]["line"]), (&json!(false), &json!(11)));
    folder.run(&["check", "good.toml"]).exits(0).prints("1 source, 1 step and 1 sink");
}

#[test]
fn a_pipeline_file_may_be_saved_as_windows_saves_it() {
    let text = format!("\u{feff}{}", COUNTS.replace('\n', "\r\n"));
    let folder = Folder::with(&[("marked.toml", &text)]);
    folder.write("wide.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.write("latin.toml", b"name = \"a\"\n# caf\xe9\n");
    folder.run(&["check", "marked.toml"]).exits(0);
    folder.run(&["check", "wide.toml"]).exits(0);
    folder.run(&["check", "latin.toml"]).exits(1).says("latin.toml:2: this is not UTF-8");
}

#[test]
fn what_is_no_pipeline_is_refused() {
    let folder = Folder::with(&[("huge.toml", &"#".repeat(2 << 20))]);
    folder.run(&["check"]).exits(1).says("holds no pipeline.toml");
    folder.run(&["check", "absent.toml"]).exits(1).says("no such file");
    folder.run(&["check", "huge.toml"]).exits(1).says("limit of 1 MiB");
    folder.run(&["check", "--var", "nameless"]).exits(2).says("NAME=VALUE");
}

#[test]
fn only_the_modules_that_are_called_are_compiled() {
    let listed = format!("{COUNTS}\n[modules]\nmine = \"junk.wasm\"\n");
    let called = listed.replace("toolkit/", "mine/");
    let folder = Folder::with(&[("listed", &listed), ("called", &called), ("junk.wasm", "junk")]);
    folder.run(&["check", "listed"]).exits(0);
    folder.run(&["check", "called"]).exits(1).says("module \"mine\"").says("not WebAssembly");
}

#[test]
fn flags_stand_in_for_what_a_server_has_registered() {
    let pipeline = COUNTS.replace("{ tumbling = \"10s\" }", "\"day\"");
    let folder =
        Folder::with(&[("pipeline.toml", &pipeline.replace("toolkit/count", "kit/count@3"))]);
    let toolkit = brooklet_sandbox::stock::MODULES.iter().find(|(name, _)| *name == "toolkit");
    folder.write("kit.wasm", toolkit.unwrap().1);
    folder.run(&["check"]).exits(1).says("no registered window").says("no module \"kit\"");
    let window = r#"day={"tumbling":"1d"}"#;
    folder.run(&["check", "--window", window, "--module", "kit=kit.wasm"]).exits(0);
}

#[test]
fn describe_names_stages_steps_and_internal_topics() {
    let (folder, alibi) = (Folder::with(&[]), example("alibi"));
    let report: Value =
        folder.run(&["describe", &alibi, "--json"]).exits(0).stdout.parse().unwrap();
    let topics = report["internal_topics"].as_array().unwrap();
    assert!(topics.iter().any(|topic| topic.as_str().unwrap().contains("whereabouts")), "{report}");
    for (format, repartition) in [
        ("text", "stage suspects, repartitioned from occupants"),
        ("mermaid", "-.->|\"repartition\"|"),
        ("dot", "[style=dashed, label=\"repartition\"]"),
    ] {
        let mut ran = folder.run(&["describe", &alibi, "--format", format]).exits(0);
        let names = ["entries", "together", "head_count", "alone", "no-alibi", repartition];
        for name in names.into_iter().chain(topics.iter().map(|topic| topic.as_str().unwrap())) {
            ran = ran.prints(name);
        }
    }
}

#[test]
fn a_field_name_stays_text_in_a_drawing() {
    let folder = Folder::with(&[("pipeline.toml", &COUNTS.replace("\"k\"", "'<b>]'"))]);
    folder.run(&["describe", "--format", "mermaid"]).exits(0).prints("key #34;#60;b#62;]#34;");
    folder.run(&["describe", "--format", "dot"]).exits(0).prints(r#"key \"<b>]\""#);
}
