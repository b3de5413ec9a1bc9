//! Count, sum, minimum, maximum and average of each sensor's readings.

use brooklet_sdk::prelude::*;
use smol_str::SmolStr;

/// A reading's `timestamp` is for the source to read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    /// Held inline, so that a reading allocates nothing.
    sensor_id: SmolStr,
    measurement: f64,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    sensor_id: SmolStr,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    sensor_id: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    window_start: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window_end: Option<i64>,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    avg: f64,
}

impl Aggregate for Totals {
    type Input = Reading;
    type Output = Option<Summary>;

    fn add(&mut self, Reading { sensor_id, measurement }: Reading) -> Result<()> {
        self.merge(Totals {
            sensor_id,
            count: 1,
            sum: measurement,
            min: measurement,
            max: measurement,
        })
    }

    fn finish(self, group: &Group) -> Result<Option<Summary>> {
        let Totals { sensor_id, count, sum, min, max } = self;
        let (window_start, window_end) =
            group.window().map(|window| (window.start, window.end)).unzip();
        let avg = sum / count as f64;
        Ok((count > 0).then_some(Summary {
            sensor_id,
            window_start,
            window_end,
            count,
            sum,
            min,
            max,
            avg,
        }))
    }
}

impl Merge for Totals {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Totals) -> Result<()> {
        if self.count == 0 {
            *self = later;
        } else if later.count > 0 {
            self.count += later.count;
            self.sum += later.sum;
            self.min = self.min.min(later.min);
            self.max = self.max.max(later.max);
        }
        if !self.sum.is_finite() {
            bail!("the sum is too large for a 64-bit float");
        }
        Ok(())
    }
}

export! { aggregate summary = Totals }

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(measurements: &[f64]) -> Result<Totals> {
        let mut totals = Totals::default();
        for &measurement in measurements {
            totals.add(Reading { sensor_id: "PS004X".into(), measurement })?;
        }
        Ok(totals)
    }

    #[test]
    fn a_window_is_summarised() {
        let summary =
            totals(&[-1.0, -4.0, -2.5]).unwrap().finish(&Sample::new().window(0, 1000).group());
        let expected = json!({
            "sensorId": "PS004X", "windowStart": 0, "windowEnd": 1000,
            "count": 3, "sum": -7.5, "min": -4.0, "max": -1.0, "avg": -2.5,
        });
        assert_eq!(json!(summary.unwrap()), expected);
    }

    #[test]
    fn merging_equals_adding_wherever_the_cut_is() {
        let measurements = [3.0, 1.0, 2.0];
        for cut in 0..=measurements.len() {
            let mut merged = totals(&measurements[..cut]).unwrap();
            merged.merge(totals(&measurements[cut..]).unwrap()).unwrap();
            assert_eq!(merged, totals(&measurements).unwrap());
        }
    }

    #[test]
    fn a_sum_that_json_cannot_hold_is_an_error() {
        assert!(totals(&[f64::MAX, f64::MAX]).is_err());
    }
}
