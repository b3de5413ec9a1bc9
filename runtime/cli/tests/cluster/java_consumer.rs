//! Brooklet's reader beside Java's, on a log that compaction and aborts have left full of holes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use brooklet_kafka::Cluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::{Site, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);

/// Three producers whose transactions overlap. Gives how many records they committed.
fn write_transactions(site: &Site, random: &mut fastrand::Rng) -> usize {
    let producers = ["none", "lz4", "zstd"].map(|codec| {
        let mut config = site.client_config();
        config.set("transactional.id", site.topic(codec)).set("compression.type", codec);
        let producer: BaseProducer = config.set("linger.ms", "1").create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer
    });
    let (topic, mut open, mut committed) = (site.topic("log"), [0; 3], 0);
    for round in 0..150 {
        let which = if round < 147 { random.usize(..3) } else { round % 3 };
        let (producer, count) = (&producers[which], &mut open[which]);
        if *count == 0 {
            producer.begin_transaction().unwrap();
        }
        for _ in 0..random.usize(1..6) {
            let (key, value) = (random.u8(..90).to_string(), format!("{round}.{count}"));
            let payload = Some(&value).filter(|_| random.u8(..8) > 0);
            producer.send(BaseRecord { payload, ..BaseRecord::to(&topic).key(&key) }).unwrap();
            *count += 1;
        }
        producer.flush(PATIENCE).unwrap();
        match random.u8(..if round < 147 { 4 } else { 2 }) {
            0 => producer.abort_transaction(PATIENCE).map(|()| *count = 0),
            1 => producer.commit_transaction(PATIENCE).map(|()| committed += std::mem::take(count)),
            _ => Ok(()),
        }
        .unwrap();
    }
    committed
}

/// In the form that `ReadCommitted.java` prints.
fn read(site: &Site, starts: &[i64], fetch_bytes: &str) -> String {
    let settings = [("max.partition.fetch.bytes".into(), fetch_bytes.into())];
    let mut reader = Cluster::connect(&site.brokers, settings.into()).unwrap().reader().unwrap();
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or(b"null").into()).unwrap();
    let mut lines = String::new();
    for start in starts {
        reader.start(&BTreeMap::from([((site.topic("log").into(), 0), *start)]));
        let mut reaches_end = false;
        while !reaches_end {
            let runs = reader.read(PATIENCE, 7).unwrap();
            reaches_end = runs.last().unwrap().reaches_end;
            for row in runs.iter().flat_map(|run| run.batch.rows()) {
                let offset = row.stamp.origin.unwrap().offset;
                writeln!(lines, "{start} {offset} {} {}", text(row.key), text(row.value)).unwrap();
            }
        }
    }
    lines
}

#[test]
fn the_reader_gives_what_javas_consumer_gives() {
    let site = Site::new("java");
    let compacted = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "200"),
        ("min.cleanable.dirty.ratio", "0.01"),
    ];
    site.create_topic("log", 1, &compacted);
    let committed = write_transactions(&site, &mut fastrand::Rng::with_seed(7));
    wait_for(
        "compaction",
        || read(&site, &[0], "1000000").lines().count(),
        |left| *left < committed,
    );

    let starts = Vec::from_iter((0..site.stable_end("log")).step_by(13));
    let words =
        Vec::from_iter([site.topic("log")].into_iter().chain(starts.iter().map(i64::to_string)));
    let args = Vec::from_iter(words.iter().map(String::as_str));
    // The cleaner may still be at work, so ours reads before and after Java's.
    let look = || {
        (
            read(&site, &starts, "1000000"),
            site.java("ReadCommitted", &args),
            read(&site, &starts, "1000000"),
        )
    };
    let (ours, javas, _) = wait_for("a log at rest", look, |(before, _, after)| before == after);
    assert!(javas.lines().count() > 300 && javas.contains(" null\n"), "{javas}");
    assert_eq!(ours, javas);
    let look = || (read(&site, &starts, "200"), read(&site, &starts, "1000000"));
    wait_for("small fetches to give the same", look, |(small, large)| small == large);
}
