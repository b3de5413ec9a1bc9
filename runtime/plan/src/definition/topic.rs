use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Problems;
use super::table::{Table, count, entries, read_json_table};

/// How to create a topic that is missing. What is absent is left to the broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSpec {
    pub partitions: Option<u32>,
    pub replication: Option<u32>,
    pub config: BTreeMap<String, String>,
}

impl TopicSpec {
    /// Reads a definition such as `{"partitions": 4, "config": {"retention.ms": -1}}`.
    pub fn from_json(text: &str) -> Result<TopicSpec, Problems> {
        read_json_table(text, "topic", |table| Some(TopicSpec::read(table)))
    }

    pub(super) fn read(table: &mut Table<'_>) -> TopicSpec {
        TopicSpec {
            partitions: table.get("partitions", |item| count(item, 10_000)),
            replication: table.get("replication", |item| count(item, 100)),
            config: table
                .get("config", |item| {
                    let mut config = BTreeMap::new();
                    entries(item)?
                        .iter()
                        .try_for_each(|(name, item)| flatten(name, &item.to_json(), &mut config))?;
                    Ok(config)
                })
                .unwrap_or_default(),
        }
    }
}

/// In TOML an unquoted `retention.ms` is a table in a table; Kafka wants the dotted name.
fn flatten(
    name: &str,
    value: &serde_json::Value,
    config: &mut BTreeMap<String, String>,
) -> Result<(), String> {
    use serde_json::Value::{Array, Null, Object};
    let text = match value {
        Object(inner) => {
            return inner
                .iter()
                .try_for_each(|(key, value)| flatten(&format!("{name}.{key}"), value, config));
        }
        Null | Array(_) => return Err(format!("{name:?} must be text, a number, true or false")),
        scalar => scalar.as_str().map_or_else(|| scalar.to_string(), Into::into),
    };
    if name.contains('\0') || text.contains('\0') {
        return Err(format!("{name:?} holds a NUL character"));
    }
    config.insert(name.into(), text);
    Ok(())
}
