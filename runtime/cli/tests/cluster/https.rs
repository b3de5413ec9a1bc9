//! Two nodes that serve HTTPS, driven by the command line with a team's token.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Node, Process, Site, an_hour_ago, brooklet, record, run, wait_for};

const TOKEN: &str = "the-operators-token";
const PIPELINE: &str = r#"
    sources.events.topic = "${site}.in"
    steps.count = { from = "events", aggregate = "toolkit/count" }
    sinks.out = { from = "count", topic = "${site}.out" }
"#;

/// Makes `NAME.pem`, which signs itself, and `NAME.key`. Gives the flags for them.
fn certify(site: &Site, name: &str) -> [String; 4] {
    let [certificate, key] = ["pem", "key"].map(|it| site.write(&format!("{name}.{it}"), ""));
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(' '));
    openssl.args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"]);
    run(openssl.args(["-out", &certificate, "-keyout", &key]), "");
    ["--tls-cert".into(), certificate, "--tls-key".into(), key]
}

#[test]
fn nodes_answer_for_each_other_and_a_revoked_token_ends_on_both() {
    let site = Site::new("https");
    site.create_topic("in", 4, &[]);
    let nodes = ["a", "b"].map(|name| {
        let mut serve = site.serve_command(name, &site.brokers);
        site.start(serve.args(certify(&site, name)).env("BROOKLET_TOKEN", TOKEN))
    });
    assert!(nodes[0].url.starts_with("https://"));
    let trusted = ["a.pem", "b.pem"].map(|it| std::fs::read(site.path(it)).unwrap()).concat();
    let trusted = site.write("trusted.pem", trusted);
    let command = |node: &Node, token: &str, args: &[&str]| {
        let mut command = brooklet(args);
        command
            .args(["--server", &node.url])
            .envs([("BROOKLET_TOKEN", token), ("SSL_CERT_FILE", &trusted)]);
        command
    };
    let (name, topics) = (site.name.as_str(), site.topic("*"));
    let create = ["token", "create", "team", "--pipelines", name, "--topics", &topics];
    let team = run(&mut command(&nodes[0], TOKEN, &create), "").trim_end().to_owned();
    let ask = |node, args: &[&str]| -> Value {
        serde_json::from_str(&run(command(node, &team, args).arg("--json"), "")).unwrap()
    };
    ask(&nodes[1], &["deploy", &site.write("pipeline.toml", site.pipeline(PIPELINE))]);
    let keys = Vec::from_iter((0..16).map(|key| format!("key{key}")));
    site.produce("in", keys.iter().map(|key| record(key, an_hour_ago(), "{}")));
    wait_for(
        "two nodes to have read it all",
        || ask(&nodes[0], &["status", name]),
        |status| {
            let busy = status["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["counters"]["written"] != 0);
            let owners = BTreeSet::from_iter(busy.filter_map(|task| task["node"].as_str()));
            status["state"] == "running" && status["counters"]["written"] == 16 && owners.len() == 2
        },
    );
    for node in &nodes {
        let entries = || ask(node, &["state", name, "count"]);
        wait_for("all the state", entries, |it| it["entries"].as_array().unwrap().len() == 16);
    }

    let mut distrustful =
        Process::start(command(&nodes[0], &team, &["status"]).env_remove("SSL_CERT_FILE"), "");
    assert!(!distrustful.wait().success() && distrustful.stderr().contains("SSL_CERT_FILE"));

    let mut tail = Process::start(&mut command(&nodes[1], &team, &["tail", name, "events"]), "");
    let feed = || {
        site.produce("in", [record("key0", an_hour_ago(), "{}")]);
        tail.stdout()
    };
    wait_for("the tail to begin", feed, |lines| !lines.is_empty());
    run(&mut command(&nodes[0], TOKEN, &["token", "revoke", "team"]), "");
    // A node trusts its copy of the tokens for a second, however slow the machine is.
    std::thread::sleep(std::time::Duration::from_secs(2));
    for node in &nodes {
        let mut status = Process::start(&mut command(node, &team, &["status"]), "");
        assert!(!status.wait().success() && status.stderr().contains("is revoked"));
    }
    assert!(!tail.wait().success());

    assert!(run(&mut command(&nodes[1], TOKEN, &["token", "list"]), "").contains("revoked"));
    assert!(
        run(&mut command(&nodes[1], TOKEN, &["audit", "--who", "team"]), "").contains("deploy")
    );
    let dump = run(Command::new("pg_dump").arg(&site.database), "");
    for text in [dump, nodes[0].process.stderr(), nodes[1].process.stderr()] {
        assert!(!text.contains(&team[4..]) && !text.contains(TOKEN));
    }
}

#[test]
fn files_that_are_no_certificate_and_its_key_are_refused_by_name() {
    let site = Site::new("https");
    let ([_, certificate, _, key], [.., other_key]) = (certify(&site, "a"), certify(&site, "b"));
    for (certificate, key, words) in [
        (&key, &key, "holds no certificate"),
        (&certificate, &certificate, "holds no private key"),
        (&certificate, &other_key, "is not the key of"),
        (&certificate, &format!("{key}.missing"), "a.key.missing"),
    ] {
        let mut serve = site.serve_command("disk", &site.brokers);
        let mut node =
            Process::start(serve.args(["--tls-cert", certificate, "--tls-key", key]), "");
        assert_eq!(node.wait().code(), Some(2));
        assert!(node.stderr().contains(words), "{}", node.stderr());
    }
}
