//! How long output pauses while a pipeline gets new code, and while it goes back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brooklet_sandbox::stock::MODULES;
use serde_json::{Value, json};

use crate::api::Api;
use crate::site::Site;
use crate::steady::{self, NAME, RECORDS_PER_SECOND, Steady, TASKS};
use crate::stop::pause;
use crate::targets;

const NODES: usize = 2;
const MODULE: &str = "totals";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many times to upgrade and roll back
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=100))]
    rounds: u8,
}

struct Change {
    label: &'static str,
    /// From the request until every task's output came from the new revision.
    seconds: f64,
    gap_seconds: f64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    steady::create_topics(site)?;
    let nodes = site.start_nodes(NODES)?;
    let api = &nodes[0].api;
    api.upload(MODULE, &module(0)?)?;
    api.deploy(NAME, &steady::pipeline(MODULE, false))?;
    api.wait_until_shared(NAME, NODES)?;
    let (usual_gap, changes) = Steady::during(site, |steady| {
        let (usual_gap, mut changes) = (steady.usual_gap()?, Vec::new());
        for round in 1..=args.rounds {
            eprintln!("Round {round} of {}", args.rounds);
            changes.push(change(steady, api, "Upgrade", round + 1, || {
                api.upload(MODULE, &module(round)?)?;
                api.deploy(NAME, &steady::pipeline(MODULE, true))
            })?);
            changes.push(change(steady, api, "Rollback", 1, || api.roll_back(NAME))?);
        }
        Ok((usual_gap, changes))
    })?;

    println!(
        "{NODES} nodes, {TASKS} tasks, {RECORDS_PER_SECOND} records a second; every total is right."
    );
    println!("Undisturbed, the longest gap in a task's output was {usual_gap:.2} s.\n");
    println!("| Change | Until all tasks run it, s | Longest pause, s |\n|---|---|---|");
    for Change { label, seconds, gap_seconds } in &changes {
        println!("| {label} | {seconds:.2} | {gap_seconds:.2} |");
    }
    targets::print_heading();
    let longest = changes.iter().map(|change| change.gap_seconds).fold(0.0, f64::max);
    targets::print_at_most("Longest pause", longest, 1.0, " s");
    Ok(())
}

/// The toolkit with a custom section at its end: new bytes, which each node has to compile.
fn module(edition: u8) -> Result<Vec<u8>> {
    let (_, toolkit) = MODULES.iter().find(|(name, _)| *name == "toolkit").context("no toolkit")?;
    let (custom_section, length, name) = (0, 3, b'v');
    Ok([toolkit, &[custom_section, length, 1, name, edition][..]].concat())
}

/// Makes a request that leads to this version of the module. All but the first are marked.
fn change(
    steady: &Steady,
    api: &Api,
    label: &'static str,
    version: u8,
    request: impl FnOnce() -> Result<Value>,
) -> Result<Change> {
    let asked = Instant::now();
    request()?;
    let mut changed = asked;
    for task in 0..TASKS {
        changed = changed.max(steady.wait_for(task, asked, |it| it.marked == (version > 1))?);
    }
    pause(Duration::from_secs(2))?;
    let gap_seconds = steady.longest_gap(0..TASKS, asked)?;
    let modules = &api.wait_for(NAME, "to run", |_| true)?["modules"];
    ensure!(*modules == json!([format!("{MODULE}@{version}")]), "{label} led to {modules}");
    Ok(Change { label, seconds: (changed - asked).as_secs_f64(), gap_seconds })
}
