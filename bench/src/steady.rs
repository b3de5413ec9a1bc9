//! A running total under steady input, with the moment at which each result became visible.
//!
//! At every tick each key gets a record. A result's count therefore says which tick it has reached,
//! and its sum whether it has had each tick once. Keys are hashed alike going in and coming out, so
//! a result's partition is its task.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;
use serde_json::json;

use crate::follower::Isolation;
use crate::readings::now;
use crate::site::Site;
use crate::stop::{all_on_error, lock, pause, wait_for};

pub(crate) const NAME: &str = "steady";
pub(crate) const TASKS: usize = 6;
const KEYS: usize = 60;
const TICK: Duration = Duration::from_millis(20);
pub(crate) const RECORDS_PER_SECOND: u128 = KEYS as u128 * 1000 / TICK.as_millis();

/// How long before it is sent a record is dated.
const AGE_MS: i64 = 3_600_000;

/// `module` is the toolkit or a copy of it. Results' timestamps tell whether `marked` was set.
pub(crate) fn pipeline(module: &str, marked: bool) -> String {
    let timestamp = if marked { "now" } else { "event" };
    format!(
        r#"
        sources.ticks = {{ topic = "{NAME}.in", time = "at" }}
        steps.total = {{ from = "ticks", aggregate = "{module}/stats", params.field = "tick" }}
        sinks.out = {{ from = "total", topic = "{NAME}.out", timestamp = "{timestamp}" }}
        "#
    )
}

pub(crate) fn create_topics(site: &Site) -> Result<()> {
    site.create_topics(NAME, &["in", "out"], TASKS as u32)
}

#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) at: Instant,
    /// When the last record that it counts was sent.
    pub(crate) input_sent: Instant,
    pub(crate) marked: bool,
}

#[derive(Default)]
pub(crate) struct Steady {
    ticks: Mutex<Vec<Instant>>,
    arrivals: Mutex<[Vec<Arrival>; TASKS]>,
    counts: Mutex<HashMap<String, u64>>,
}

impl Steady {
    /// Keeps up the input during `work`, whose outcome counts only if every total ends up right.
    pub(crate) fn during<T>(site: &Site, work: impl FnOnce(&Steady) -> Result<T>) -> Result<T> {
        let steady = Steady::default();
        let results = site.follow(&[format!("{NAME}.out")], Isolation::Committed)?;
        let (is_fed, is_read) = (AtomicBool::new(false), AtomicBool::new(false));
        let read = || {
            while !is_read.load(Ordering::Relaxed) {
                results.poll(|result| steady.check(result))?;
            }
            Ok(())
        };
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| all_on_error(read()));
            let feeder = scope.spawn(|| all_on_error(steady.feed(site, &is_fed)));
            let conduct = || {
                steady.wait_for_all_tasks(Instant::now())?;
                let outcome = work(&steady)?;
                is_fed.store(true, Ordering::Relaxed);
                wait_for("the last totals", || {
                    Ok((feeder.is_finished() && steady.is_complete()).then_some(()))
                })?;
                is_read.store(true, Ordering::Relaxed);
                Ok(outcome)
            };
            all_on_error(conduct())
        })?;
        results.read_to_end(|result| steady.check(result))?;
        Ok(outcome)
    }

    fn feed(&self, site: &Site, is_fed: &AtomicBool) -> Result<()> {
        let (feed, topic, started) = (site.feed()?, format!("{NAME}.in"), Instant::now());
        for tick in (0_u32..).take_while(|_| !is_fed.load(Ordering::Relaxed)) {
            pause((TICK * tick).saturating_sub(started.elapsed()))?;
            lock(&self.ticks).push(Instant::now());
            let value = json!({ "tick": tick, "at": now()? - AGE_MS }).to_string();
            (0..KEYS).try_for_each(|key| feed.send(&topic, None, &key.to_string(), &value))?;
        }
        feed.flush()
    }

    fn check(&self, result: &BorrowedMessage<'_>) -> Result<()> {
        #[derive(Deserialize)]
        struct Total {
            key: String,
            count: u64,
            sum: f64,
        }
        let at = Instant::now();
        let Total { key, count, sum } =
            serde_json::from_slice(result.payload().unwrap_or_default())?;
        let count_before = lock(&self.counts).insert(key.clone(), count).unwrap_or_default();
        let ticks = lock(&self.ticks);
        ensure!(
            (count_before + 1..=ticks.len() as u64).contains(&count)
                && sum == (count * (count - 1) / 2) as f64,
            "key {key} has had {} records; after a count of {count_before} came {count}, with the sum {sum}",
            ticks.len()
        );
        let marked = result.timestamp().to_millis() > Some(now()? - AGE_MS / 2);
        let arrival = Arrival { at, input_sent: ticks[count as usize - 1], marked };
        lock(&self.arrivals)[result.partition() as usize].push(arrival);
        Ok(())
    }

    fn is_complete(&self) -> bool {
        let ticks = lock(&self.ticks).len() as u64;
        let counts = lock(&self.counts);
        counts.len() == KEYS && counts.values().all(|count| *count == ticks)
    }

    /// When a task's first such result since `from` became visible.
    pub(crate) fn wait_for(
        &self,
        task: usize,
        from: Instant,
        is_wanted: impl Fn(&Arrival) -> bool,
    ) -> Result<Instant> {
        wait_for(&format!("a result from task {task}"), || {
            let arrivals = &lock(&self.arrivals)[task];
            let since = &arrivals[arrivals.partition_point(|arrival| arrival.at < from)..];
            Ok(since.iter().find(|arrival| is_wanted(arrival)).map(|arrival| arrival.at))
        })
    }

    /// Waits until every task has caught up with the input of that moment.
    pub(crate) fn wait_for_all_tasks(&self, moment: Instant) -> Result<()> {
        let has_caught_up = |arrival: &Arrival| arrival.input_sent >= moment;
        (0..TASKS).try_for_each(|task| self.wait_for(task, moment, has_caught_up).map(drop))
    }

    /// The longest silence of any of these tasks between `from` and now, in seconds. One that
    /// reaches past either end counts in full.
    pub(crate) fn longest_gap(
        &self,
        tasks: impl IntoIterator<Item = usize>,
        from: Instant,
    ) -> Result<f64> {
        let (to, mut longest) = (Instant::now(), Duration::ZERO);
        for task in tasks {
            self.wait_for(task, to, |_| true)?;
            let arrivals = lock(&self.arrivals);
            let gaps =
                arrivals[task].windows(2).filter(|pair| pair[1].at >= from && pair[0].at <= to);
            longest = gaps.map(|pair| pair[1].at - pair[0].at).fold(longest, Duration::max);
        }
        Ok(longest.as_secs_f64())
    }

    /// The longest gap of any task while nothing is done to it, to compare others with.
    pub(crate) fn usual_gap(&self) -> Result<f64> {
        // A broker that has just started is slow.
        pause(Duration::from_secs(5))?;
        let from = Instant::now();
        pause(Duration::from_secs(3))?;
        self.longest_gap(0..TASKS, from)
    }
}
