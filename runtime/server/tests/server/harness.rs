//! A cluster of nodes with a database and names of its own, and a client for them.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use brooklet_kafka::Cluster;
use brooklet_server::{Node, NodeConfig, Tokens};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::database::Database;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) const TOKEN: &str = "write+token/0123456789";
pub(crate) const READ_TOKEN: &str = "read+token/0123456789";

pub(crate) struct World {
    pub(crate) database: Database,
    pub(crate) cluster: Cluster,
    /// Begins every name that this test gives to Kafka.
    pub(crate) id: String,
    folder: tempfile::TempDir,
}

impl World {
    pub(crate) fn new() -> World {
        World::on(RUNTIME.block_on(Database::postgres()))
    }

    pub(crate) fn on(database: Database) -> World {
        let brokers = std::env::var("BROOKLET_TEST_BROKERS")
            .expect("BROOKLET_TEST_BROKERS is not set; run the tests with scripts/test");
        World::with(database, &brokers)
    }

    pub(crate) fn with(database: Database, brokers: &str) -> World {
        World {
            database,
            cluster: Cluster::connect(brokers, Default::default()).unwrap(),
            id: format!("t{:08x}", fastrand::u32(..)),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub(crate) fn config(&self, node: &str) -> NodeConfig {
        NodeConfig {
            schemas: brooklet_control::schemas::Schemas::Encoded(None),
            cluster: self.cluster.clone(),
            database: self.database.url.clone(),
            listen: ([127, 0, 0, 1], 0).into(),
            advertise: None,
            tokens: None,
            tls: None,
            secrets: brooklet_control::Secrets { dir: Some(self.folder.path().into()) },
            function_budget: None,
            state_cache_bytes: 192 << 20,
            data_dir: self.folder.path().join(node),
            module_cache: None,
            threads: 1,
            prefix: format!("{}-", self.id),
        }
    }

    /// All nodes of a world share its database, so they are one cluster.
    pub(crate) fn start(&self, node: &str) -> TestNode {
        TestNode::start(self.config(node))
    }

    /// The pages are opened on the first, and others act through the second.
    pub(crate) fn start_two(&self) -> (TestNode, TestNode) {
        (self.start("a"), self.start("b"))
    }

    /// A node that demands [`TOKEN`] or [`READ_TOKEN`]. Its own methods show the first.
    pub(crate) fn start_guarded(&self, node: &str) -> TestNode {
        let tokens = Some(Tokens::new(TOKEN, Some(READ_TOKEN)).unwrap());
        TestNode::start(NodeConfig { tokens, ..self.config(node) })
    }

    pub(crate) fn put_secret(&self, name: &str, value: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), value).unwrap();
    }

    pub(crate) fn topic(&self, name: &str) -> String {
        format!("{}.{name}", self.id)
    }

    /// The topics that Brooklet invented, less those that hold users' records.
    pub(crate) fn internal_topics(&self) -> Vec<String> {
        let is_internal = |topic: &String| {
            topic.starts_with(&format!("{}-", self.id))
                && !topic.ends_with(".late")
                && !topic.ends_with(".dead-letters")
        };
        self.cluster.topics().unwrap().into_keys().filter(is_internal).collect()
    }

    /// The pipeline `counts`: `in` to `out`, counted by key in windows of `window`.
    pub(crate) fn counting(&self, window: &str) -> String {
        let (input, output) = (self.topic("in"), self.topic("out"));
        format!(
            r#"name = "counts"
               topics."{input}".partitions = 1
               topics."{output}".partitions = 1
               sources.events = {{ topic = "{input}", grace = "0s" }}
               sinks.out = {{ from = "count", topic = "{output}" }}
               [steps.count]
               from = "events"
               aggregate = "toolkit/count"
               window = {window}"#
        )
    }
}

pub(crate) const TEN_SECONDS: &str = r#"{ tumbling = "10s" }"#;

pub(crate) struct TestNode {
    node: Option<Node>,
    pub(crate) address: SocketAddr,
    token: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: ureq::http::HeaderMap,
    /// Text that is not JSON is one string.
    pub(crate) body: Value,
}

pub(crate) fn call(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_global(Some(PATIENCE));
    let mut request = ureq::http::Request::builder().method(method).uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let agent = config.build().new_agent();
    let response = match method {
        "GET" | "DELETE" => agent.run(request.body(()).unwrap()),
        _ => agent.run(request.body(body).unwrap()),
    };
    let (parts, mut body) = response.unwrap().into_parts();
    let text = body.read_to_string().unwrap();
    let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
    Reply { status: parts.status.as_u16(), headers: parts.headers, body }
}

