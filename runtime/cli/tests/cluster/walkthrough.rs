//! Runs the calls in docs/walkthrough.md, and compares what they print with what it shows.

use std::process::Command;

use crate::harness::{Site, repository, run};

#[test]
fn the_walkthrough_prints_what_it_shows() {
    let site = Site::new("walkthrough");
    let page = std::fs::read_to_string(repository().join("docs/walkthrough.md")).unwrap();
    // The test stands in for the section before, which starts services on their usual ports.
    let (_, calls) = page.split_once("\n## Upload").unwrap();
    // The broker is shared, so the pipeline and its topics need a name of their own.
    let calls = calls.replace("tour", &site.name);
    let blocks = |language: &str| -> String {
        let blocks = calls.split("```").skip(1).step_by(2);
        blocks.filter_map(|block| block.strip_prefix(language)).collect()
    };

    let node = site.start_node();
    let mut stock = brooklet_sandbox::stock::MODULES.iter();
    let (_, wasm) = stock.find(|(name, _)| *name == "sensor-aggregator").unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &blocks("sh\n")]).current_dir(repository());
    shell.env("api", format!("{}/v1", node.url)).env("brokers", &site.brokers);
    shell.env("wasm", site.write("module.wasm", wasm)).env("no_proxy", "*");
    let shown = blocks("text\n");
    assert!(shown.contains("windowStart"), "the page shows no results");
    assert_eq!(run(&mut shell, ""), shown);
}
