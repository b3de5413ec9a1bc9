//! Checks each job's output against the generator: every result right, and each of them once.

use anyhow::{Context, Result, ensure};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::Deserialize;

use super::jobs::{HOPPING_MS, Input, Job, PARTNER_MS, THRESHOLD};
use crate::readings::Readings;
use crate::summaries::Summaries;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Reading<'a> {
    sensor_id: &'a str,
    timestamp: i64,
    measurement: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair<'a> {
    #[serde(borrow)]
    left: Reading<'a>,
    right: Reading<'a>,
}

pub(super) enum Results {
    Windows(Summaries),
    /// One for each reading that passes the filter, or that has a partner.
    Records {
        readings: Readings,
        is_pair: bool,
        is_due: Vec<bool>,
        expected: usize,
        seen: usize,
    },
}

impl Results {
    pub(super) fn expect(&Input { job, readings }: &Input) -> Results {
        let windows = |size_ms| Results::Windows(Summaries::expect(readings, size_ms, i64::MAX));
        match job {
            Job::Sensors | Job::Keys | Job::Rekey | Job::Tenfold => windows(1000),
            Job::Hopping => windows(HOPPING_MS),
            Job::Filter | Job::Latency | Job::Join => {
                let (is_pair, sensors) = (job == Job::Join, readings.sensors);
                let passes = |at: i64| readings.measurement(at % sensors, at / sensors) > THRESHOLD;
                let is_due: Vec<_> =
                    (0..readings.count()).map(|at| is_pair || passes(at)).collect();
                let expected = is_due.iter().filter(|is_due| **is_due).count();
                Results::Records { readings, is_pair, is_due, expected, seen: 0 }
            }
        }
    }

    pub(super) fn expected(&self) -> usize {
        match self {
            Results::Windows(summaries) => summaries.expected(),
            Results::Records { expected, .. } => *expected,
        }
    }

    pub(super) fn missing(&self) -> usize {
        match self {
            Results::Windows(summaries) => summaries.expected() - summaries.seen,
            Results::Records { expected, seen, .. } => expected - seen,
        }
    }

    /// Returns the number of the reading that it came from, unless it is a window's.
    pub(super) fn check(&mut self, result: &BorrowedMessage<'_>) -> Result<Option<usize>> {
        let (key, json) = (result.key().unwrap_or_default(), result.payload().unwrap_or_default());
        self.compare(key, json).with_context(|| {
            let [key, json] = [key, json].map(String::from_utf8_lossy);
            format!("a wrong result has the key {key} and the value {json}")
        })
    }

    fn compare(&mut self, key: &[u8], json: &[u8]) -> Result<Option<usize>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Named<'a> {
            sensor_id: &'a str,
        }
        let (sensor, number) = match self {
            Results::Windows(summaries) => {
                summaries.check(json)?;
                (serde_json::from_slice::<Named<'_>>(json)?.sensor_id, None)
            }
            Results::Records { readings, is_pair, is_due, seen, .. } => {
                let reading = if *is_pair {
                    let Pair { left, right } = serde_json::from_slice(json)?;
                    let right = Reading { timestamp: right.timestamp - PARTNER_MS, ..right };
                    ensure!(left.number(readings)? == right.number(readings)?, "they are no pair");
                    left
                } else {
                    serde_json::from_slice(json)?
                };
                let number = reading.number(readings)?;
                ensure!(std::mem::take(&mut is_due[number]), "it came before, or should not pass");
                *seen += 1;
                (reading.sensor_id, Some(number))
            }
        };
        ensure!(key == sensor.as_bytes(), "its key should be its sensor");
        Ok(number)
    }
}

impl Reading<'_> {
    fn number(&self, readings: &Readings) -> Result<usize> {
        let sensor: i64 = self.sensor_id.trim_matches(['P', 'S', 'X']).parse()?;
        let since_start = self.timestamp - readings.start;
        let tick = since_start / readings.every_ms;
        ensure!(
            (0..readings.sensors).contains(&sensor)
                && (0..readings.ticks).contains(&tick)
                && since_start % readings.every_ms == 0
                && (self.measurement - readings.measurement(sensor, tick)).abs() < 1e-14,
            "there is no such reading"
        );
        Ok(usize::try_from(tick * readings.sensors + sensor)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_repeated_and_unwanted_records_are_refused() {
        let readings = Readings { sensors: 1, ticks: 20, every_ms: 2000, start: 0 };
        let values = |start| -> Vec<String> {
            Readings { start, ..readings }.all().map(|(_, _, value)| value).collect()
        };
        let (left, right) = (values(0), values(PARTNER_MS));
        let takes =
            |results: &mut Results, json: &str| results.compare(b"PS000X", json.as_bytes()).is_ok();

        let mut filter = Results::expect(&Input { job: Job::Filter, readings });
        assert!(!right.iter().any(|json| takes(&mut filter, json)));
        for (tick, json) in (0..).zip(&left) {
            assert_eq!(takes(&mut filter, json), readings.measurement(0, tick) > THRESHOLD);
            assert!(!takes(&mut filter, json));
        }
        assert!(filter.expected() > 0 && filter.missing() == 0);

        let mut join = Results::expect(&Input { job: Job::Join, readings });
        let pair = |a: usize, b: usize| format!(r#"{{"left":{},"right":{}}}"#, left[a], right[b]);
        assert!(!takes(&mut join, &pair(0, 1)));
        assert!(takes(&mut join, &pair(1, 1)));
        assert!(join.compare(b"PS001X", pair(2, 2).as_bytes()).is_err());
    }
}
