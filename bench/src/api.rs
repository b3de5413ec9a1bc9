//! A node's REST API.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::stop::{PATIENCE, pause, wait_for};

/// The id of each task's node, by stage and number.
pub(crate) type Owners = BTreeMap<(String, u64), String>;

#[derive(Clone)]
pub(crate) struct Api {
    agent: ureq::Agent,
    url: String,
}

impl Api {
    pub(crate) fn at(url: &str) -> Api {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Api {
            agent: config.timeout_global(Some(PATIENCE)).build().into(),
            url: format!("{url}/v1"),
        }
    }

    /// Once the node has said where it is.
    pub(crate) fn in_log(log: &str) -> Option<Api> {
        let (line, _) = log.split_once("API are at ")?.1.split_once('\n')?;
        line.split_whitespace().next().map(Api::at)
    }

    pub(crate) fn upload(&self, module: &str, bytes: &[u8]) -> Result<Value> {
        let request = self.agent.put(format!("{}/modules/{module}", self.url));
        json_of(request.content_type("application/wasm").send(bytes)?)
    }

    /// `file` lacks its name, for which it may write `${name}`.
    pub(crate) fn deploy(&self, name: &str, file: &str) -> Result<Value> {
        self.deploy_dropping(name, file, None)
    }

    pub(crate) fn deploy_dropping(
        &self,
        name: &str,
        file: &str,
        step: Option<&str>,
    ) -> Result<Value> {
        let file = format!("name = {name:?}\nvars.name = {name:?}\n{file}");
        self.deploy_whole(name, &file, step.map(|step| ("drop_state", step)))
    }

    pub(crate) fn deploy_whole<'a>(
        &self,
        name: &str,
        file: &str,
        query: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Value> {
        let request = self.agent.put(self.url_of(name)).query_pairs(query);
        json_of(request.content_type("application/toml").send(file)?)
    }

    pub(crate) fn roll_back(&self, pipeline: &str) -> Result<Value> {
        json_of(self.agent.post(format!("{}/rollback", self.url_of(pipeline))).send_empty()?)
    }

    pub(crate) fn delete(&self, pipeline: &str) -> Result<()> {
        text_of(self.agent.delete(self.url_of(pipeline)).call()?).map(drop)
    }

    pub(crate) fn status(&self, pipeline: &str) -> Result<Value> {
        // The node may be frozen.
        let request = self.agent.get(self.url_of(pipeline)).config();
        json_of(request.timeout_global(Some(Duration::from_secs(5))).build().call()?)
    }

    fn url_of(&self, pipeline: &str) -> String {
        format!("{}/pipelines/{pipeline}", self.url)
    }

    /// Waits until the pipeline runs and its status is right. Gives up at once if it fails.
    pub(crate) fn wait_for(
        &self,
        pipeline: &str,
        what: &str,
        mut is_right: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        let mut last = String::new();
        let found = wait_for(&format!("{pipeline} {what}"), || {
            match self.status(pipeline) {
                Ok(status) if status["state"] == "running" && is_right(&status) => {
                    return Ok(Some(status));
                }
                Ok(status) => {
                    ensure!(status["state"] != "failed", "it failed: {}", status["cause"]);
                    let fields = ["state", "cause", "notices", "lag", "counters", "watermarks"];
                    last = fields.map(|field| format!("{field} {}", status[field])).join(", ");
                }
                Err(error) => last = format!("{error:#}"),
            }
            // Answering costs the node CPU.
            pause(Duration::from_millis(100)).map(|()| None)
        });
        found.with_context(|| format!("the last status: {last}"))
    }

    /// Waits until this many nodes share the tasks, and none has moved for two heartbeats.
    pub(crate) fn wait_until_shared(&self, pipeline: &str, nodes: usize) -> Result<Owners> {
        let (mut owners, mut since) = (Owners::new(), Instant::now());
        self.wait_for(pipeline, &format!("to be shared by {nodes} nodes"), |status| {
            let now = owners_in(status);
            if now != owners {
                (owners, since) = (now, Instant::now());
            }
            owners.values().collect::<BTreeSet<_>>().len() == nodes
                && since.elapsed() > Duration::from_secs(2)
        })?;
        Ok(owners)
    }

    /// Waits until the input is committed. The counters must then be exact, and none late or failed.
    pub(crate) fn wait_until_read(&self, pipeline: &str, records: u64) -> Result<Value> {
        let status = self.wait_for(pipeline, &format!("to read {records} records"), |status| {
            status["lag"] == 0 && status["counters"]["read"].as_u64() >= Some(records)
        })?;
        let counters = &status["counters"];
        ensure!(
            counters["read"] == records && counters["late"] == 0 && counters["failed"] == 0,
            "{pipeline} was given {records} good records, and counts {counters}"
        );
        Ok(status)
    }
}

pub(crate) fn tasks_in(status: &Value) -> impl Iterator<Item = &Value> {
    status["tasks"].as_array().into_iter().flatten()
}

pub(crate) fn owners_in(status: &Value) -> Owners {
    let owner = |task: &Value| {
        let id = (task["stage"].as_str()?.into(), task["task"].as_u64()?);
        Some((id, task["node"].as_str()?.into()))
    };
    tasks_in(status).filter_map(owner).collect()
}

fn text_of(mut response: ureq::http::Response<ureq::Body>) -> Result<String> {
    let body = response.body_mut().read_to_string()?;
    ensure!(response.status().is_success(), "the node answered {}: {body}", response.status());
    Ok(body)
}

fn json_of(response: ureq::http::Response<ureq::Body>) -> Result<Value> {
    Ok(serde_json::from_str(&text_of(response)?)?)
}
