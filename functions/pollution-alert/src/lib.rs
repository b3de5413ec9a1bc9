//! Alerts when the mean of pollution readings is high.

use brooklet_sdk::prelude::*;
use jiff::Timestamp;

/// The years 1990 to 2286 in seconds. As milliseconds they are the first months of 1970.
const LIKELY_SECONDS: std::ops::Range<i64> = 631_152_000..10_000_000_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    time: i64,
    level: f64,
}

/// Reads a line `time,level`, with the time in RFC 3339 or in milliseconds since 1970.
fn decode(line: String) -> Result<Record<Reading>> {
    let Some((time, level)) = line.split_once(',') else {
        bail!("the line {line:?} has no comma; write time,level");
    };
    let time = time.trim();
    let Ok(time) = time.parse().or_else(|_| time.parse().map(Timestamp::as_millisecond)) else {
        bail!("the time {time:?} is neither RFC 3339 nor a whole number of milliseconds");
    };
    if LIKELY_SECONDS.contains(&time) {
        bail!("the time {time} looks like epoch seconds; write milliseconds, or RFC 3339");
    }
    match level.trim().parse::<f64>() {
        Ok(level) if level.is_finite() => Ok(Record::new(Reading { time, level }).time(time)),
        _ => bail!("the level {level:?} is not a number"),
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Levels {
    sum: f64,
    count: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mean {
    #[serde(skip_serializing_if = "Option::is_none")]
    window_end: Option<i64>,
    mean: f64,
    count: u64,
}

impl Aggregate for Levels {
    type Input = Reading;
    type Output = Option<Mean>;

    fn add(&mut self, reading: Reading) -> Result<()> {
        self.merge(Levels { sum: reading.level, count: 1 })
    }

    fn finish(self, group: &Group) -> Result<Option<Mean>> {
        let Levels { sum, count } = self;
        let window_end = group.window().map(|window| window.end);
        Ok((count > 0).then(|| Mean { window_end, mean: sum / count as f64, count }))
    }
}

impl Merge for Levels {
    const IN_ANY_ORDER: bool = true;

    fn merge(&mut self, later: Levels) -> Result<()> {
        self.sum += later.sum;
        self.count += later.count;
        if !self.sum.is_finite() {
            bail!("the sum is too large for a 64-bit float");
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(default)]
struct Threshold {
    above: f64,
}

impl Default for Threshold {
    fn default() -> Threshold {
        Threshold { above: 75.0 }
    }
}

fn alert(window: &Mean, threshold: Params<Threshold>) -> bool {
    window.mean > threshold.above
}

export! { map decode, aggregate mean = Levels, filter alert }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_sets_its_own_time() {
        let record = decode("1000, 72.5\r".into()).unwrap();
        assert_eq!((record.time, record.value), (Some(1000), Reading { time: 1000, level: 72.5 }));
        assert_eq!(decode("2016-06-01T02:46:00Z,70".into()).unwrap().time, Some(1_464_749_160_000));
    }

    #[test]
    fn a_bad_line_names_its_bad_part() {
        for (line, part) in [
            ("1000", "comma"),
            ("noon,1", "time"),
            ("1700000040,1", "seconds"),
            ("1,NaN", "level"),
            ("1,2,3", "level"),
        ] {
            assert!(decode(line.into()).unwrap_err().to_string().contains(part), "{line}");
        }
    }

    #[test]
    fn only_a_mean_above_the_threshold_alerts() {
        let mut levels = Levels::default();
        for level in [70.0, 80.0] {
            levels.add(Reading { time: 0, level }).unwrap();
        }
        let mean = levels.finish(&Sample::new().window(0, 10_000).group()).unwrap().unwrap();
        assert_eq!(mean, Mean { window_end: Some(10_000), mean: 75.0, count: 2 });
        assert!(!alert(&mean, Params::from_json(json!({})).unwrap()));
        assert!(alert(&mean, Params::from_json(json!({"above": 74})).unwrap()));
    }
}
