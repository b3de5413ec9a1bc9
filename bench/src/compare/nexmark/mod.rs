//! The Nexmark suite on Brooklet and Flink SQL, from the same topics and both exactly-once.
//!
//! Each query runs to the end of a short input, and then of a long one. What the long one costs more
//! is the figure, so that neither side is charged for starting.

mod check;
mod engines;
mod events;
mod report;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use self::engines::{Engine, Run};
use self::events::Input;
use self::report::Cost;
use super::entrants::{CHECKOUT, build_peers};
use super::{chosen, topics};
use crate::site::{PARTITIONS, Site};

/// The long input is this many times the short one.
const LONGER: u64 = 4;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Separated by commas, as in q0,q5 [default: all]
    #[arg(long, value_delimiter = ',')]
    queries: Vec<String>,
    /// Separated by commas [default: both]
    #[arg(long, value_delimiter = ',')]
    entrants: Vec<Engine>,
    /// The size of the long input, of which 92% are bids
    #[arg(long, default_value_t = 4_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(20_000..=20_000_000))]
    events: u64,
    /// Run only the long input, check the results, and give no figures
    #[arg(long)]
    only_check: bool,
    /// Profile each run of Brooklet with `perf record`, into this folder
    #[arg(long, value_name = "FOLDER")]
    perf: Option<PathBuf>,
}

/// `bench/nexmark/queries.toml` explains these.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    name: String,
    reads: Vec<String>,
    #[serde(default)]
    key: Vec<String>,
    list: Option<String>,
    flink: String,
    duckdb: Option<String>,
}

pub(crate) struct Suite<'a> {
    args: &'a Args,
    queries: Vec<Query>,
    module: Vec<u8>,
}

impl<'a> Suite<'a> {
    /// Does what can fail before Kafka is started.
    pub(crate) fn prepare(brooklet: &Path, args: &'a Args) -> Result<Suite<'a>> {
        #[derive(Deserialize)]
        struct File {
            query: Vec<Query>,
        }
        let mut queries =
            toml::from_str::<File>(include_str!("../../../nexmark/queries.toml"))?.query;
        if let Some(unknown) =
            args.queries.iter().find(|name| !queries.iter().any(|it| it.name == **name))
        {
            bail!("there is no query {unknown:?}; see examples/nexmark");
        }
        queries.retain(|query| args.queries.is_empty() || args.queries.contains(&query.name));
        if chosen(&args.entrants).contains(&Engine::Flink) {
            build_peers()?;
        }
        args.perf.iter().try_for_each(fs::create_dir_all)?;
        Ok(Suite { args, queries, module: build_module(brooklet)? })
    }

    pub(crate) fn run(&self, site: &Site) -> Result<()> {
        let Args { events, only_check, .. } = *self.args;
        let sizes = if only_check { vec![events] } else { vec![events / LONGER, events] };
        let inputs = sizes
            .into_iter()
            .map(|events| Input::load(site, events))
            .collect::<Result<Vec<_>>>()?;
        let (engines, mut rows) = (chosen(&self.args.entrants), Vec::new());
        for query in &self.queries {
            let mut costs = Vec::new();
            for &engine in &engines {
                let mut runs = Vec::new();
                for input in &inputs {
                    let name = format!("{}-{engine}-{}", query.name, input.name);
                    site.create_topics(&name, &["out"], PARTITIONS)?;
                    let profile =
                        self.args.perf.as_ref().map(|folder| folder.join(format!("{name}.data")));
                    let run =
                        Run { site, name: &name, query, input, module: &self.module, profile };
                    let usage = run
                        .on(engine)
                        .and_then(|usage| check::results(&run).map(|()| usage))
                        .context(name.clone())?;
                    eprintln!(
                        "{name} is right: {:.1} s, {:.1} s of CPU",
                        usage.seconds, usage.cpu_seconds
                    );
                    topics::delete(site, |topic| topic.contains(&name))?;
                    runs.push((input.records_in(&query.reads), usage));
                }
                if let [short, long] = runs[..] {
                    costs.push(Cost::between(short, long));
                }
            }
            rows.push((query.name.as_str(), costs));
        }
        if !only_check {
            println!("{}", report::markdown(&engines, &rows));
        }
        Ok(())
    }
}

fn build_module(brooklet: &Path) -> Result<Vec<u8>> {
    let mut build = Command::new(brooklet);
    build.args(["build", &format!("{CHECKOUT}/examples/nexmark")]);
    let output = build.env("CARGO_TARGET_DIR", format!("{CHECKOUT}/target/tmp/guests")).output()?;
    ensure!(
        output.status.success(),
        "the module was not built:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let printed = String::from_utf8(output.stdout)?;
    Ok(fs::read(printed.lines().next_back().context("the build named no file")?)?)
}
