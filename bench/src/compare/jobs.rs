//! The jobs: their input, and Brooklet's pipeline for each.

use std::fmt;
use std::ops::Range;

use anyhow::Result;
use brooklet_kafka::Writer;
use brooklet_record::batch::Row;
use brooklet_record::time::Time;
use clap::ValueEnum;
use serde_json::json;

use crate::readings::{Readings, whole_second_ago};
use crate::site::{PARTITIONS, Site};
use crate::stop;

// The peers have these in Setup.java.
const GRACE_MS: i64 = 2000;
pub(super) const HOPPING_MS: i64 = 60_000;
pub(super) const THRESHOLD: f64 = 1.0;

/// How long after a reading its partner in the join comes.
pub(super) const PARTNER_MS: i64 = 500;
/// Readings this long after the last close every window but their own.
const CLOSING_MS: i64 = HOPPING_MS + 2 * GRACE_MS;
/// Enough for each partition's closing readings to reach every task after a re-key.
const CLOSING_KEYS: u32 = 32;
/// The Java producer sends about so many records without keys to one partition, then moves on.
const STICKY_RECORDS: usize = 199;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Job {
    /// Tumbling 1 s over 1,000 sensors
    Sensors,
    /// Tumbling 1 s over 100,000 sensors
    Keys,
    /// A filter that half of the records pass
    Filter,
    /// The sensor job on records without keys, keyed by a field
    Rekey,
    /// Hopping 60 s every 1 s over 1,000 sensors
    Hopping,
    /// An inner join of two streams within 1 s, with one partner a record
    Join,
    /// The filter at 10,000 records a second, from send to a read_committed poll
    Latency,
    /// The sensor job, and again on ten times the input
    Tenfold,
}

impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Job {
    pub(super) fn title(self) -> &'static str {
        match self {
            Job::Sensors => "Sensors",
            Job::Keys => "100,000 keys",
            Job::Filter => "Filter",
            Job::Rekey => "Re-key",
            Job::Hopping => "Hopping",
            Job::Join => "Join",
            Job::Latency => "Latency",
            Job::Tenfold => "Ten times the input",
        }
    }

    /// `topics` is the start of the input topics' names.
    pub(super) fn pipeline(self, topics: &str) -> String {
        let source = |name: &str| {
            let time = format!(r#"time = "timestamp", grace = "{GRACE_MS}ms""#);
            format!("sources.{name} = {{ topic = \"{topics}.{name}\", {time} }}\n")
        };
        let summary = r#"aggregate = "sensor-aggregator/summary""#;
        let step = match self {
            Job::Sensors | Job::Keys | Job::Tenfold => {
                format!(r#"{summary}, window.tumbling = "1s""#)
            }
            Job::Rekey => format!(r#"key = "sensorId", {summary}, window.tumbling = "1s""#),
            Job::Hopping => {
                format!(r#"{summary}, window = {{ hopping = "{HOPPING_MS}ms", every = "1s" }}"#)
            }
            Job::Filter | Job::Latency => format!(
                r#"filter = "toolkit/where", params = {{ field = "measurement", above = {THRESHOLD} }}"#
            ),
            Job::Join => r#"with = "partners", join = "toolkit/pair", within = "1s""#.into(),
        };
        [
            source("readings"),
            if self == Job::Join { source("partners") } else { String::new() },
            format!("steps.job = {{ from = \"readings\", {step} }}\n"),
            r#"sinks.out = { from = "job", topic = "${name}.out" }"#.into(),
        ]
        .concat()
    }
}

pub(super) struct Input {
    pub(super) job: Job,
    pub(super) readings: Readings,
}

impl Input {
    /// `size` is that of the sensor job's input.
    pub(super) fn of(job: Job, size: i64) -> Result<Input> {
        let (sensors, every_ms, records) = match job {
            Job::Sensors | Job::Filter | Job::Rekey | Job::Tenfold => (1000, 10, size),
            Job::Keys => (100_000, 100, size),
            Job::Hopping => (1000, 10, size / 5),
            Job::Join => (10_000, 2000, size / 5),
            // The first two thirds are for warming up.
            Job::Latency => (1000, 100, size / 100 * 3),
        };
        let ticks = records / sensors;
        let start = whole_second_ago(ticks * every_ms + CLOSING_MS)?;
        Ok(Input { job, readings: Readings { sensors, ticks, every_ms, start } })
    }

    pub(super) fn name(&self) -> String {
        format!("{}-{}", self.job, self.records())
    }

    pub(super) fn records(&self) -> i64 {
        self.readings.count() * if self.job == Job::Join { 2 } else { 1 }
    }

    /// The shares of the output that come while 40% to 95% of the input is read. Windows come a
    /// grace behind their input, and the last of them all at once, which is left out.
    pub(super) fn steady_shares(&self) -> Option<Range<f64>> {
        let grace = GRACE_MS as f64 / (self.readings.ticks * self.readings.every_ms) as f64;
        match self.job {
            Job::Hopping | Job::Latency => None,
            Job::Filter | Job::Join => Some(0.4..0.95),
            _ => Some(0.4 - grace..(1.0 - 1.25 * grace).min(0.95)),
        }
    }

    pub(super) fn load(&self, site: &Site) -> Result<()> {
        self.write(site, "readings", self.readings)?;
        if self.job == Job::Join {
            let start = self.readings.start + PARTNER_MS;
            self.write(site, "partners", Readings { start, ..self.readings })?;
        }
        Ok(())
    }

    fn write(&self, site: &Site, topic: &str, readings: Readings) -> Result<()> {
        site.create_topics(&self.name(), &[topic], PARTITIONS)?;
        let mut writer = site.cluster.writer(&format!("{}.{topic}", self.name()))?;
        for (index, (key, time, value)) in readings.all().enumerate() {
            if self.job == Job::Rekey {
                let partition = (index / STICKY_RECORDS) as u32 % PARTITIONS;
                send(&mut writer, Some(partition), None, time, &value)?;
            } else {
                send(&mut writer, None, Some(&key), time, &value)?;
            }
        }
        if !matches!(self.job, Job::Filter | Job::Join) {
            let time = readings.last_time() + CLOSING_MS;
            for number in 0..PARTITIONS * CLOSING_KEYS {
                let key = format!("end-{number}");
                let value = json!({ "sensorId": key, "timestamp": time, "measurement": 0 });
                send(&mut writer, Some(number % PARTITIONS), Some(&key), time, &value.to_string())?;
            }
        }
        Ok(writer.flush()?)
    }
}

/// The peers take their time from Kafka's timestamp, so that is the payload's time.
fn send(
    writer: &mut Writer,
    partition: Option<u32>,
    key: Option<&str>,
    time: i64,
    value: &str,
) -> Result<()> {
    stop::check()?;
    let mut row =
        Row { key: key.map(str::as_bytes), value: Some(value.as_bytes()), ..Row::default() };
    row.stamp.time = Time(time);
    Ok(writer.send(&row, partition)?)
}
