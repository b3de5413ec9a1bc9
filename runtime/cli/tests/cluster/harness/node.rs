//! A `brooklet serve` process, and its API.

use std::collections::BTreeSet;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::{Process, Site, brooklet, wait_for};

pub(crate) struct Node {
    pub(crate) url: String,
    pub(crate) process: Process,
    pipeline: String,
    agent: ureq::Agent,
}

impl Site {
    /// Starts a node on an empty disk.
    pub(crate) fn start_node(&self) -> Node {
        self.start_node_on(&format!("disk-{:08x}", fastrand::u32(..)), &[])
    }

    /// Starts a node whose data is in `self.path(disk)`, which an earlier node may have used.
    pub(crate) fn start_node_on(&self, disk: &str, flags: &[&str]) -> Node {
        self.start_node_with(disk, flags, &[])
    }

    /// The same, with more environment variables.
    pub(crate) fn start_node_with(
        &self,
        disk: &str,
        flags: &[&str],
        variables: &[(&str, &str)],
    ) -> Node {
        let mut command = self.serve_command(disk, &self.brokers);
        self.start(command.args(flags).envs(variables.iter().copied()))
    }

    pub(crate) fn serve_command(&self, disk: &str, brokers: &str) -> Command {
        let mut command = brooklet(&["serve", "--listen", "127.0.0.1:0", "--brokers", brokers]);
        command.arg("--data-dir").arg(self.path(disk)).env("BROOKLET_DATABASE", &self.database);
        command
    }

    pub(crate) fn start(&self, serve: &mut Command) -> Node {
        let mut process = Process::start(serve, "");
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Node {
            url: process.wait_until_it_says("API are at "),
            process,
            pipeline: self.name.clone(),
            agent: config.build().into(),
        }
    }
}

impl Node {
    pub(crate) fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.wait();
    }

    /// Sends SIGTERM, and expects a clean end.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.process.stop();
    }

    pub(crate) fn freeze(&mut self) {
        self.process.signal(Signal::STOP);
    }

    pub(crate) fn thaw(&mut self) {
        self.process.signal(Signal::CONT);
    }

    /// `path` follows `/v1/`. Like `put`, it expects success.
    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        json_of(self.agent.get(format!("{}/v1/{path}", self.url)).call().unwrap())
    }

    #[track_caller]
    pub(crate) fn put(&self, path: &str, content_type: &str, body: &[u8]) -> Value {
        let request = self.agent.put(format!("{}/v1/{path}", self.url));
        json_of(request.content_type(content_type).send(body).unwrap())
    }

    /// Asks something of the site's pipeline, such as `pause`.
    #[track_caller]
    pub(crate) fn order(&self, action: &str) -> Value {
        let url = format!("{}/v1/pipelines/{}/{action}", self.url, self.pipeline);
        json_of(self.agent.post(url).send_empty().unwrap())
    }

    /// Uploads the module `faulty`, whose functions misbehave on request.
    pub(crate) fn upload_faulty(&self) {
        self.put("modules/faulty", "application/wasm", brooklet_sandbox::stock::FAULTY);
    }

    /// Deploys the site's pipeline, as [`Site::pipeline`] gives it, and waits until it runs.
    #[track_caller]
    pub(crate) fn deploy(&self, file: &str) {
        self.put(&format!("pipelines/{}", self.pipeline), "application/toml", file.as_bytes());
        self.wait_for_status("it to run", |status| {
            status["state"] == "running" && status["settled"] == true
        });
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.get(&format!("pipelines/{}", self.pipeline))
    }

    /// Gives up at once if the pipeline fails, unless that is what is waited for.
    #[track_caller]
    pub(crate) fn wait_for_status(&self, what: &str, is_right: impl Fn(&Value) -> bool) -> Value {
        let status = wait_for(
            what,
            || self.status(),
            |status| is_right(status) || status["state"] == "failed",
        );
        assert!(is_right(&status), "the pipeline failed: {}", status["cause"]);
        status
    }

    #[track_caller]
    pub(crate) fn cause_of_failure(&self) -> String {
        let status = self.wait_for_status("it to fail", |status| status["state"] == "failed");
        status["cause"].as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn wait_for_notice(&self, words: &str) -> Value {
        self.wait_for_status(words, |status| status["notices"].to_string().contains(words))
    }

    /// Waits until every task runs, shared among this many nodes.
    #[track_caller]
    pub(crate) fn wait_for_owners(&self, count: usize) {
        self.wait_for_status(&format!("{count} nodes to own the tasks"), |status| {
            let tasks = status["tasks"].as_array().unwrap();
            let owners: BTreeSet<_> = tasks.iter().map(|task| task["node"].as_str()).collect();
            status["state"] == "running" && owners.len() == count
        });
    }

    /// Waits until exactly this many input records are committed. Returns the counters.
    #[track_caller]
    pub(crate) fn wait_until_read(&self, records: usize) -> Value {
        let status = self.wait_for_status("the input to be read", |status| {
            let read = status["counters"]["read"].as_u64();
            status["state"] == "running" && status["lag"] == 0 && read >= Some(records as u64)
        });
        assert_eq!(status["counters"]["read"], records);
        status["counters"].clone()
    }
}

#[track_caller]
fn json_of(mut response: ureq::http::Response<ureq::Body>) -> Value {
    let body = response.body_mut().read_to_string().unwrap();
    assert!(response.status().is_success(), "{}: {body}", response.status());
    serde_json::from_str(&body).unwrap()
}
