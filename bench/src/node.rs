//! `brooklet serve` with its default settings.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::Message;
use rustix::process::Signal;

use crate::api::Api;
use crate::follower::Isolation;
use crate::process::Process;
use crate::site::Site;
use crate::stop::{PATIENCE, pause, wait_for};

pub(crate) struct Node<'a> {
    site: &'a Site,
    pub(crate) name: String,
    /// As statuses give it. A node gets a new one with an empty disk.
    pub(crate) id: String,
    pub(crate) process: Process,
    pub(crate) api: Api,
}

impl Site {
    /// Starts a node on the disk that goes with this name, and waits for its API.
    pub(crate) fn start_node(&self, name: &str) -> Result<Node<'_>> {
        self.start_node_with(name, &[])
    }

    pub(crate) fn start_node_with(&self, name: &str, flags: &[&str]) -> Result<Node<'_>> {
        let mut command = Command::new(&self.brooklet);
        command.args(["serve", "--listen", "127.0.0.1:0", "--brokers", &self.services.brokers]);
        command.args(["--database", &self.services.database, "--data-dir"]).arg(self.disk(name));
        let process = Process::start_with_log(command.args(flags), &self.new_log(name))?;
        let api = wait_for(&format!("node {name} to start"), || {
            ensure!(!process.has_ended()?, "it ended:\n{}", process.log());
            Ok(Api::in_log(&process.log()))
        })?;
        let id = fs::read_to_string(self.disk(name).join("node-id"))?.trim().into();
        Ok(Node { site: self, name: name.into(), id, process, api })
    }

    pub(crate) fn start_nodes(&self, count: usize) -> Result<Vec<Node<'_>>> {
        (1..=count).map(|number| self.start_node(&number.to_string())).collect()
    }
}

impl Node<'_> {
    pub(crate) fn kill(&mut self) -> Result<()> {
        self.process.signal(Signal::KILL)?;
        self.process.wait().map(drop)
    }

    /// Sends SIGTERM, and expects a clean end.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.process.signal(Signal::TERM)?;
        let status = self.process.wait()?;
        ensure!(status.success(), "after SIGTERM node {} ended with {status}", self.name);
        Ok(())
    }

    /// For a node that has ended.
    pub(crate) fn wipe(&self) -> Result<()> {
        Ok(fs::remove_dir_all(self.site.disk(&self.name))?)
    }

    pub(crate) fn start_again(&mut self) -> Result<()> {
        *self = self.site.start_node(&self.name)?;
        Ok(())
    }

    /// Hands each committed result to `take` until that has had `expected`, and tells `progress`
    /// after each batch. Then makes sure that all `inputs` were read and that nothing more came.
    pub(crate) fn collect(
        &self,
        (pipeline, sink): (&str, &str),
        (inputs, expected): (i64, usize),
        mut take: impl FnMut(&[u8]) -> Result<()>,
        mut progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let results = self.site.follow(&[format!("{pipeline}.{sink}")], Isolation::Committed)?;
        let (mut seen, mut last_progress) = (0, Instant::now());
        loop {
            let count = results.poll(|result| take(result.payload().unwrap_or_default()))?;
            if count > 0 {
                seen += count;
                last_progress = Instant::now();
                progress(seen)?;
            } else if seen >= expected || last_progress.elapsed() > Duration::from_secs(5) {
                // Asked only now: answering costs the node CPU.
                let status = self.api.wait_for(pipeline, "to run", |_| true)?;
                let counters = &status["counters"];
                if seen == expected && counters["read"] == inputs && counters["written"] == seen {
                    ensure!(counters["late"] == 0 && counters["failed"] == 0, "lost: {counters}");
                    return Ok(());
                }
                ensure!(
                    last_progress.elapsed() < PATIENCE,
                    "{seen} of {expected} results came from {pipeline}, which counts {counters}"
                );
                pause(Duration::from_millis(100))?;
            }
        }
    }
}
