//! Checks the sensor job's results against the readings.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::readings::Readings;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    sensor_id: String,
    window_start: i64,
    window_end: i64,
    count: i64,
    sum: f64,
    min: f64,
    max: f64,
    avg: f64,
}

/// The windows that must each appear once. A new one begins every second.
pub(crate) struct Summaries {
    readings: Readings,
    size_ms: i64,
    first_start: i64,
    is_seen: Vec<bool>,
    pub(crate) seen: usize,
}

impl Summaries {
    /// Adding up every longer window would take far longer than the job. Their counts are all
    /// checked, and the measurements of one in `SAMPLE`.
    const ALWAYS_ADDED_UP: i64 = 100;
    const SAMPLE: usize = 101;

    /// Those that hold a reading and end by `watermark`.
    pub(crate) fn expect(readings: Readings, size_ms: i64, watermark: i64) -> Summaries {
        let first_start = readings.start - size_ms + 1000;
        let last_start = readings.last_time().min(watermark - size_ms);
        let starts = (last_start - first_start).div_euclid(1000) + 1;
        let is_seen = vec![false; usize::try_from(starts * readings.sensors).unwrap_or(0)];
        Summaries { readings, size_ms, first_start, is_seen, seen: 0 }
    }

    pub(crate) fn expected(&self) -> usize {
        self.is_seen.len()
    }

    pub(crate) fn check(&mut self, json: &[u8]) -> Result<()> {
        let checked =
            serde_json::from_slice(json).map_err(Into::into).and_then(|s| self.compare(&s));
        checked.with_context(|| format!("wrong result {}", String::from_utf8_lossy(json)))
    }

    fn compare(&mut self, summary: &Summary) -> Result<()> {
        let Readings { sensors, ticks, every_ms, start, .. } = self.readings;
        let sensor: i64 = summary.sensor_id.trim_matches(['P', 'S', 'X']).parse()?;
        let since_first = summary.window_start - self.first_start;
        ensure!(
            sensor < sensors
                && since_first % 1000 == 0
                && summary.window_end == summary.window_start + self.size_ms,
            "there is no such window"
        );
        let index = usize::try_from(since_first / 1000 * sensors + sensor).ok();
        let is_seen = index.and_then(|index| self.is_seen.get_mut(index));
        let is_seen = is_seen.context("that window is empty or still open")?;
        ensure!(!std::mem::replace(is_seen, true), "that window came before");
        self.seen += 1;

        let tick_at = |time: i64| ((time - start) / every_ms).clamp(0, ticks);
        let members = tick_at(summary.window_start)..tick_at(summary.window_end);
        let count = members.end - members.start;
        ensure!(summary.count == count, "the count should be {count}");
        if count <= Self::ALWAYS_ADDED_UP || self.seen.is_multiple_of(Self::SAMPLE) {
            let values = members.map(|tick| self.readings.measurement(sensor, tick));
            let (sum, min, max) = values
                .fold((0.0, f64::MAX, f64::MIN), |(sum, min, max), value| {
                    (sum + value, min.min(value), max.max(value))
                });
            let right = [sum, min, max, sum / count as f64];
            let found = [summary.sum, summary.min, summary.max, summary.avg];
            let is_close = |(a, b): (&f64, f64)| (a - b).abs() <= 1e-11 * a.abs().max(1.0);
            ensure!(right.iter().zip(found).all(is_close), "sum, min, max and avg are {right:?}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn wrong_repeated_and_open_windows_are_refused() {
        let readings = Readings { sensors: 1, ticks: 4, every_ms: 500, start: 0 };
        let check = |summaries: &mut Summaries, second: i64, error: f64| {
            let [a, b] = [0, 1].map(|tick| readings.measurement(0, 2 * second + tick));
            let summary = json!({
                "sensorId": "PS000X", "windowStart": second * 1000, "windowEnd": second * 1000 + 1000,
                "count": 2, "sum": a + b + error, "min": a.min(b), "max": a.max(b), "avg": (a + b) / 2.0,
            });
            summaries.check(summary.to_string().as_bytes()).is_ok()
        };
        let fresh = || Summaries::expect(readings, 1000, 1500);
        let mut summaries = fresh();
        assert_eq!(summaries.expected(), 1);
        assert!(check(&mut summaries, 0, 0.0));
        assert!(!check(&mut summaries, 0, 0.0));
        assert!(!check(&mut fresh(), 1, 0.0));
        assert!(!check(&mut fresh(), 0, 1e-6));
    }
}
