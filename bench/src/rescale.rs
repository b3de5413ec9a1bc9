//! How long output pauses while a running count is moved to twice as many tasks.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::api::tasks_in;
use crate::counting::{Job, PIPELINE};
use crate::node::Node;
use crate::process::with_anonymous_peaks;
use crate::site::{PARTITIONS, Site};
use crate::stop::{all_on_error, pause};
use crate::targets;

const TASKS: u32 = 2 * PARTITIONS;
/// So many keys are counted once more afterwards, to show that their state was moved.
const SAMPLE: usize = 1_000_000;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many keys the smaller state has
    #[arg(long, default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(10_000..=9_999_999))]
    keys: u32,
}

struct Move {
    keys: u32,
    seconds: f64,
    pause_seconds: f64,
    anonymous_mib: f64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let (few, many) = (measure(site, args.keys)?, measure(site, 10 * args.keys)?);
    println!("From {PARTITIONS} tasks to {TASKS}; every count afterwards is right.\n");
    println!("| Keys | The whole move, s | Pause, s | Peak anonymous MiB |\n|---|---|---|---|");
    for Move { keys, seconds, pause_seconds, anonymous_mib } in [&few, &many] {
        println!("| {keys} | {seconds:.1} | {pause_seconds:.1} | {anonymous_mib:.0} |");
    }
    targets::print_heading();
    targets::print_at_most("Pause", few.pause_seconds, 20.0, " s");
    let growth = many.pause_seconds / few.pause_seconds;
    targets::print_at_most("Pause, with ten times the keys", growth, 12.0, " times");
    Ok(())
}

fn measure(site: &Site, keys: u32) -> Result<Move> {
    let name = format!("rescale-{keys}");
    let (mut job, node) = Job::deploy(site, &name, keys)?;
    eprintln!("Inserting {keys} keys");
    job.count_once_more(&node, usize::MAX)?;
    eprintln!("Rescaling");
    let ((seconds, pause_seconds), peaks) = with_anonymous_peaks(&[node.process.id()], || {
        std::thread::scope(|scope| {
            let rescaling = scope.spawn(|| all_on_error(rescale(&node, &name)));
            let pause_seconds = all_on_error(job.longest_pause(|| rescaling.is_finished()))?;
            Ok((rescaling.join().map_err(|_| anyhow!("a thread panicked"))??, pause_seconds))
        })
    })?;
    job.count_once_more(&node, SAMPLE)?;
    job.finish(&node)?;
    Ok(Move { keys, seconds, pause_seconds, anonymous_mib: peaks[0] })
}

/// Returns the seconds until every new task runs.
fn rescale(node: &Node<'_>, name: &str) -> Result<f64> {
    let asked = Instant::now();
    let mut status = node.api.deploy(name, &format!("tasks = {TASKS}\n{PIPELINE}"))?;
    while status["state"] != "running" || status["settled"] != true {
        ensure!(status["state"] != "failed", "it failed: {}", status["cause"]);
        pause(Duration::from_millis(250))?;
        status = node.api.status(name)?;
    }
    let has_last_task = tasks_in(&status).any(|task| task["task"] == TASKS - 1);
    ensure!(has_last_task, "the move was called off: {}", status["failed_move"]);
    Ok(asked.elapsed().as_secs_f64())
}
