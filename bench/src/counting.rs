//! A running count of many keys, each of whose results is checked.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;

use crate::follower::{Follower, Isolation};
use crate::node::Node;
use crate::process::with_anonymous_peaks;
use crate::site::{PARTITIONS, Site};
use crate::stop::PATIENCE;

pub(crate) const PIPELINE: &str = r#"
    sources.events = { topic = "${name}.in" }
    steps.counted = { from = "events", aggregate = "toolkit/count" }
    sinks.out = { from = "counted", topic = "${name}.out" }
"#;

pub(crate) struct Pass {
    pub(crate) cpu_ns: f64,
    pub(crate) per_second: f64,
    pub(crate) anonymous_mib: f64,
}

pub(crate) struct Job<'a> {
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

impl<'a> Job<'a> {
    /// On a node of its own.
    pub(crate) fn deploy(site: &'a Site, name: &'a str, keys: u32) -> Result<(Job<'a>, Node<'a>)> {
        site.create_topics(name, &["in", "out"], PARTITIONS)?;
        let node = site.start_node(name)?;
        node.api.deploy(name, PIPELINE)?;
        node.api.wait_for(name, "to run", |_| true)?;
        let results = site.follow(&[format!("{name}.out")], Isolation::Committed)?;
        let counts = Counts { sent: vec![0; keys as usize], seen: vec![0; keys as usize] };
        Ok((Job { site, name, results, order: (0..keys).collect(), counts, records: 0 }, node))
    }

    /// Makes sure that no further result has come, and deletes the pipeline.
    pub(crate) fn finish(mut self, node: &Node<'_>) -> Result<()> {
        self.results.read_to_end(|result| self.counts.check(result))?;
        node.api.delete(self.name)
    }

    /// Gives one key after another a record until `is_over`, and returns the longest time between
    /// two results, in seconds.
    pub(crate) fn longest_pause(&mut self, is_over: impl Fn() -> bool) -> Result<f64> {
        let (feed, topic) = (self.site.feed()?, format!("{}.in", self.name));
        let (mut keys, mut awaited) = (self.order.iter(), 0);
        let (mut last_result, mut longest) = (Instant::now(), Duration::ZERO);
        while !is_over() || awaited > 0 {
            if !is_over() {
                let key = keys.next().context("there are too few keys for so long a time")?;
                self.counts.sent[*key as usize] += 1;
                feed.send(&topic, None, &format!("key-{key:08}"), "{}")?;
                (awaited, self.records) = (awaited + 1, self.records + 1);
            }
            if let count @ 1.. = self.results.poll(|result| self.counts.check(result))? {
                longest = longest.max(last_result.elapsed());
                (awaited, last_result) = (awaited - count, Instant::now());
            }
            ensure!(last_result.elapsed() < 4 * PATIENCE, "{awaited} results have not come");
        }
        Ok(longest.as_secs_f64())
    }

    /// Gives a record to each of up to `most` keys, and checks their results.
    pub(crate) fn count_once_more(&mut self, node: &Node<'_>, most: usize) -> Result<Pass> {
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
}
