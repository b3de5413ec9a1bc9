//! One query on one engine, from the start of its process until its last result is committed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::super::entrants::{CHECKOUT, Family, java};
use super::super::running::{peer_settings, serve_afresh, start_perf, stop_perf, usage};
use super::Query;
use super::events::Input;
use crate::api::Api;
use crate::process::{Process, Usage};
use crate::site::Site;
use crate::stop::{pause, wait_for};

const LONGEST_RUN: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Engine {
    Brooklet,
    Flink,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Engine::Brooklet { "brooklet" } else { "flink" })
    }
}

pub(super) struct Run<'a> {
    pub(super) site: &'a Site,
    /// It is part of the name of every topic that is the run's alone.
    pub(super) name: &'a str,
    pub(super) query: &'a Query,
    pub(super) input: &'a Input,
    pub(super) module: &'a [u8],
    pub(super) profile: Option<PathBuf>,
}

impl Run<'_> {
    pub(super) fn output(&self) -> String {
        format!("{}.out", self.name)
    }

    pub(super) fn on(&self, engine: Engine) -> Result<Usage> {
        let folder = self.site.disk(self.name);
        fs::create_dir_all(&folder)?;
        let usage = match engine {
            Engine::Brooklet => self.on_brooklet(&folder)?,
            Engine::Flink => self.on_flink(&folder)?,
        };
        fs::remove_dir_all(folder)?;
        Ok(usage)
    }

    fn on_brooklet(&self, folder: &Path) -> Result<Usage> {
        let mut serve = serve_afresh(self.site, &self.site.brooklet, self.name, folder)?;
        serve.args(["--prefix", &format!("{}.", self.name)]);
        serve.envs(self.profile.as_ref().map(|_| ("BROOKLET_PERF_MAP", "1")));
        let node = Process::start_with_log(&mut serve, &self.site.new_log(self.name))?;
        let perf = self.profile.as_deref().map(|file| start_perf(&node, file)).transpose()?;
        let api = wait_for("the node to start", || Ok(Api::in_log(&node.log())))?;
        let file =
            fs::read_to_string(format!("{CHECKOUT}/examples/nexmark/{}.toml", self.query.name))?;
        if file.contains("modules.nexmark") {
            api.upload("nexmark", self.module)?;
        }
        let pipeline = format!("nexmark-{}", self.query.name);
        let vars = [
            format!("input={}", self.input.name),
            format!("output={}", self.output()),
            "end=latest".into(),
        ];
        api.deploy_whole(&pipeline, &file, vars.iter().map(|var| ("var", &**var)))?;
        let began = Instant::now();
        let counters = loop {
            pause(Duration::from_millis(100))?;
            let mut status = api.status(&pipeline)?;
            ensure!(status["state"] != "failed", "it failed: {}", status["cause"]);
            ensure!(began.elapsed() < LONGEST_RUN, "it does not finish: {status}");
            if status["state"] == "finished" {
                break status["counters"].take();
            }
        };
        let usage = usage(&node)?;
        perf.map(stop_perf).transpose()?;
        ensure!(
            counters["late"] == 0 && counters["failed"] == 0,
            "it lost records: {counters}\n{}",
            node.last_words()
        );
        Ok(usage)
    }

    fn on_flink(&self, folder: &Path) -> Result<Usage> {
        let mut settings = peer_settings(self.site, self.name, &self.input.name, folder);
        settings.extend([
            ("job", "nexmark".into()),
            ("shape", "sql".into()),
            ("threads", "2".into()),
            // Each checkpoint writes all of the heap's state, which some queries never release.
            ("commit.ms", "10000".into()),
            ("query", self.query.flink.clone()),
            ("key", self.query.key.join(",")),
        ]);
        let mut flink = java(Family::Flink, "Nexmark", "6g", &settings)?;
        Process::start_with_log(&mut flink, &self.site.new_log(self.name))?.finish()
    }
}
