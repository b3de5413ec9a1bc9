//! One run of one entrant, from nothing: no state, no catalog, no group and no compiled module.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::entrants::{Entrant, Family};
use super::jobs::{Input, Job};
use crate::api::Api;
use crate::process::{Process, Usage, cpu_seconds, memory_mib};
use crate::site::{PARTITIONS, Site};
use crate::stop::{all_on_error, pause, wait_for};

pub(super) struct Run<'a> {
    pub(super) site: &'a Site,
    /// It is part of the name of every topic that is the run's alone.
    pub(super) name: String,
    pub(super) input: &'a Input,
    /// The start of the input topics' names.
    pub(super) topics: String,
    entrant: &'a Entrant,
    profile: Option<PathBuf>,
}

impl<'a> Run<'a> {
    pub(super) fn prepare(
        site: &'a Site,
        name: String,
        input: &'a Input,
        entrant: &'a Entrant,
        profiles: Option<&Path>,
    ) -> Result<Run<'a>> {
        site.create_topics(&name, &["out"], PARTITIONS)?;
        let topics = if input.job == Job::Latency { name.clone() } else { input.name() };
        let profile = profiles.filter(|_| entrant.family == Family::Brooklet);
        let profile = profile.map(|folder| folder.join(format!("{name}.data")));
        Ok(Run { site, name, input, topics, entrant, profile })
    }

    pub(super) fn output(&self) -> String {
        format!("{}.out", self.name)
    }

    /// Calls `watch` from the moment that the entrant's process starts, and then kills that.
    pub(super) fn during<T>(&self, watch: impl FnOnce(&Process) -> Result<T>) -> Result<T> {
        let folder = self.site.disk(&self.name);
        fs::create_dir_all(&folder)?;
        let is_brooklet = self.entrant.family == Family::Brooklet;
        let mut command = if is_brooklet { self.serve(&folder)? } else { self.java(&folder)? };
        let process = Process::start_with_log(&mut command, &self.site.new_log(&self.name))?;
        eprintln!("Running {} on {}, as process {}", self.name, self.entrant.label, process.id());
        let perf = self.profile.as_deref().map(|file| start_perf(&process, file)).transpose()?;
        let outcome = std::thread::scope(|scope| {
            if is_brooklet {
                scope.spawn(|| all_on_error(self.deploy(&process)));
            }
            all_on_error(watch(&process))
        })?;
        perf.map(stop_perf).transpose()?;
        drop(process);
        fs::remove_dir_all(folder)?;
        Ok(outcome)
    }

    fn serve(&self, folder: &Path) -> Result<Command> {
        let binary = self.entrant.binary.as_ref().unwrap_or(&self.site.brooklet);
        let mut command = serve_afresh(self.site, binary, &self.name, folder)?;
        command.envs(self.profile.as_ref().map(|_| ("BROOKLET_PERF_MAP", "1")));
        Ok(command)
    }

    fn deploy(&self, node: &Process) -> Result<()> {
        let api = wait_for("the node to start", || Ok(Api::in_log(&node.log())))?;
        api.deploy(&self.name, &self.input.job.pipeline(&self.topics)).map(drop)
    }

    fn java(&self, folder: &Path) -> Result<Command> {
        let settings = peer_settings(self.site, &self.name, &self.topics, folder);
        self.entrant.java(self.input.job, &settings)
    }
}

/// A node with a database of its own.
pub(super) fn serve_afresh(
    site: &Site,
    binary: &Path,
    name: &str,
    folder: &Path,
) -> Result<Command> {
    let services = &site.services;
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--quiet", &services.database, "--command"]);
    Process::start(psql.arg(format!("CREATE DATABASE \"{name}\"")))?.finish()?;
    let (server, _) = services.database.rsplit_once('/').context("no database in the URL")?;

    let mut command = Command::new(binary);
    command.args(["serve", "--listen", "127.0.0.1:0", "--brokers", &services.brokers]);
    command.args(["--database", &format!("{server}/{name}"), "--data-dir"]).arg(folder);
    Ok(command)
}

pub(super) fn peer_settings(
    site: &Site,
    name: &str,
    topics: &str,
    folder: &Path,
) -> Vec<(&'static str, String)> {
    vec![
        ("brokers", site.services.brokers.clone()),
        ("name", name.into()),
        ("topics", topics.into()),
        ("partitions", PARTITIONS.to_string()),
        ("folder", folder.display().to_string()),
    ]
}

pub(super) fn start_perf(process: &Process, file: &Path) -> Result<Process> {
    let mut perf = Command::new("perf");
    perf.args(["record", "-g", "--freq", "997", "--pid", &process.id().to_string(), "--output"]);
    // Threads that start while perf attaches would be left out, with all that they start.
    process.signal(Signal::STOP)?;
    let perf = Process::start(perf.arg(file))?;
    pause(Duration::from_secs(1))?;
    process.signal(Signal::CONT).map(|()| perf)
}

/// With the children that still run, such as a node's compiler. Their memory counts only while
/// they do, so the caller keeps the highest that it has seen.
pub(super) fn usage(process: &Process) -> Result<Usage> {
    ensure!(!process.has_ended()?, "it ended by itself:\n{}", process.last_words());
    let mut usage = process.usage()?;
    let mut together_mib = memory_mib(process.id(), "VmRSS")?;
    for thread in fs::read_dir(format!("/proc/{}/task", process.id()))?.flatten() {
        // A thread or a child may end while they are listed.
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| id.parse().ok()) {
            // One that has not yet run its own program shows its parent's memory.
            let arguments = |id: u32| fs::read(format!("/proc/{id}/cmdline")).ok();
            if arguments(child) != arguments(process.id()) {
                usage.cpu_seconds += cpu_seconds(child).unwrap_or(0.0);
                together_mib += memory_mib(child, "VmHWM").unwrap_or(0.0);
            }
        }
    }
    Ok(Usage { peak_mib: usage.peak_mib.max(together_mib), ..usage })
}

pub(super) fn stop_perf(mut perf: Process) -> Result<()> {
    perf.signal(Signal::INT).context("perf did not record")?;
    perf.wait().map(drop)
}
