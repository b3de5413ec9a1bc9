//! What a re-key costs over some partitions, and over ten times as many.
//!
//! In a round each partition gets one record, a second later than its last. So every clock moves,
//! and every task of the second stage must hear of that to close its windows.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::follower::Isolation;
use crate::readings::whole_second_ago;
use crate::site::Site;
use crate::stop::PATIENCE;
use crate::targets;

const PIPELINE: &str = r#"
    sources.events = { topic = "${name}.in", time = "at", grace = "0s", on_idle = "wait" }
    steps.counted = { from = "events", key = "group", aggregate = "toolkit/count", window.tumbling = "1s" }
    sinks.out = { from = "counted", topic = "${name}.out" }
"#;
const NODES: usize = 2;
const WARMING_ROUNDS: i64 = 5;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many partitions the smaller topic has
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..=102))]
    partitions: u32,
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(i64).range(1..=1000))]
    rounds: i64,
}

struct Round {
    partitions: u32,
    cpu_ms: f64,
    ms: f64,
    messages: f64,
}

pub(crate) fn run(site: &Site, Args { partitions, rounds }: &Args) -> Result<()> {
    let (few, many) =
        (measure(site, *partitions, *rounds)?, measure(site, 10 * partitions, *rounds)?);
    println!("{NODES} nodes and {rounds} rounds; every window is right.\n");
    println!("| Partitions | CPU a round, ms | A round takes, ms | Repartition offsets a round |");
    println!("|---|---|---|---|");
    for Round { partitions, cpu_ms, ms, messages } in [&few, &many] {
        println!("| {partitions} | {cpu_ms:.1} | {ms:.0} | {messages:.0} |");
    }
    targets::print_heading();
    targets::print_at_most("CPU a round", many.cpu_ms / few.cpu_ms, 15.0, " times");
    Ok(())
}

fn measure(site: &Site, partitions: u32, rounds: i64) -> Result<Round> {
    let name = format!("partitions-{partitions}");
    site.create_topics(&name, &["in"], partitions)?;
    site.create_topics(&name, &["out"], 1)?;
    let nodes = site.start_nodes(NODES)?;
    nodes[0].api.deploy(&name, PIPELINE)?;
    nodes[0].api.wait_until_shared(&name, NODES)?;
    let inbox = site.changelogs(&name)?[0].replace(".changelog", ".repartition");
    let (feed, results) =
        (site.feed()?, site.follow(&[format!("{name}.out")], Isolation::Committed)?);
    let (topic, start) =
        (format!("{name}.in"), whole_second_ago(1000 * (WARMING_ROUNDS + rounds))?);
    let play = |round: i64| {
        let group_of = |partition: u32| (i64::from(partition) + round) % i64::from(partitions);
        for partition in 0..partitions {
            let value = json!({ "group": group_of(partition), "at": start + 1000 * round });
            feed.send(&topic, Some(partition), "any", &value.to_string())?;
        }
        let closed = start + 1000 * (round - 1);
        let window = |group: u32| {
            let window = json!({ "key": group.to_string(), "windowStart": closed, "windowEnd": closed + 1000, "count": 1 });
            window.to_string()
        };
        let (mut awaited, since) = (
            BTreeSet::from_iter((0..partitions).filter(|_| round > 0).map(window)),
            Instant::now(),
        );
        while !awaited.is_empty() {
            results.poll(|result| {
                let result: Value = serde_json::from_slice(result.payload().unwrap_or_default())?;
                ensure!(awaited.remove(&result.to_string()), "wrong result {result}");
                Ok(())
            })?;
            ensure!(since.elapsed() < PATIENCE, "{} windows have not closed", awaited.len());
        }
        Ok(())
    };
    let offsets = || anyhow::Ok(site.ends(std::slice::from_ref(&inbox))?.values().sum::<i64>());
    let cpu_seconds =
        || nodes.iter().map(|node| Ok(node.process.usage()?.cpu_seconds)).sum::<Result<f64>>();
    (0..WARMING_ROUNDS).try_for_each(play)?;
    let (offsets_before, cpu_before, started) = (offsets()?, cpu_seconds()?, Instant::now());
    (WARMING_ROUNDS..WARMING_ROUNDS + rounds).try_for_each(play)?;
    let (seconds, cpu) = (started.elapsed().as_secs_f64(), cpu_seconds()? - cpu_before);
    let messages = (offsets()? - offsets_before) as f64 / rounds as f64;
    nodes[0].api.wait_until_read(
        &name,
        u64::from(partitions) * (WARMING_ROUNDS + rounds).cast_unsigned(),
    )?;
    nodes[0].api.delete(&name)?;
    Ok(Round {
        partitions,
        cpu_ms: 1e3 * cpu / rounds as f64,
        ms: 1e3 * seconds / rounds as f64,
        messages,
    })
}
