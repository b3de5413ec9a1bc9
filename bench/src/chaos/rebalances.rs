//! Rebalances in which no task has to move.
//!
//! A worker that aborts after a freeze has lost its tasks too, so nothing shows whether it took
//! their state back. It aborts and goes on with them only if the group's generation changes in the
//! few milliseconds of a commit. Nodes alone seldom bring that about, so one group gets a further
//! member, which keeps changing its subscription between two empty topics.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::jobs::{JOBS, Job};
use crate::site::Site;
use crate::stop::pause;

/// Calm spells leave a node that is stuck without a rebalance to free it.
const CYCLE_SECONDS: u64 = 20;
const CALM_SECONDS: u64 = 5;

pub(super) struct Member {
    consumer: BaseConsumer,
    /// It is subscribed to the first.
    topics: [String; 2],
}

pub(super) fn join_groups(site: &Site) -> Result<Vec<Member>> {
    let join = |job: &Job| {
        // A changelog is named `brooklet.PIPELINE.GENERATION.STAGE.changelog`.
        let changelog = site.changelogs(job.name)?.swap_remove(0);
        let group = changelog.split('.').take(3).collect::<Vec<_>>().join(".");
        let settings = [
            ("group.id", &*group),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", "6000"),
            // A group waits for a rebalance as long as its most patient member would.
            ("max.poll.interval.ms", "10000"),
            ("heartbeat.interval.ms", "100"),
            ("enable.auto.commit", "false"),
        ];
        let member = Member { consumer: site.client(&settings).create()?, topics: job.rejects() };
        member.consumer.subscribe(&[&member.topics[0]])?;
        Ok(member)
    };
    JOBS.iter().filter(|job| !job.is_moved).map(join).collect()
}

/// Returns how many it caused.
pub(super) fn cause(mut members: Vec<Member>, is_over: &AtomicBool) -> Result<u64> {
    let (started, mut count) = (Instant::now(), 0);
    while !is_over.load(Ordering::Relaxed) {
        let is_calm = started.elapsed().as_secs() % CYCLE_SECONDS < CALM_SECONDS;
        for Member { consumer, topics } in &mut members {
            // Its errors are those of a broker that is away, and the library retries.
            consumer.poll(Duration::ZERO);
            if !is_calm && !consumer.assignment()?.elements_for_topic(&topics[0]).is_empty() {
                topics.swap(0, 1);
                consumer.subscribe(&[&topics[0]])?;
                count += 1;
            }
        }
        pause(Duration::from_millis(20))?;
    }
    Ok(count)
}
