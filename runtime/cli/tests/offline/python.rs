//! Python projects: `new`, `build`, `test` and `run`.

#[path = "python_project.rs"]
mod project;

use std::fs;

use serde_json::json;

use crate::binary::{Folder, Ran};

const PROBES: &str = r#"name = "probes"
sources.lines = { topic = "lines" }
steps.probe = { from = "lines", map = "mine/probe" }
sinks.days = { from = "probe.days", topic = "days" }
"#;

#[test]
fn a_new_project_builds_once_runs_and_passes_its_test() {
    let project = project::shared_project();
    let project = project.to_str().unwrap();
    let probes = format!("{PROBES}modules.mine = {project:?}\n");
    let lines = "1 Jul 2024\nimport\nrecurse\nsoon\n1 Jan 2024\n2 Jan 2024\n3 Jan 2024\n";
    let folder = Folder::with(&[("probes.toml", &probes), ("lines.txt", lines)]);

    let built = folder.run(&["build", project]).exits(0).says("filter is_long");
    let module = built.stdout.lines().last().unwrap();
    let bytes = fs::read(module).unwrap();
    assert!(bytes.starts_with(b"\0asm"));
    folder.run(&["test", project]).exits(0).prints("1 passed, 0 failed");
    let ran = folder.run(&["run", project]).exits(0);
    assert_eq!(ran.values()[0], json!({"cab": "A1", "rides": 2, "cents": 2130}));

    let ran = folder
        .run(&["run", "probes.toml", "--input=lines.txt", "--output-format=records"])
        .exits(0)
        .says("printed 1 Jul 2024")
        .says("logged 1 Jul 2024")
        .says("No module named 'csv'; a running function has no files")
        .says("ValueError: time data 'soon' does not match");
    let days = ran.values();
    assert_eq!(days.len(), 4, "{ran:?}");
    assert_eq!(
        [&days[0]["key"], &days[0]["text"], &days[0]["headers"]["ms"]],
        ["CEST", "2024-07-01T00:00:00+02:00", "1719784800000"]
    );
    assert!(fs::read(module).unwrap() == bytes, "unchanged source was built again");
}

#[test]
fn build_names_the_remedy_when_something_is_missing() {
    let folder = Folder::with(&[]);
    let both = ["new", "mine", "--language=python", "--example=sensors"];
    folder.run(&both).exits(2).says("--example");
    folder.run(&["new", "mine", "--language=python"]).exits(0);
    assert!(!folder.path("mine/Cargo.toml").exists() && !folder.path("mine/sdk/src").exists());

    let output = folder.command(&["build", "mine"]).env("PATH", "/nowhere").output().unwrap();
    Ran::from(output).exits(1).says("python3 is not on the PATH").says("python3-venv");
    let refusal = || folder.run(&["build", "mine"]).exits(1);
    fs::remove_dir_all(folder.path("mine/src")).unwrap();
    refusal().says("mine holds no folder src");
    folder.write("mine/pyproject.toml", "[tool.brooklet]\nsdk = \"elsewhere\"");
    refusal().says("mine/elsewhere holds no Python SDK");
    folder.write("mine/pyproject.toml", "[project]\ndependencies = \"one\"");
    refusal().says("mine/pyproject.toml:2: invalid type");
}
