//! Functions that together want far more memory than the node gives them.

use std::process::Command;

use serde_json::json;

use crate::harness::{Node, Site, an_hour_ago, record, run, wait_for};

const BUDGET: u64 = 128 << 20;
const HOGS: usize = 20;
const MODEST: &str = r#"
    sources.events.topic = "${site}.in"
    steps.count = { from = "events", aggregate = "toolkit/count" }
    sinks.out = { from = "count", topic = "${site}.out" }
"#;

fn deploy_hog(site: &Site, node: &Node, name: &str, memory: &str) {
    let (input, output) = (site.topic("food"), site.topic("eaten"));
    let file = format!(
        "name = '{name}'\nlimits = {{ memory = '{memory}', time = '5s' }}\nsources.food.topic = '{input}'\n\
         steps.eat = {{ from = 'food', map = 'faulty/obey' }}\n\
         sinks.out = {{ from = 'eat', topic = '{output}' }}"
    );
    node.put(&format!("pipelines/{name}"), "application/toml", file.as_bytes());
}

fn memory_of_functions(node: &Node) -> u64 {
    let metrics = run(
        Command::new("curl").args(["-s", "--noproxy", "*", &format!("{}/metrics", node.url)]),
        "",
    );
    let figure = metrics.lines().find_map(|it| it.strip_prefix("brooklet_function_memory_bytes "));
    figure.unwrap().parse::<f64>().unwrap() as u64
}

#[test]
fn twenty_hogs_take_turns_and_a_modest_pipeline_stays_exact() {
    let site = Site::new("memory");
    for topic in ["in", "food", "eaten"] {
        site.create_topic(topic, 1, &[]);
    }
    let node = site.start_node_on("disk", &["--function-budget", &BUDGET.to_string()]);
    node.upload_faulty();
    node.deploy(&site.pipeline(MODEST));
    let hogs = Vec::from_iter((0..HOGS).map(|index| format!("{}-hog{index}", site.name)));
    hogs.iter().for_each(|hog| deploy_hog(&site, &node, hog, "64MiB"));
    let glutton = format!("{}-glutton", site.name);
    deploy_hog(&site, &node, &glutton, "1GiB");
    let food = [json!({"do": "hold", "bytes": 56 << 20}), json!({"do": "allocate"}), json!({})];
    site.produce("food", food.map(|it| record("k", an_hour_ago(), it.to_string())));

    let mut sent = 0;
    let look = || {
        site.produce("in", [record("k", an_hour_ago(), "{}")]);
        sent += 1;
        assert!(memory_of_functions(&node) <= BUDGET);
        let counters =
            hogs.iter().map(|hog| node.get(&format!("pipelines/{hog}"))["counters"].take());
        Vec::from_iter(counters.filter(|it| it["written"] != 2 || it["failed"] != 1))
    };
    wait_for("every hog to have eaten", look, Vec::is_empty);

    let status = || node.get(&format!("pipelines/{glutton}"));
    let failed = wait_for("the glutton to fail", status, |it| it["state"] == "failed");
    let cause = failed["cause"].as_str().unwrap();
    assert!(cause.contains("eat") && cause.contains("--function-budget"), "{cause}");
    let of_glutton = failed["counters"]["written"].as_u64().unwrap() as usize;
    assert_eq!(site.read("eaten").len(), 2 * HOGS + of_glutton);
    assert_eq!(node.wait_until_read(sent)["failed"], 0);
    assert_eq!(site.read_table("out")["k"]["count"], sent);
}
