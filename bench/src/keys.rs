//! State larger than memory: a running count of some keys, and of ten times as many.
//!
//! Every key is inserted and later updated, each time in a new random order, so an update seldom
//! finds its key in a cache that is smaller than the state.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;

use crate::follower::{Follower, Isolation};
use crate::node::Node;
use crate::process::with_anonymous_peaks;
use crate::site::{PARTITIONS, Site};
use crate::stop::{PATIENCE, pause};
use crate::targets;

const PIPELINE: &str = r#"
    sources.events = { topic = "${name}.in" }
    steps.counted = { from = "events", aggregate = "toolkit/count" }
    sinks.out = { from = "counted", topic = "${name}.out" }
"#;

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

struct Pass {
    cpu_ns: f64,
    per_second: f64,
    anonymous_mib: f64,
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
    site.create_topics(&name, &["in", "out"], PARTITIONS)?;
    let mut node = site.start_node(&name)?;
    node.api.deploy(&name, PIPELINE)?;
    node.api.wait_for(&name, "to run", |_| true)?;
    let mut job = Job {
        site,
        name: &name,
        results: site.follow(&[format!("{name}.out")], Isolation::Committed)?,
        order: (0..keys).collect(),
        counts: Counts { sent: vec![0; keys as usize], seen: vec![0; keys as usize] },
        records: 0,
    };

    eprintln!("Inserting {keys} keys");
    let inserts = job.count_once_more(&node, usize::MAX)?;
    eprintln!("Updating each of them");
    let updates = job.count_once_more(&node, usize::MAX)?;
    eprintln!("Restarting three times");
    node.kill()?;
    let after_sigkill = job.restore(&mut node)?;
    node.stop()?;
    let after_sigterm = job.restore(&mut node)?;
    node.stop()?;
    node.wipe()?;
    let changelog_offsets = site.ends(&site.changelogs(&name)?)?.values().sum();
    let on_empty_disk = job.restore(&mut node)?;

    job.results.read_to_end(|result| job.counts.check(result))?;
    node.api.delete(&name)?;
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

struct Job<'a> {
    site: &'a Site,
    name: &'a str,
    results: Follower<'a>,
    order: Vec<u32>,
    counts: Counts,
    records: u64,
}

/// For each key: how many records it has had, and the count in its last result.
struct Counts {
    sent: Vec<u8>,
    seen: Vec<u8>,
}

impl Counts {
    /// A pass has each key once, so each record has a result of its own.
    fn check(&mut self, result: &BorrowedMessage<'_>) -> Result<()> {
        #[derive(Deserialize)]
        struct Counted<'a> {
            key: &'a str,
            count: u8,
        }
        let Counted { key, count } = serde_json::from_slice(result.payload().unwrap_or_default())?;
        let index = key.strip_prefix("key-").and_then(|number| number.parse::<usize>().ok());
        let index = index.filter(|index| *index < self.sent.len());
        let index = index.with_context(|| format!("no record had the key {key}"))?;
        let (sent, seen) = (self.sent[index], std::mem::replace(&mut self.seen[index], count));
        ensure!(
            count == sent && count == seen + 1,
            "{key} has had {sent} records, and its count went from {seen} to {count}"
        );
        Ok(())
    }
}

impl Job<'_> {
    /// Gives a record to each of up to `most` keys, and checks their results.
    fn count_once_more(&mut self, node: &Node<'_>, most: usize) -> Result<Pass> {
        fastrand::Rng::with_seed(self.records).shuffle(&mut self.order);
        let (keys, topic) =
            (&self.order[..most.min(self.order.len())], format!("{}.in", self.name));
        self.site.load_backlog(|feed| {
            keys.iter().try_for_each(|key| {
                self.counts.sent[*key as usize] += 1;
                feed.send(&topic, None, &format!("key-{key:08}"), "{}")
            })
        })?;
        self.records += keys.len() as u64;

        let before = node.process.usage()?;
        let (after, peaks) = with_anonymous_peaks(&[node.process.id()], || {
            let (mut seen, mut last_progress) = (0, Instant::now());
            while seen < keys.len() {
                let count = self.results.poll(|result| self.counts.check(result))?;
                if count > 0 {
                    (seen, last_progress) = (seen + count, Instant::now());
                }
                ensure!(
                    last_progress.elapsed() < PATIENCE,
                    "{seen} of {} results came",
                    keys.len()
                );
            }
            node.process.usage()
        })?;
        node.api.wait_until_read(self.name, self.records)?;
        Ok(Pass {
            cpu_ns: (after.cpu_seconds - before.cpu_seconds) * 1e9 / keys.len() as f64,
            per_second: keys.len() as f64 / (after.seconds - before.seconds),
            anonymous_mib: peaks[0],
        })
    }

    /// Starts a node that has ended, and follows its restore in its log.
    fn restore(&mut self, node: &mut Node<'_>) -> Result<Restore> {
        node.start_again()?;
        let ((seconds, log), peaks) = with_anonymous_peaks(&[node.process.id()], || {
            let (started, mut began) = (Instant::now(), None);
            loop {
                let log = node.process.log();
                if log.contains("restoring a task") {
                    let began = *began.get_or_insert_with(Instant::now);
                    if log.matches("running a task").count() >= PARTITIONS as usize {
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
        self.count_once_more(node, SAMPLE)?;
        Ok(Restore { offsets, seconds, anonymous_mib: peaks[0] })
    }
}
