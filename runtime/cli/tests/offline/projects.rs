//! `new` and `build`, away from the checkout.

use std::fs;

use serde_json::json;

use crate::binary::{Folder, Ran, repository};

#[test]
fn a_new_project_builds_runs_and_passes_its_test() {
    let folder = Folder::with(&[]);
    folder.run(&["new", "mine"]).exits(0);
    let built = folder.run(&["build", "mine"]).exits(0).says("filter is_long");
    let module = built.stdout.lines().last().unwrap();
    assert!(module.starts_with(env!("CARGO_TARGET_TMPDIR")), "{module}");
    assert!(fs::read(module).unwrap().starts_with(b"\0asm"));
    folder.run(&["test", "mine"]).exits(0).prints("1 passed, 0 failed");
    let ran = folder.run(&["run", "mine"]).exits(0);
    assert_eq!(ran.values()[0], json!({"cab": "A1", "rides": 2, "cents": 2130}));

    folder.write("mine/src/lib.rs", "fn broken( {}");
    folder.run(&["build", "mine"]).exits(1).says("src/lib.rs:1").says("could not build");
}

#[test]
fn every_example_can_be_copied_and_passes_there() {
    let folder = Folder::with(&[]);
    for example in ["sensors", "pollution", "mentions", "alibi"] {
        let name = format!("my-{example}");
        folder.run(&["new", &name, "--example", example]).exits(0);
        assert!(folder.read(&format!("{name}/pipeline.toml")).contains(&format!("\"{name}\"")));
        folder.run(&["build", &name]).exits(0);
        folder.run(&["test", &name]).exits(0).prints(" 0 failed");
    }
    assert!(folder.read("my-mentions/Cargo.toml").contains(r#"{ path = "sdk" }"#));
    assert!(!folder.path("my-mentions/target").exists());
    let sdk = fs::read_to_string(repository().join("sdk/src/lib.rs")).unwrap();
    assert_eq!(folder.read("my-mentions/sdk/src/lib.rs"), sdk);
}

#[test]
fn new_overwrites_nothing_and_refuses_bad_names() {
    let folder = Folder::with(&[("taken/pipeline.toml", "mine"), ("file", "mine")]);
    for name in ["taken", "file"] {
        folder.run(&["new", name]).exits(1).says("already exists");
    }
    assert_eq!([folder.read("taken/pipeline.toml"), folder.read("file")], ["mine", "mine"]);
    folder.run(&["new", "two words"]).exits(2).says("is not a name");
    folder.run(&["new", "x", "--example", "sensor"]).exits(2).says("sensors");
    assert!(!folder.path("two words").exists() && !folder.path("x").exists());

    folder.run(&["new", "2024"]).exits(0);
    assert!(folder.read("2024/Cargo.toml").contains("name = \"my-2024\""));
}

#[test]
fn build_names_the_remedy_when_something_is_missing() {
    let folder = Folder::with(&[("project/Cargo.toml", "")]);
    folder.run(&["build", "."]).exits(1).says("holds no Cargo.toml");
    let output = folder.command(&["build", "project"]).env("PATH", "/nowhere").output().unwrap();
    Ran::from(output).exits(1).says("cargo is not on the PATH").says("rustup target add");
}
