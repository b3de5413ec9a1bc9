//! What pipelines cost while nothing arrives.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::node::Node;
use crate::process::{Thread, memory_mib};
use crate::readings::whole_second_ago;
use crate::site::{PARTITIONS, Site};
use crate::stop::pause;
use crate::targets;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=200))]
    pipelines: u16,
    /// Seconds to wait first. After 30 a source commits, once, that it has gone idle
    #[arg(long, default_value_t = 35)]
    settle: u64,
    /// Seconds to measure for
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

/// Each topic gets this many records in one second, each with a key of its own.
const RECORDS: usize = 1000;

struct Kind {
    /// Has a step `out`, over the sources `a` and perhaps `b`.
    steps: &'static str,
    sources: i64,
    /// How many results the closing records give, of which each partition has one.
    closing_results: usize,
    is_right: fn(&Value) -> bool,
}

const SOURCE_A: &str = r#"sources.a = { topic = "${name}.a", time = "time", grace = "1s" }"#;

/// Each gives one result for each ordinary record.
const KINDS: [Kind; 7] = [
    Kind {
        steps: r#"steps.out = { from = "a", filter = "toolkit/where", params = { field = "id", above = -1 } }"#,
        sources: 1,
        closing_results: 0,
        is_right: |result| result["id"].is_u64(),
    },
    Kind {
        steps: r#"steps.out = { from = "a", aggregate = "toolkit/count", window.tumbling = "1s" }"#,
        sources: 1,
        closing_results: 0,
        is_right: |result| result["count"] == 1,
    },
    Kind {
        steps: r#"steps.out = { from = "a", key = "id", aggregate = "toolkit/count", window.session = "2s" }"#,
        sources: 1,
        closing_results: 0,
        is_right: |result| result["count"] == 1,
    },
    Kind {
        steps: r#"
            sources.b = { topic = "${name}.b", time = "time", grace = "1s" }
            steps.out = { from = "a", with = "b", join = "toolkit/pair", within = "1s" }
        "#,
        sources: 2,
        closing_results: PARTITIONS as usize,
        is_right: |result| result["left"].is_object() && result["left"] == result["right"],
    },
    Kind {
        steps: r#"steps.out = { from = "a", process = "toolkit/dedupe", params.within = "1h" }"#,
        sources: 1,
        closing_results: PARTITIONS as usize,
        is_right: |result| result["id"].is_i64(),
    },
    Kind {
        steps: r#"
            sources.b = { topic = "${name}.b", table = true }
            steps.out = { from = "a", with = "b", join = "toolkit/pair", kind = "inner" }
        "#,
        sources: 2,
        closing_results: PARTITIONS as usize,
        is_right: |result| result["left"].is_object() && result["left"] == result["right"],
    },
    Kind {
        steps: r#"steps.out = { from = "a", aggregate = "toolkit/count" }"#,
        sources: 1,
        closing_results: PARTITIONS as usize,
        is_right: |result| result["count"] == 1,
    },
];

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let node = site.start_node("1")?;
    let pipelines: Vec<_> = (1..=args.pipelines)
        .map(|number| format!("idle-{number}"))
        .zip(KINDS.iter().cycle())
        .collect();
    eprintln!("Giving {} pipelines some input", pipelines.len());
    for (name, kind) in &pipelines {
        start(site, &node, name, kind)?;
    }
    for (name, kind) in &pipelines {
        let check = |json: &[u8]| {
            let result = serde_json::from_slice(json)?;
            ensure!((kind.is_right)(&result), "{name} gave the wrong result {result}");
            Ok(())
        };
        let inputs = kind.sources * (RECORDS + PARTITIONS as usize) as i64;
        node.collect((name, "out"), (inputs, RECORDS + kind.closing_results), check, |_| Ok(()))?;
    }

    eprintln!("Leaving them for {} s, then measuring for {} s", args.settle, args.seconds);
    pause(Duration::from_secs(args.settle))?;
    let topics: Vec<_> = site.cluster.topics()?.into_keys().collect();
    for kafkas_own in ["__consumer_offsets", "__transaction_state"] {
        ensure!(topics.iter().any(|topic| topic == kafkas_own), "Kafka does not list {kafkas_own}");
    }
    let ends_before = site.ends(&topics)?;
    let look = || -> Result<_> {
        Ok((node.process.usage()?, node.process.threads()?, site.services.broker_cpu_seconds()?))
    };
    let (before, threads_before, broker_before) = look()?;
    pause(Duration::from_secs(args.seconds))?;
    let (after, threads, broker) = look()?;
    let [resident, anonymous] =
        ["VmRSS", "RssAnon"].map(|line| memory_mib(node.process.id(), line));
    let mut written: BTreeMap<String, i64> = BTreeMap::new();
    for (partition, end) in site.ends(&topics)? {
        let added = end - ends_before[&partition];
        if added != 0 {
            *written.entry(partition.0).or_default() += added;
        }
    }
    // Pipelines that had stopped would be cheap.
    for (name, _) in &pipelines {
        let status = node.api.status(name)?;
        ensure!(status["state"] == "running", "{name} is {}: {}", status["state"], status["cause"]);
    }

    let seconds = after.seconds - before.seconds;
    println!("{} pipelines of {PARTITIONS} partitions, idle for {seconds:.0} s.", pipelines.len());
    targets::print_heading();
    let share = 100.0 * (after.cpu_seconds - before.cpu_seconds) / seconds;
    targets::print_at_most("Share of a core", share, 5.0, "%");
    targets::print_at_most("Resident memory", resident?, 400.0, " MiB");
    let records = written.values().sum::<i64>() as f64;
    targets::print_at_most("Records, offset commits and transaction entries", records, 0.0, "");
    println!(
        "\n{:.0} MiB of the memory are anonymous. The broker took {:.1}% of a core.",
        anonymous?,
        100.0 * (broker - broker_before) / seconds
    );
    for (topic, records) in written {
        println!("{records} written to {topic}");
    }
    print_threads(&threads_before, &threads, seconds);
    Ok(())
}

