//! State larger than memory: a running count of some keys, and of ten times as many.
//!
//! Every key is inserted and later updated, each time in a new random order, so an update seldom
//! finds its key in a cache that is smaller than the state.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::counting::{Job, Pass};
use crate::node::Node;
use crate::process::with_anonymous_peaks;
use crate::site::{PARTITIONS, Site};
use crate::stop::{PATIENCE, pause};
use crate::targets;

const STAGES: usize = 2;

/// So many keys are counted once more after each restart, to show that their state came back.
const SAMPLE: usize = 20_000;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many keys the smaller state has
    #[arg(long, default_value_t = 1_000_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(100..=9_999_999))]
    keys: u32,
}

struct Figures {
    keys: u32,
    inserts: Pass,
    updates: Pass,
    changelog_offsets: i64,
    after_sigkill: Restore,
    after_sigterm: Restore,
    on_empty_disk: Restore,
}

struct Restore {
    offsets: u64,
    seconds: f64,
    anonymous_mib: f64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let (few, many) = (measure(site, args.keys)?, measure(site, 10 * args.keys)?);
    println!("Every count is right, as is a sample's after each restart.\n");
    println!("| Keys | Records | CPU, ns a record | Records/s | Peak anonymous MiB |");
    println!("|---|---|---|---|---|");
    for Figures { keys, inserts, updates, .. } in [&few, &many] {
        for (label, Pass { cpu_ns, per_second, anonymous_mib }) in
            [("Inserts", inserts), ("Updates", updates)]
        {
            println!("| {keys} | {label} | {cpu_ns:.0} | {per_second:.0} | {anonymous_mib:.0} |");
        }
    }
    println!("\n| Keys | Restart | Offsets replayed | Of | Seconds | Peak anonymous MiB |");
    println!("|---|---|---|---|---|---|");
    for figures in [&few, &many] {
        let (keys, all) = (figures.keys, figures.changelog_offsets);
        for (label, Restore { offsets, seconds, anonymous_mib }) in figures.restores() {
            println!(
                "| {keys} | {label} | {offsets} | {all} | {seconds:.2} | {anonymous_mib:.0} |"
            );
        }
    }
    println!("\nA restart is timed from when the node is given its tasks until they all run.");

    targets::print_heading();
    let peaks = many.restores().map(|(_, restore)| restore.anonymous_mib);
    let peak = many.inserts.anonymous_mib.max(many.updates.anonymous_mib);
    targets::print_at_most(
        "Peak anonymous memory",
        peaks.into_iter().fold(peak, f64::max),
        512.0,
        " MiB",
    );
    let print_growth = |figure: &str, of: fn(&Figures) -> f64, target| {
        targets::print_at_most(figure, of(&many) / of(&few), target, " times");
    };
    print_growth("CPU an insert", |figures| figures.inserts.cpu_ns, 2.0);
    print_growth("CPU an update", |figures| figures.updates.cpu_ns, 2.0);
    print_growth("Restore on an empty disk", |figures| figures.on_empty_disk.seconds, 12.0);
    Ok(())
}

impl Figures {
    fn restores(&self) -> [(&str, &Restore); 3] {
        [
            ("After SIGKILL, disk intact", &self.after_sigkill),
            ("After SIGTERM, disk intact", &self.after_sigterm),
            ("Empty disk", &self.on_empty_disk),
        ]
    }
}

fn measure(site: &Site, keys: u32) -> Result<Figures> {
    let name = format!("keys-{keys}");
    let (mut job, mut node) = Job::deploy(site, &name, keys)?;
    eprintln!("Inserting {keys} keys");
    let inserts = job.count_once_more(&node, usize::MAX)?;
    eprintln!("Updating each of them");
    let updates = job.count_once_more(&node, usize::MAX)?;
    eprintln!("Restarting three times");
    node.kill()?;
    let after_sigkill = restore(&mut job, &mut node)?;
    node.stop()?;
    let after_sigterm = restore(&mut job, &mut node)?;
    node.stop()?;
    node.wipe()?;
    let changelog_offsets = site.ends(&site.changelogs(&name)?)?.values().sum();
    let on_empty_disk = restore(&mut job, &mut node)?;

    job.finish(&node)?;
    Ok(Figures {
        keys,
        inserts,
        updates,
        changelog_offsets,
        after_sigkill,
        after_sigterm,
        on_empty_disk,
    })
}

/// Starts a node that has ended, and follows its restore in its log.
fn restore(job: &mut Job<'_>, node: &mut Node<'_>) -> Result<Restore> {
    node.start_again()?;
    let ((seconds, log), peaks) = with_anonymous_peaks(&[node.process.id()], || {
        let (started, mut began) = (Instant::now(), None);
        loop {
            let log = node.process.log();
            if log.contains("restoring a task") {
                let began = *began.get_or_insert_with(Instant::now);
                if log.matches("running a task").count() >= STAGES * PARTITIONS as usize {
                    return Ok((began.elapsed().as_secs_f64(), log));
                }
            }
            let has_failed = node.process.has_ended()? || log.contains("pipeline has failed");
            ensure!(!has_failed && started.elapsed() < 4 * PATIENCE, "no restore:\n{log}");
            pause(Duration::from_millis(10))?;
        }
    })?;
    let mut offsets = 0;
    for line in log.lines().filter(|line| line.contains("restoring a task")) {
        let told = line.split(' ').find_map(|word| word.strip_prefix("offsets="));
        offsets += told.with_context(|| format!("no offsets in {line:?}"))?.parse::<u64>()?;
    }
    job.count_once_more(node, SAMPLE)?;
    Ok(Restore { offsets, seconds, anonymous_mib: peaks[0] })
}
