//! The workers' own batch reader with nothing behind it, as a child process.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use brooklet_kafka::Cluster;

use crate::site::PARTITIONS;

/// As a worker asks for.
const BATCH: usize = 8192;

#[derive(clap::Args)]
pub(crate) struct Args {
    brokers: String,
    topic: String,
    records: usize,
}

/// Prints how many records it has read, a hundred times. Then it waits to be measured and ended.
pub(crate) fn run(args: &Args) -> Result<()> {
    let mut reader = Cluster::connect(&args.brokers, BTreeMap::new())?.reader()?;
    reader
        .start(&(0..PARTITIONS).map(|number| ((args.topic.as_str().into(), number), 0)).collect());
    let (mut read, mut printed, mut last_progress) = (0, 0, Instant::now());
    while read < args.records {
        for fetched in reader.read(Duration::from_millis(20), BATCH)? {
            read += fetched.batch.len();
        }
        if read - printed > args.records / 100 || read >= args.records {
            println!("{read}");
            (printed, last_progress) = (read, Instant::now());
        }
        ensure!(last_progress.elapsed() < Duration::from_secs(60), "only {read} records came");
    }
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
