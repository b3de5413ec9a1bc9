//! The sensor job's results, calculated directly.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Reading {
    pub(crate) sensor_id: String,
    pub(crate) timestamp: i64,
    pub(crate) measurement: f64,
}

impl Reading {
    pub(crate) fn json(&self) -> String {
        serde_json::to_string(self).unwrap()
    }
}

/// Asserts that `results` are the tumbling windows of `readings`, each of them once and no other.
#[track_caller]
pub(crate) fn assert_summaries(results: &[Value], readings: &[Reading], size_ms: i64) {
    let mut windows: BTreeMap<(&str, i64), Vec<f64>> = BTreeMap::new();
    for Reading { sensor_id, timestamp, measurement } in readings {
        let start = timestamp - timestamp.rem_euclid(size_ms);
        windows.entry((sensor_id, start)).or_default().push(*measurement);
    }
    assert!(!windows.is_empty());
    for result in results {
        let start = result["windowStart"].as_i64().unwrap();
        let values = windows.remove(&(result["sensorId"].as_str().unwrap(), start));
        let values = values.unwrap_or_else(|| panic!("repeated or unexpected: {result}"));
        assert_eq!(result["windowEnd"], start + size_ms, "{result}");
        assert_eq!(result["count"], values.len(), "{result}");
        let sum: f64 = values.iter().sum();
        for (field, right) in [
            ("sum", sum),
            ("min", values.iter().copied().fold(f64::MAX, f64::min)),
            ("max", values.iter().copied().fold(f64::MIN, f64::max)),
            ("avg", sum / values.len() as f64),
        ] {
            let error = result[field].as_f64().unwrap() - right;
            assert!(error.abs() < 1e-9, "{field} should be {right} in {result}");
        }
    }
    assert!(windows.is_empty(), "{} are missing, first {:?}", windows.len(), windows.keys().next());
}
