//! A node with tokens, on a Kafka and a Postgres that demand TLS and passwords.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Process, Services, an_hour_ago, brooklet, run, wait_for};
use crate::hosted;

// Every secret here ends in these letters, and nothing that Brooklet says may.
const SECRET: &str = "-secret";
pub(crate) const TOKEN: &str = "write-secret";
const READ_TOKEN: &str = "read-secret";

/// Re-keyed and stateful, so that it needs every kind of topic and every ACL.
pub(crate) const PIPELINE: &str = r#"
    name = "counts"
    topics."team.in".partitions = 2
    sources.events = { topic = "team.in", time = "at", grace = "0s", idle = "1h" }
    sinks.out = { from = "count", topic = "team.out" }
    [steps.count]
    from = "events"
    key = "user"
    aggregate = "toolkit/count"
    window = { tumbling = "10s" }
"#;

impl Services {
    fn kafka_config(&self, mechanism: &str, password: &str, authority: &str) -> String {
        self.write(&format!(
            "security.protocol=SASL_SSL\nssl.ca.location={}\nsasl.mechanism={mechanism}\n\
             sasl.username=brooklet\nsasl.password={password}\n",
            self.path(authority)
        ))
    }

    fn kafka(&self, mechanism: &str) -> String {
        self.kafka_config(mechanism, "kafka-secret", "ca.pem")
    }

    fn database(&self, password: &str, mode: &str, authority: &str) -> String {
        let server = self.postgres.replace('@', &format!(":{password}@"));
        format!("{server}?sslmode={mode}&sslrootcert={}", self.path(authority))
    }

    /// A node on an empty disk, with a detailed log.
    pub(crate) fn serve(&self, kafka_config: &str, database: &str) -> Process {
        let mut serve = brooklet(&["serve", "--listen", "127.0.0.1:0", "--prefix", "team."]);
        serve.args(["--brokers", &self.brokers, "--kafka-config", kafka_config]);
        serve.args(["--data-dir", &self.path(&format!("disk-{:08x}", fastrand::u32(..)))]);
        serve.args(["--log", "info,brooklet=trace,sqlx=debug,rdkafka=debug,librdkafka=debug"]);
        serve.envs([("BROOKLET_TOKEN", TOKEN), ("BROOKLET_READ_TOKEN", READ_TOKEN)]);
        Process::start(serve.env("BROOKLET_DATABASE", database), "")
    }

    pub(crate) fn kcat(&self, flags: &[&str], stdin: &str) -> String {
        let mut kcat = Command::new("kcat");
        run(kcat.args(["-q", "-b", &self.brokers, "-F", &self.kafka("PLAIN")]).args(flags), stdin)
    }

    /// Sends one user's events, at these seconds after `start`, to both partitions.
    pub(crate) fn send(&self, start: i64, seconds: &[i64]) {
        let event = |second| format!("{}\n", json!({"user": "a", "at": start + second * 1000}));
        let events: String = seconds.iter().map(event).collect();
        for partition in ["0", "1"] {
            self.kcat(&["-P", "-t", "team.in", "-p", partition], &events);
        }
    }
}

#[track_caller]
pub(crate) fn without_secrets(text: String) -> String {
    assert_eq!(text.lines().find(|line| line.contains(SECRET)), None);
    text
}

fn get(url: &str, path: &str) -> String {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let request = agent.new_agent().get(format!("{url}{path}"));
    let response = request.header("Authorization", format!("Bearer {READ_TOKEN}")).call();
    without_secrets(response.unwrap().body_mut().read_to_string().unwrap())
}

#[track_caller]
pub(crate) fn wait_until_read(url: &str, records: u64) {
    let status = || serde_json::from_str(&get(url, "/v1/pipelines/counts")).unwrap();
    let is_over = |status: &Value| {
        status["state"] == "failed" || (status["counters"]["read"] == records && status["lag"] == 0)
    };
    let status = wait_for("the input to be read", status, is_over);
    assert_eq!(status["cause"], Value::Null);
}

/// Waits for a command to fail, and returns what it said.
#[track_caller]
fn refusal(mut process: Process, code: i32) -> String {
    assert_eq!(process.wait().code(), Some(code));
    without_secrets(process.stderr())
}

#[track_caller]
fn assert_says(said: &str, words: &str) {
    assert!(said.contains(words), "{words:?} is not in {said:?}");
}

#[test]
fn a_pipeline_runs_on_services_that_demand_tls_and_passwords() {
    let services = Services::secured();
    let database = services.database("postgres-secret", "verify-full", "ca.pem");
    a_pipeline_runs(&services, &database);
    kafka_says_why_it_refuses(&services, &database);
    postgres_says_why_it_refuses(&services);
    hosted::a_pipeline_runs_on_files_as_providers_hand_them_out(&services, &database);
}

