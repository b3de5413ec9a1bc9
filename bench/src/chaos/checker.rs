//! Every record that must appear, and whether it has.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::jobs::{Expected, SendOrder, TABLES, as_modelled};
use super::joined_table::JoinedTable;

#[derive(Default)]
pub(super) struct Checker {
    /// By topic, key and value. The model gives no record twice.
    entries: HashMap<String, Entry>,
    /// The place of the last record, by topic and key.
    places: HashMap<String, SendOrder>,
    pub(super) expected: BTreeMap<&'static str, u64>,
    missing: u64,
    pub(super) table: JoinedTable,
}

struct Entry {
    is_seen: bool,
    place: Option<SendOrder>,
}

fn describe(topic: &str, key: &str, mut value: Value) -> String {
    value.sort_all_objects();
    format!("{topic} {key} {value}")
}

impl Checker {
    pub(super) fn missing(&self) -> u64 {
        self.missing + self.table.unfinished().count() as u64
    }

    pub(super) fn expect(&mut self, expected: Expected) {
        self.table.expect(&expected);
        let Expected { topic, key, value, place } = expected;
        let record = describe(topic, &key, value);
        let earlier = self.entries.insert(record, Entry { is_seen: false, place });
        assert!(earlier.is_none(), "the model gave a record of {topic} twice");
        *self.expected.entry(topic).or_default() += 1;
        self.missing += 1;
    }

    pub(super) fn see(&mut self, topic: &str, key: &str, value: &[u8]) -> Result<()> {
        if topic.strip_suffix(".out") == Some(TABLES) {
            return self.table.see(key, value);
        }
        let text = || String::from_utf8_lossy(value);
        let value = serde_json::from_slice(value).unwrap_or_else(|_| Value::from(text()));
        let record = describe(topic, key, as_modelled(key, value));
        let Some(entry) = self.entries.get_mut(&record) else {
            bail!("WRONG: the model has no record {record:.500}")
        };
        ensure!(!std::mem::replace(&mut entry.is_seen, true), "DOUBLED: {record}");
        self.missing -= 1;
        if let Some(place) = entry.place {
            let before = self.places.insert(format!("{topic} {key}"), place);
            ensure!(before < Some(place), "OUT OF ORDER: {record}");
        }
        Ok(())
    }

    pub(super) fn ensure_complete(&self) -> Result<()> {
        let mut by_topic: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (record, _) in self.entries.iter().filter(|(_, entry)| !entry.is_seen) {
            let (topic, rest) = record.split_once(' ').unwrap_or_default();
            by_topic.entry(topic).or_default().push(rest);
        }
        let lost = by_topic.iter().map(|(topic, records)| {
            format!("LOST: {} records of {topic}, such as {}", records.len(), records[0])
        });
        ensure!(by_topic.is_empty(), "{}", lost.collect::<Vec<_>>().join("\n"));
        self.table
            .unfinished()
            .next()
            .map_or(Ok(()), |key| bail!("LOST: the last joined row of {key}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lost_doubled_wrong_and_reordered_records_are_refused() {
        let verdict = |seen: &[(&str, u64)]| {
            let mut checker = Checker::default();
            for id in [1, 2] {
                let (value, place) = (json!({ "id": id, "a": 0 }), Some((0, id)));
                checker.expect(Expected { topic: "out", key: "k".into(), value, place });
            }
            let outcome = seen.iter().try_for_each(|(topic, id)| {
                checker.see(topic, "k", json!({ "a": 0, "id": id }).to_string().as_bytes())
            });
            let error = outcome.and_then(|()| checker.ensure_complete()).err()?.to_string();
            Some(error.split(':').next()?.to_owned())
        };
        assert_eq!(verdict(&[("out", 1), ("out", 2)]), None);
        assert_eq!(verdict(&[("out", 2)]).unwrap(), "LOST");
        assert_eq!(verdict(&[("out", 1), ("out", 2), ("out", 2)]).unwrap(), "DOUBLED");
        assert_eq!(verdict(&[("out", 3)]).unwrap(), "WRONG");
        assert_eq!(verdict(&[("late", 1)]).unwrap(), "WRONG");
        assert_eq!(verdict(&[("out", 2), ("out", 1)]).unwrap(), "OUT OF ORDER");
    }
}