fn start(site: &Site, node: &Node<'_>, name: &str, kind: &Kind) -> Result<()> {
    let topics = &["a", "b"][..kind.sources as usize];
    site.create_topics(name, &[topics, &["out"]].concat(), PARTITIONS)?;
    let (feed, start) = (site.feed()?, whole_second_ago(60_000)?);
    let ordinary = (0..RECORDS as i64).map(|id| (id, start + id, None));
    let closing =
        (0..PARTITIONS).map(|number| (-1 - i64::from(number), start + 10_000, Some(number)));
    for (id, time, partition) in ordinary.chain(closing) {
        let value = json!({ "id": id, "time": time }).to_string();
        for topic in topics {
            feed.send(&format!("{name}.{topic}"), partition, &id.to_string(), &value)?;
        }
    }
    feed.flush()?;
    let sink = r#"sinks.results = { from = "out", topic = "${name}.out" }"#;
    node.api.deploy(name, &[SOURCE_A, kind.steps, sink].join("\n")).map(drop)
}

fn print_threads(
    before: &BTreeMap<String, Thread>,
    after: &BTreeMap<String, Thread>,
    seconds: f64,
) {
    let mut by_name: BTreeMap<&str, (usize, f64, f64)> = BTreeMap::new();
    for (id, thread) in after {
        let earlier = before.get(id).map_or((0.0, 0.0), |then| (then.cpu_seconds, then.wakeups));
        let (count, cpu_seconds, wakeups) = by_name.entry(&thread.name).or_default();
        *count += 1;
        *cpu_seconds += thread.cpu_seconds - earlier.0;
        *wakeups += thread.wakeups - earlier.1;
    }
    let mut busiest: Vec<_> = by_name.into_iter().collect();
    busiest.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
    println!("\n| Threads | How many | Share of a core | Wake-ups a second |\n|---|---|---|---|");
    for (name, (count, cpu_seconds, wakeups)) in busiest {
        let (share, wakeups) = (100.0 * cpu_seconds / seconds, wakeups / seconds);
        println!("| {name} | {count} | {share:.2}% | {wakeups:.0} |");
    }
}
