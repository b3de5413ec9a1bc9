//! A secret reaches its function, and nothing else.

use std::process::Command;

use crate::harness::{Process, Site, an_hour_ago, brooklet, record, run};

/// Every value begins so.
const TELLTALE: &str = "hunter2";
const FROM_FILE: &str = "hunter2 \"from\" a file";
const FROM_VARIABLE: &str = "hunter2-from-a-variable";

const PIPELINE: &str = r#"
    sources.events.topic = "${site}.in"
    sinks.out = { from = "blab", topic = "${site}.out" }
    [steps.blab]
    from = "events"
    map = "faulty/blab"
    params.word = "${secret:salt}/${secret:api_key}"
"#;

#[test]
fn a_secret_is_in_no_reply_log_topic_or_database_dump() {
    let site = Site::new("secrets");
    site.create_topic("in", 1, &[]);
    std::fs::create_dir(site.path("secrets")).unwrap();
    site.write("secrets/salt", format!("\u{feff}{FROM_FILE}\r\n"));
    site.write("secrets/api_key", "the variable wins");
    let folder = site.path("secrets");
    let flags =
        ["--secrets-dir", folder.to_str().unwrap(), "--log", "info,brooklet=trace,sqlx=debug"];
    let mut node =
        site.start_node_with("disk", &flags, &[("BROOKLET_SECRET_API_KEY", FROM_VARIABLE)]);
    node.upload_faulty();
    node.deploy(&site.pipeline(PIPELINE));
    let values = ["{}", r#"{"do": "error"}"#, r#"{"do": "panic"}"#];
    site.produce("in", values.map(|value| record("k", an_hour_ago(), value)));
    assert_eq!(node.wait_until_read(3)["failed"], 2);
    assert_eq!(site.read("out")[0].json()["count"], FROM_FILE.len() + 1 + FROM_VARIABLE.len());

    let say = |args: &[&str]| {
        let mut process = Process::start(brooklet(args).args(["--server", &node.url]), "");
        process.wait();
        process.stdout() + &process.stderr()
    };
    let preview = |from, to| {
        say(&["preview", &site.write("next.toml", site.pipeline(PIPELINE).replace(from, to))])
    };
    let name = site.name.as_str();
    let curl = |path: &str| {
        run(
            Command::new("curl").args([
                "-sfw",
                "\n",
                "--noproxy",
                "*",
                &format!("{}{path}", node.url),
            ]),
            "",
        )
    };
    let letters = site.read_named(&format!("{name}.dead-letters"));
    let mut texts = vec![
        (say(&["logs", name]), "printed [secret]/[secret]"),
        (say(&["dead-letters", "list", name]), "failed with [secret]/[secret]"),
        (say(&["dead-letters", "replay", name]), "panicked with [secret]/[secret]"),
        (say(&["revisions", name, "1", "--file"]), "${secret:salt}"),
        (say(&["status", name, "--json"]), "blab"),
        (say(&["audit"]), "deploy"),
        (preview("}/$", "}+$"), "blab"),
        (
            preview(
                "params.word = \"${secret:salt}/${secret:api_key}\"",
                "params.word = [\"${secret:salt}\"]",
            ),
            "word",
        ),
        (preview("secret:salt", "secret:pepper"), "BROOKLET_SECRET_PEPPER"),
        (preview("secret:salt", "secret:../salt"), "a secret's name"),
        (preview("${site}.out", "${secret:salt}"), "params"),
        (format!("{:?}", Vec::from_iter(letters.iter().map(|it| &it.headers))), "[secret]"),
        (run(Command::new("pg_dump").arg(&site.database), ""), "${secret:salt}"),
    ];
    for tab in ["", "/logs", "/dead-letters", "/revisions", "/edit"] {
        texts.push((curl(&format!("/pipelines/{name}{tab}")), name));
    }
    node.stop();
    texts.push((node.process.stderr(), "logged"));
    for (text, expected) in texts {
        assert!(text.contains(expected), "{expected:?} is not in {text:.2000}");
        assert_eq!(text.lines().find(|line| line.contains(TELLTALE)), None);
    }

    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    let without = site.start_node_on("disk", &flags[..2]);
    assert!(without.cause_of_failure().contains("needs the secret \"api_key\""));
}