fn a_pipeline_runs(services: &Services, database: &str) {
    let client = |url: &str, token: &str, args: &[&str]| {
        Process::start(brooklet(args).args(["--server", url]).env("BROOKLET_TOKEN", token), "")
    };
    let start = an_hour_ago();
    let mut node = services.serve(&services.kafka("SCRAM-SHA-512"), database);
    let url = node.wait_until_it_says("API are at ");
    let deploy = ["deploy", &services.write(PIPELINE)];
    assert_says(&refusal(client(&url, "wrong-secret", &deploy), 1), "does not know that token");
    assert_says(&refusal(client(&url, READ_TOKEN, &deploy), 1), "the read token cannot");
    let outside = ["deploy", &services.write(&PIPELINE.replace("team.out", "other.out"))];
    let said = refusal(client(&url, TOKEN, &outside), 1);
    assert_says(&said, "\"other.out\"");
    assert_says(&said, "authorization failed");
    assert!(client(&url, TOKEN, &deploy).wait().success());
    services.send(start, &[1, 2, 3]);
    wait_until_read(&url, 6);
    node.stop();
    without_secrets(node.stderr());

    // The open window comes back from its changelog, by another mechanism.
    let mut node = services.serve(&services.kafka("PLAIN"), database);
    let url = node.wait_until_it_says("API are at ");
    services.send(start, &[4, 11]);
    services.kcat(&["-P", "-t", "team.in"], "no JSON\n");
    wait_until_read(&url, 11);
    let results =
        wait_for("a result", || services.kcat(&["-Ce", "-t", "team.out"], ""), |it| !it.is_empty());
    assert_eq!(serde_json::from_str::<Value>(&results).unwrap()["count"], 8);
    let mut consume = brooklet(&["consume", "team.out", "--brokers", &services.brokers]);
    assert_eq!(
        run(consume.args(["--kafka-config", &services.kafka("SCRAM-SHA-256")]), ""),
        results
    );
    for (path, words) in [
        ("/", "counts"),
        ("/readyz", "\"ready\""),
        ("/metrics", "brooklet_dead_letters_total{pipeline=\"counts\"} 1"),
        ("/v1/nodes", "counts"),
        ("/v1/topics/team.out/records", "\"count\":8"),
        ("/v1/pipelines/counts/dead-letters", "no JSON"),
    ] {
        assert_says(&get(&url, path), words);
    }

    assert!(client(&url, TOKEN, &["delete", "counts"]).wait().success());
    wait_for("its topics to go", || services.kcat(&["-L"], ""), |it| !it.contains("brooklet."));
    node.stop();
    let log = without_secrets(node.stderr());
    assert_eq!(log.lines().find(|line| line.contains("uthorization failed")), None);
}

fn kafka_says_why_it_refuses(services: &Services, database: &str) {
    // Together, since each waits some seconds for an answer.
    let wrong_password = services.kafka_config("SCRAM-SHA-512", "wrong-secret", "ca.pem");
    let mut node = services.serve(&wrong_password, database);
    let attempts = [
        (services.kafka_config("PLAIN", "wrong-secret", "ca.pem"), "Invalid username or password"),
        (
            services.kafka_config("PLAIN", "kafka-secret", "other-ca.pem"),
            "certificate verify failed",
        ),
        (services.write(""), "security.protocol"),
    ];
    let attempts = attempts.map(|(config, words)| {
        let mut consume = brooklet(&["consume", "team.out", "--brokers", &services.brokers]);
        (Process::start(consume.args(["--kafka-config", &config]), ""), words)
    });
    let url = node.wait_until_it_says("API are at ");
    assert_says(&get(&url, "/readyz"), "invalid credentials");
    node.wait_until_it_says("The node keeps trying");
    node.stop();
    without_secrets(node.stderr());
    for (attempt, words) in attempts {
        assert_says(&refusal(attempt, 1), words);
    }
}

fn postgres_says_why_it_refuses(services: &Services) {
    let serve = |password, mode, authority| {
        services.serve(&services.kafka("PLAIN"), &services.database(password, mode, authority))
    };
    for (node, words) in [
        (serve("wrong-secret", "verify-full", "ca.pem"), "password authentication failed"),
        (serve("postgres-secret", "verify-full", "other-ca.pem"), "certificate verify failed"),
        (serve("postgres-secret", "disable", "ca.pem"), "no encryption"),
        (serve("postgres-secret", "require&sslpassword=key-secret", "ca.pem"), "parameter"),
    ] {
        assert_says(&refusal(node, 1), words);
    }
    // An authority of the system's counts for nothing beside `sslrootcert`.
    for mode in ["verify-full", "prefer"] {
        let mut serve =
            brooklet(&["serve", "--listen", "127.0.0.1:0", "--brokers", &services.brokers]);
        serve.env("BROOKLET_DATABASE", services.database("postgres-secret", mode, "other-ca.pem"));
        serve
            .env("SSL_CERT_FILE", services.path("ca.pem"))
            .args(["--data-dir", &services.path("disk")]);
        assert_says(&refusal(Process::start(&mut serve, ""), 1), "certificate verify failed");
    }
}

#[test]
fn a_node_is_not_exposed_by_mistake() {
    // No such folder can be made, so nothing would be bound even if a check were lost.
    let serve = ["serve", "--brokers", "", "--database", "", "--data-dir", "/dev/null/data"];
    for (flags, code, words) in [
        (&["--listen", "0.0.0.0:0"][..], 1, "the API needs a token"),
        (&["--listen", "[::]:0", "--token", ""], 2, "--token must be"),
        (&["--token", "one two-secret"], 2, "--token must be"),
        (&["--read-token", READ_TOKEN], 2, "--token"),
        (&["--token", TOKEN, "--read-token", TOKEN], 2, "the same as --token"),
        (&["--advertise", "0.0.0.0:7070"], 2, "that other nodes can call"),
        (&["--advertise", "node-1"], 2, "and a port"),
    ] {
        assert_says(&refusal(Process::start(brooklet(&serve).args(flags), ""), code), words);
    }
}