impl Reply {
    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Checks that it is a problem of that status whose detail has these words.
    #[track_caller]
    pub(crate) fn problem(self, status: u16, words: &str) -> Value {
        assert_eq!((self.status, &self.body["status"]), (status, &json!(status)), "{}", self.body);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.body["detail"].as_str().unwrap().contains(words), "{}", self.body);
        self.body
    }
}

impl TestNode {
    pub(crate) fn start(config: NodeConfig) -> TestNode {
        let token = config.tokens.as_ref().map(|tokens| tokens.write_token().into());
        let node = RUNTIME.block_on(Node::start(config)).unwrap();
        TestNode { address: node.address(), node: Some(node), token }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A request that shows `token`, or none.
    pub(crate) fn call_as(
        &self,
        token: Option<&str>,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Reply {
        let bearer = token.map(|token| format!("Bearer {token}"));
        let header = bearer.as_deref().map(|bearer| ("Authorization", bearer));
        call(method, &self.url(path), header.as_slice(), body)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.call_as(self.token.as_deref(), "GET", path, b"")
    }

    pub(crate) fn put(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.call_as(self.token.as_deref(), "PUT", path, body.as_ref())
    }

    pub(crate) fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.call_as(self.token.as_deref(), "POST", path, body.as_ref())
    }

    pub(crate) fn delete(&self, path: &str) -> Reply {
        self.call_as(self.token.as_deref(), "DELETE", path, b"")
    }

    /// `request` is the body of `PUT /v1/tokens/{name}`.
    #[track_caller]
    pub(crate) fn make_token(&self, name: &str, request: Value) -> String {
        let made = self.put(&format!("/v1/tokens/{name}"), request.to_string()).expect(201);
        made["token"].as_str().unwrap().into()
    }

    /// Each method and route, of the API and of the dashboard.
    pub(crate) fn routes(&self) -> Vec<(String, String)> {
        let mut routes = Vec::new();
        for (path, operations) in
            self.get("/openapi.json").expect(200)["paths"].as_object().unwrap()
        {
            routes.extend(
                operations.as_object().unwrap().keys().map(|it| (it.to_uppercase(), path.clone())),
            );
        }
        let others = ["/openapi.json", "/metrics"].map(String::from);
        for page in brooklet_server::page_routes().into_iter().chain(others) {
            let is_form = ["/check", "/preview", "/replay"].iter().any(|end| page.ends_with(end));
            routes.push((if is_form { "POST" } else { "GET" }.into(), page));
        }
        routes
    }

    pub(crate) fn send(&self, topic: &str, records: impl IntoIterator<Item = Value>) {
        let lines: Vec<_> = records.into_iter().map(|record| record.to_string()).collect();
        let reply = self.post(&format!("/v1/topics/{topic}/records"), lines.join("\n"));
        assert_eq!(reply.expect(200)["written"], lines.len());
    }

    /// Sends a record of the key `a` at each of these seconds after [`start_time`].
    pub(crate) fn send_at(&self, topic: &str, seconds: &[i64]) {
        let record =
            |second| json!({"key": "a", "time": start_time() + second * 1000, "value": {}});
        self.send(topic, seconds.iter().map(record));
    }

    /// Waits for the `count` fields of a topic's records to be these.
    #[track_caller]
    pub(crate) fn await_counts(&self, topic: &str, expected: &[u64]) {
        let counts = || {
            let records = self.get(&format!("/v1/topics/{topic}/records")).expect(200);
            let records = records["items"].as_array().unwrap().iter();
            records.map(|record| record["value"]["count"].as_u64().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(eventually(counts, |counts| counts.len() >= expected.len()), expected);
    }

    #[track_caller]
    pub(crate) fn await_status(&self, pipeline: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.get(&format!("/v1/pipelines/{pipeline}")).body, is_so)
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        RUNTIME.block_on(self.node.take().unwrap().stop());
    }
}

/// A round minute a while ago, so that no topic's retention removes what a test writes.
pub(crate) fn start_time() -> i64 {
    static START: LazyLock<i64> =
        LazyLock::new(|| (jiff::Timestamp::now().as_second() / 60 - 30) * 60_000);
    *START
}

const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn eventually<T: std::fmt::Debug>(
    mut look: impl FnMut() -> T,
    is_so: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if is_so(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting; the last seen was {seen:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub(crate) fn stock(name: &str) -> &'static [u8] {
    brooklet_sandbox::stock::MODULES.iter().find(|(stock, _)| *stock == name).unwrap().1
}
