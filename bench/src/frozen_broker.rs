//! How long output pauses when a broker stops answering, and never closes its connections.
//!
//! No client can go on before the controller has replaced that broker. So a plain transactional
//! producer writes beside the pipeline, and both are judged by the timestamps of what they commit.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rdkafka::Message;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::follower::Isolation;
use crate::readings::now;
use crate::site::Site;
use crate::stop::{PATIENCE, all_on_error, pause};

const PARTITIONS: u32 = 6;
const EVERY: Duration = Duration::from_millis(50);
const PIPELINE: &str = r#"
    sources.in = { topic = "frozen.in" }
    sinks.out = { from = "in", topic = "frozen.out", timestamp = "now" }
"#;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How long each broker is frozen in its turn
    #[arg(long, default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=140))]
    seconds: u64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    site.create_topics("frozen", &["in", "out", "plain"], PARTITIONS)?;
    let node = site.start_node("1")?;
    node.api.deploy("frozen", PIPELINE)?;
    let is_over = AtomicBool::new(false);
    let (sent, freezes) = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| all_on_error(feed(site, &is_over)));
        scope.spawn(|| all_on_error(write_plainly(site, &is_over)));
        let freezes =
            all_on_error((1..=3).map(|it| freeze(site, it, args)).collect::<Result<Vec<_>>>());
        is_over.store(true, Ordering::Relaxed);
        anyhow::Ok((feeder.join().map_err(|_| anyhow!("the feeder panicked"))??, freezes?))
    })?;
    node.api.wait_until_read("frozen", sent)?;
    let (ours, plain) = (committed(site, "frozen.out")?, committed(site, "frozen.plain")?);
    let distinct = BTreeSet::from_iter(ours.iter().map(|(_, key)| key)).len();
    ensure!(
        [ours.len(), distinct] == [sent as usize; 2],
        "{} results of {sent} records",
        ours.len()
    );
    println!("| Frozen broker | Brooklet's longest pause, s | A plain producer's |\n|---|---|---|");
    for (number, (from, to)) in (1..).zip(freezes) {
        let [ours, plain] = [&ours, &plain].map(|records| {
            let gaps = records.windows(2).filter(|pair| pair[1].0 >= from && pair[0].0 <= to);
            gaps.map(|pair| pair[1].0 - pair[0].0).max().unwrap_or(0) as f64 / 1000.0
        });
        println!("| {number} | {ours:.1} | {plain:.1} |");
    }
    Ok(())
}

/// Returns when it began and ended.
fn freeze(site: &Site, number: u32, args: &Args) -> Result<(i64, i64)> {
    // Long enough for the last broker to lead its partitions again.
    pause(Duration::from_secs(20))?;
    let (broker, began) = (format!("broker-{number}"), now()?);
    site.services.order(&["freeze", &broker])?;
    pause(Duration::from_secs(args.seconds))?;
    let ended = now()?;
    site.services.order(&["thaw", &broker]).map(|_| (began, ended))
}

fn feed(site: &Site, is_over: &AtomicBool) -> Result<u64> {
    let (feed, mut sent) = (site.feed()?, 0_u64);
    while !is_over.load(Ordering::Relaxed) {
        for partition in 0..PARTITIONS {
            feed.send("frozen.in", Some(partition), &sent.to_string(), "{}")?;
            sent += 1;
        }
        pause(EVERY)?;
    }
    feed.flush().map(|()| sent)
}

fn write_plainly(site: &Site, is_over: &AtomicBool) -> Result<()> {
    let producer: BaseProducer = site.client(&[("transactional.id", "plain")]).create()?;
    producer.init_transactions(PATIENCE)?;
    while !is_over.load(Ordering::Relaxed) {
        producer.begin_transaction()?;
        for partition in 0..PARTITIONS.cast_signed() {
            let record = BaseRecord::to("frozen.plain").partition(partition).key("").payload("{}");
            producer.send(record).map_err(|(error, _)| error)?;
        }
        while let Err(error) = producer.commit_transaction(PATIENCE) {
            if !matches!(error, KafkaError::Transaction(it) if it.is_retriable()) {
                producer.abort_transaction(PATIENCE)?;
                break;
            }
        }
        pause(EVERY)?;
    }
    Ok(())
}

/// Each record's timestamp and key, oldest first.
fn committed(site: &Site, topic: &str) -> Result<Vec<(i64, Vec<u8>)>> {
    let mut records = Vec::new();
    site.follow(&[topic.into()], Isolation::Committed)?.read_to_end(|record| {
        let time = record.timestamp().to_millis().unwrap_or(0);
        records.push((time, record.key().unwrap_or_default().to_vec()));
        Ok(())
    })?;
    records.sort();
    Ok(records)
}
