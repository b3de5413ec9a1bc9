//! Several nodes drain one backlog: a second of a hundred thousand sensors.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::api::tasks_in;
use crate::drain::PIPELINE;
use crate::process::with_anonymous_peaks;
use crate::readings::Readings;
use crate::site::Site;
use crate::summaries::Summaries;

const NAME: &str = "cluster";
const TOPIC: &str = "cluster.readings";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(i64).range(1..))]
    readings: i64,
    /// Each gives a reading every 10 ms
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(i64).range(1..))]
    sensors: i64,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1024))]
    partitions: u32,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=16))]
    nodes: u32,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    ensure!(args.readings >= args.sensors, "give at least as many readings as sensors");
    ensure!(args.partitions >= args.nodes, "give at least as many partitions as nodes");
    site.create_topics(NAME, &["readings", "metrics"], args.partitions)?;
    let nodes = site.start_nodes(args.nodes as usize)?;
    let api = &nodes[0].api;
    api.deploy(NAME, PIPELINE)?;
    api.wait_until_shared(NAME, nodes.len())?;

    let readings = Readings::ending_now(args.sensors, args.readings / args.sensors, 10)?;
    eprintln!("Loading {} readings into {} partitions", readings.count(), args.partitions);
    let closing_time = readings.last_time() + 10_000;
    site.load_backlog(|feed| {
        readings.all().try_for_each(|(key, _, value)| feed.send(TOPIC, None, &key, &value))?;
        // One later reading in each partition closes its windows, and stays in an open one.
        let closing = json!({ "sensorId": "end", "timestamp": closing_time, "measurement": 0 });
        (0..args.partitions)
            .try_for_each(|number| feed.send(TOPIC, Some(number), "end", &closing.to_string()))
    })?;

    let cpu_seconds = || -> Result<Vec<f64>> {
        let of_nodes = nodes.iter().map(|node| Ok(node.process.usage()?.cpu_seconds));
        of_nodes.chain([site.services.broker_cpu_seconds()]).collect()
    };
    let (started, cpu_before) = (Instant::now(), cpu_seconds()?);
    eprintln!("Draining with {} nodes", nodes.len());
    let mut summaries = Summaries::expect(readings, 1000, readings.last_time() + 1000);
    let (windows, inputs) = (summaries.expected(), readings.count() + i64::from(args.partitions));
    let (mut seconds, mut cpu_after) = (0.0, Vec::new());
    let ids: Vec<_> = nodes.iter().map(|node| node.process.id()).collect();
    let ((), peaks) = with_anonymous_peaks(&ids, || {
        let note_progress = |_| {
            (seconds, cpu_after) = (started.elapsed().as_secs_f64(), cpu_seconds()?);
            Ok(())
        };
        let check = |summary: &[u8]| summaries.check(summary);
        nodes[0].collect((NAME, "metrics"), (inputs, windows), check, note_progress)
    })?;
    let status = api.wait_until_read(NAME, inputs.cast_unsigned())?;

    let records = readings.count() as f64;
    let cpu: Vec<f64> = cpu_after.iter().zip(cpu_before).map(|(to, from)| to - from).collect();
    println!(
        "{records} readings of {} sensors on {} partitions; all {windows} windows are right.",
        args.sensors, args.partitions
    );
    println!("Drained in {seconds:.1} s: {:.0} readings a second.\n", records / seconds);
    println!(
        "| Node | Tasks at the end | Their share of the input | CPU, s | Peak MiB | Anonymous |"
    );
    println!("|---|---|---|---|---|---|");
    for ((node, cpu_seconds), anonymous) in nodes.iter().zip(&cpu).zip(peaks) {
        let tasks: Vec<_> = tasks_in(&status).filter(|task| task["node"] == node.id).collect();
        let read: f64 = tasks.iter().filter_map(|task| task["counters"]["read"].as_f64()).sum();
        println!(
            "| {} | {} | {:.1}% | {cpu_seconds:.1} | {:.0} | {anonymous:.0} |",
            node.name,
            tasks.len(),
            100.0 * read / inputs as f64,
            node.process.usage()?.peak_mib,
        );
    }

    let (of_nodes, of_broker) = cpu.split_at(nodes.len());
    println!("\n| | In all | A reading |\n|---|---|---|");
    for (who, cpu_seconds) in [("the nodes", of_nodes.iter().sum()), ("the broker", of_broker[0])] {
        println!("| CPU of {who} | {cpu_seconds:.1} s | {:.0} ns |", cpu_seconds * 1e9 / records);
    }
    let changelogs = site.changelogs(NAME)?;
    let topics = [("Input", TOPIC), ("Changelog", &changelogs[1]), ("Output", "cluster.metrics")];
    for (label, topic) in topics {
        let bytes = site.services.stored_bytes(topic, args.partitions)? as f64;
        println!("| {label}, compressed | {:.1} MB | {:.2} bytes |", bytes / 1e6, bytes / records);
    }
    let offsets = site.ends(&changelogs)?.values().sum::<i64>() as f64;
    println!("| Changelog offsets | {offsets} | {:.3} |", offsets / records);
    println!(
        "\nCPU counts from the moment that the backlog is visible, so loading it is left out."
    );
    Ok(())
}
