//! Whether expired state is gone: from memory, from disk and from the changelog.
//!
//! Every key is new, one each millisecond, so state that was never deleted would grow with the
//! input.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brooklet_kafka::Cluster;
use serde_json::{Value, json};

use crate::readings::{send, whole_second_ago};
use crate::site::{PARTITIONS, Site};
use crate::stop;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many records the smaller input has. Two share each key
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(i64).range(2..))]
    records: i64,
}

struct Job {
    label: &'static str,
    pipeline: &'static str,
    /// Where the first and the second record of each key go.
    topics: [&'static str; 2],
    /// Where a result has its key's number.
    id_at: &'static str,
    /// The one result of a key, from its two records.
    result: fn([Value; 2]) -> Value,
}

const JOBS: [Job; 2] = [
    Job {
        label: "Join within 1 s",
        pipeline: r#"
            sources.left = { topic = "${name}.left", grace = "1s" }
            sources.right = { topic = "${name}.right", grace = "1s" }
            steps.pairs = { from = "left", with = "right", join = "toolkit/pair", within = "1s" }
            sinks.out = { from = "pairs", topic = "${name}.out" }
        "#,
        topics: ["left", "right"],
        id_at: "/left/id",
        result: |[left, right]| json!({ "left": left, "right": right }),
    },
    Job {
        label: "Dedupe within 5 s",
        pipeline: r#"
            sources.events = { topic = "${name}.events", grace = "1s" }
            steps.first = { from = "events", process = "toolkit/dedupe", params.within = "5s" }
            sinks.out = { from = "first", topic = "${name}.out" }
        "#,
        topics: ["events", "events"],
        id_at: "/id",
        result: |[first, _]| first,
    },
];

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    println!(
        "| Job | Records | Live changelog entries | Their bytes | Most ever | On disk, bytes | Peak MiB |"
    );
    println!("|---|---|---|---|---|---|---|");
    for job in &JOBS {
        for times in [1, 10] {
            measure(site, job, args.records / 2 * times)?;
        }
    }
    Ok(())
}

fn records_of(id: i64) -> [Value; 2] {
    [0, 1].map(|copy| json!({ "id": id, "copy": copy }))
}

fn measure(site: &Site, job: &Job, keys: i64) -> Result<()> {
    let name = format!("{}-{keys}", job.topics[0]);
    site.create_topics(&name, &[job.topics[0], job.topics[1], "out"], PARTITIONS)?;
    let start = whole_second_ago(keys)?;
    load(&site.cluster, job.topics.map(|topic| format!("{name}.{topic}")), start, keys)?;

    let node = site.start_node(&name)?;
    node.api.deploy(&name, job.pipeline)?;
    let mut is_seen = vec![false; usize::try_from(keys)?];
    let sizes = (2 * keys, is_seen.len());
    let check = |json: &[u8]| {
        let result: Value = serde_json::from_slice(json)?;
        let id = result.pointer(job.id_at).and_then(Value::as_i64);
        let id = id.filter(|id| (0..keys).contains(id) && result == (job.result)(records_of(*id)));
        let id = id.with_context(|| format!("wrong result {result}"))?;
        ensure!(!std::mem::replace(&mut is_seen[usize::try_from(id)?], true), "twice: {result}");
        Ok(())
    };
    node.collect((&name, "out"), sizes, check, |_| Ok(()))?;
    // Results may come before the watermark that expires their state. It ends one grace behind
    // the last key of the slowest partition, which is among the last hundred.
    let watermark = Some(start + keys - 1000 - 100);
    node.api.wait_for(&name, "to reach its last watermark", |status| {
        let mut stages = status["watermarks"].as_array().into_iter().flatten();
        status["lag"] == 0 && stages.all(|stage| stage["watermark"].as_i64() >= watermark)
    })?;

    let partitions = replay_changelog(site, &name)?;
    let entries: usize = partitions.iter().map(|live| live.bytes_by_key.len()).sum();
    let bytes: usize = partitions.iter().flat_map(|live| live.bytes_by_key.values()).sum();
    let most: usize = partitions.iter().map(|live| live.most_entries).sum();
    let on_disk = bytes_under(&site.disk(&name))?;
    let (label, records, peak_mib) = (job.label, 2 * keys, node.process.usage()?.peak_mib);
    println!("| {label} | {records} | {entries} | {bytes} | {most} | {on_disk} | {peak_mib:.0} |");
    // The next node on this catalog would run the pipeline too.
    node.api.delete(&name)
}

fn load(cluster: &Cluster, topics: [String; 2], start: i64, keys: i64) -> Result<()> {
    // A topic has one writer, so that a key's records stay in order.
    let mut writers = vec![cluster.writer(&topics[0])?];
    if topics[1] != topics[0] {
        writers.push(cluster.writer(&topics[1])?);
    }
    for id in 0..keys {
        for (record, writer) in records_of(id).iter().zip([0, writers.len() - 1]) {
            send(&mut writers[writer], &id.to_string(), start + id, record.to_string())?;
        }
    }
    Ok(writers.iter_mut().try_for_each(|writer| writer.flush())?)
}

/// The entries of one changelog partition that compaction would leave.
#[derive(Default)]
struct Live {
    bytes_by_key: HashMap<Option<Vec<u8>>, usize>,
    most_entries: usize,
}

/// Replays each partition, until the changelog falls quiet: a task deletes a bounded number of
/// entries in each commit.
fn replay_changelog(site: &Site, pipeline: &str) -> Result<Vec<Live>> {
    let mut tail = site.cluster.tail(&site.changelogs(pipeline)?, true)?;
    let mut partitions: HashMap<_, Live> = HashMap::new();
    let mut last_change = Instant::now();
    while !tail.is_at_end() || last_change.elapsed() < Duration::from_secs(5) {
        stop::check()?;
        for stored in tail.poll(Duration::from_millis(100))? {
            let bytes = stored.record.row().bytes();
            let live = partitions.entry((stored.topic, stored.partition)).or_default();
            // A checkpoint only replaces the one before, and may do so for ever.
            let is_change = match stored.record.value {
                Some(_) => live.bytes_by_key.insert(stored.record.key, bytes).is_none(),
                None => live.bytes_by_key.remove(&stored.record.key).is_some(),
            };
            if is_change {
                last_change = Instant::now();
            }
            live.most_entries = live.most_entries.max(live.bytes_by_key.len());
        }
    }
    Ok(partitions.into_values().collect())
}

fn bytes_under(path: &Path) -> std::io::Result<u64> {
    if !path.is_dir() {
        return Ok(path.symlink_metadata()?.len());
    }
    path.read_dir()?.map(|entry| bytes_under(&entry?.path())).sum()
}
