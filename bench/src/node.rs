//! `brooklet serve` with its default settings, running one pipeline.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use brooklet_engine::definition::TopicSpec;
use brooklet_kafka::Cluster;
use serde_json::Value;

use crate::process::Process;

pub(crate) const PARTITIONS: u32 = 4;

/// So long without progress, a run has failed.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Services {
    #[arg(long, env = "BROOKLET_TEST_BROKERS")]
    pub(crate) brokers: String,
    /// A catalog that holds no other pipeline
    #[arg(long, env = "BROOKLET_TEST_POSTGRES", hide_env_values = true)]
    database: String,
}

impl Services {
    /// Creates `NAME.TOPIC` for each topic, under a name that no run has used. Returns that name.
    pub(crate) fn prepare(&self, topics: &[&str]) -> Result<(Cluster, String)> {
        let cluster = Cluster::connect(&self.brokers, BTreeMap::new())?;
        let name = format!("bench-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
        let spec = TopicSpec { partitions: Some(PARTITIONS), ..TopicSpec::default() };
        for topic in topics {
            cluster.ensure_topic(&format!("{name}.{topic}"), &spec)?;
        }
        Ok((cluster, name))
    }
}

pub(crate) struct Node {
    pub(crate) process: Process,
    pub(crate) data_dir: tempfile::TempDir,
    agent: ureq::Agent,
    pipeline_url: String,
}

impl Node {
    /// `pipeline` is a file without its name, for which it may write `${name}`.
    pub(crate) fn deploy(
        brooklet: &Path,
        services: &Services,
        name: &str,
        pipeline: &str,
    ) -> Result<Node> {
        let data_dir = tempfile::tempdir()?;
        let process = Process::start(
            Command::new(brooklet)
                .args(["serve", "--listen", "127.0.0.1:0", "--brokers", &services.brokers])
                .args(["--database", &services.database, "--data-dir"])
                .arg(data_dir.path()),
        )?;
        let started = Instant::now();
        let url = loop {
            let log = process.log();
            if let Some((url, _)) =
                log.split_once("API are at ").and_then(|(_, rest)| rest.split_once('\n'))
            {
                break url.to_owned();
            }
            ensure!(!process.has_ended()? && started.elapsed() < PATIENCE, "no node:\n{log}");
            std::thread::sleep(Duration::from_millis(10));
        };
        let agent: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let pipeline_url = format!("{url}/v1/pipelines/{name}");
        let file = format!("name = {name:?}\nvars.name = {name:?}\n{pipeline}");
        let mut reply = agent.put(&pipeline_url).content_type("application/toml").send(file)?;
        ensure!(
            reply.status().is_success(),
            "not deployed: {}",
            reply.body_mut().read_to_string()?
        );
        Ok(Node { process, data_dir, agent, pipeline_url })
    }

    fn status(&self) -> Result<Value> {
        Ok(self.agent.get(&self.pipeline_url).call()?.body_mut().read_json()?)
    }

    /// Waits until every stage has no lag and a watermark of at least `time`.
    pub(crate) fn wait_for_watermark(&self, time: i64) -> Result<()> {
        let started = Instant::now();
        loop {
            let status = self.status()?;
            let mut stages = status["watermarks"].as_array().into_iter().flatten();
            if status["lag"] == 0 && stages.all(|stage| stage["watermark"].as_i64() >= Some(time)) {
                return Ok(());
            }
            ensure!(started.elapsed() < PATIENCE, "a watermark stays below {time}:\n{status:#}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Hands each committed result to `take` until that has had `expected`, and tells `progress`
    /// after each batch. Then makes sure that all `inputs` were read and that nothing more came.
    pub(crate) fn collect(
        &self,
        (cluster, topic): (&Cluster, String),
        (inputs, expected): (i64, usize),
        mut take: impl FnMut(&[u8]) -> Result<()>,
        mut progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let mut tail = cluster.tail(&[topic], true)?;
        let (mut seen, mut last_progress) = (0, Instant::now());
        loop {
            let results = tail.poll(Duration::from_millis(20))?;
            if !results.is_empty() {
                seen += results.len();
                last_progress = Instant::now();
                progress(seen)?;
                for result in results {
                    take(&result.record.value.unwrap_or_default())?;
                }
            } else if seen >= expected || last_progress.elapsed() > Duration::from_secs(5) {
                // Asked only now: answering costs the node CPU.
                let status = self.status()?;
                let counters = &status["counters"];
                if seen == expected && counters["read"] == inputs && counters["written"] == seen {
                    ensure!(counters["late"] == 0 && counters["failed"] == 0, "lost: {counters}");
                    return Ok(());
                }
                if status["state"] == "failed" || last_progress.elapsed() > PATIENCE {
                    bail!("{seen} of {expected} results came.\n{status:#}\n{}", self.process.log());
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

impl Drop for Node {
    /// The next node on this catalog would run the pipeline too.
    fn drop(&mut self) {
        self.agent.delete(&self.pipeline_url).call().ok();
    }
}
