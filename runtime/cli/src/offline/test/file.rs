//! The shape of a test file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use brooklet_record::limits::{PIPELINE_FILE_BYTES, TASKS_PER_STAGE};
use brooklet_record::text::suggest;
use brooklet_record::time::{Span, Time};
use serde::Deserialize;
use toml::Spanned;

use super::records::{RecordSpec, text_of, time_of};
use crate::offline::input::{InputArgs, parse_field};
use crate::project::text_file::{self, line_at, point_at};

/// 2100-01-01. A fixed wall clock makes tests repeat, and this one is ahead of any recorded data.
const DEFAULT_NOW: Time = Time(4_102_444_800_000);

pub(super) struct TestFile {
    pub(super) path: PathBuf,
    text: String,
    pub(super) vars: BTreeMap<String, String>,
    /// Of every source; also the number of tasks a stage.
    pub(super) partitions: u32,
    pub(super) now: Time,
    /// Each with its line.
    pub(super) actions: Vec<(usize, Action)>,
}

pub(super) enum Action {
    Feed {
        source: String,
        partition: Option<u32>,
        input: Input,
    },
    EventTime {
        time: Time,
        source: Option<String>,
        partition: Option<u32>,
    },
    Wait(Span),
    Restart,
    End,
    Expect {
        of: Outlet,
        records: Vec<RecordSpec>,
        any_order: bool,
    },
    ExpectTable {
        sink: String,
        rows: toml::Table,
    },
    /// Of one sink, or of all.
    ExpectSilence(Option<String>),
}

pub(super) enum Input {
    Records(Vec<RecordSpec>),
    File(String, InputArgs),
}

pub(super) enum Outlet {
    Sink(String),
    Late,
    DeadLetters,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    vars: toml::Table,
    partitions: Option<Spanned<u32>>,
    now: Option<Spanned<toml::Value>>,
    #[serde(default)]
    action: Vec<Spanned<toml::Table>>,
}

/// What an action can do, each with the other keys that it takes.
const VERBS: [(&str, &[&str]); 10] = [
    ("feed", &["records", "values", "file", "format", "key", "partition"]),
    ("event_time", &["source", "partition"]),
    ("wait", &[]),
    ("restart", &[]),
    ("end", &[]),
    ("expect", &["records", "values", "any_order"]),
    ("expect_table", &["rows"]),
    ("expect_silence", &[]),
    ("expect_late", &["any_order"]),
    ("expect_dead_letters", &["any_order"]),
];

impl TestFile {
    pub(super) fn load(path: &Path) -> Result<TestFile> {
        let text = text_file::read(path, &PIPELINE_FILE_BYTES)?;
        let at =
            |offset, message: &str| anyhow!(point_at(path, &text, line_at(&text, offset), message));
        let document: Document = toml::from_str(&text)
            .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
        let mut actions = Vec::new();
        for table in document.action {
            let start = table.span().start;
            let action = Action::read(Keys(table.into_inner()));
            actions.push((line_at(&text, start), action.map_err(|problem| at(start, &problem))?));
        }
        if !actions.iter().any(|(_, action)| action.is_expectation()) {
            return Err(at(0, "the test expects nothing; add an [[action]] with \"expect\""));
        }
        let highest =
            actions.iter().filter_map(|(_, action)| action.partition()).max().unwrap_or(0);
        let partitions = match document.partitions {
            None => highest + 1,
            Some(count) if (highest + 1..=TASKS_PER_STAGE.get()).contains(count.get_ref()) => {
                count.into_inner()
            }
            Some(count) => {
                let range = format!("from {} to {TASKS_PER_STAGE}", highest + 1);
                return Err(at(count.span().start, &format!("\"partitions\" must be {range}")));
            }
        };
        let now = match document.now {
            Some(now) => {
                time_of(now.get_ref()).map_err(|problem| at(now.span().start, &problem))?
            }
            None => DEFAULT_NOW,
        };
        let vars = document.vars.iter().map(|(name, value)| (name.clone(), text_of(value)));
        Ok(TestFile { path: path.into(), vars: vars.collect(), text, partitions, now, actions })
    }

    /// `FILE:LINE: message` and the action's first key, then any further lines of the message.
    pub(super) fn failure_at(&self, line: usize, message: impl Display) -> anyhow::Error {
        let message = format!("{message:#}");
        let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
        let is_header = self.text.lines().nth(line - 1).is_some_and(|text| text.starts_with("[["));
        anyhow!("{}{rest}", point_at(&self.path, &self.text, line + usize::from(is_header), first))
    }
}

impl Action {
    fn read(mut keys: Keys) -> Result<Action, String> {
        let verb = keys.verb()?;
        Ok(match verb {
            "feed" => Action::Feed {
                source: keys.require(verb)?,
                partition: keys.partition()?,
                input: keys.input()?,
            },
            "event_time" => Action::EventTime {
                time: time_of(&keys.require(verb)?)?,
                source: keys.take("source")?,
                partition: keys.partition()?,
            },
            "wait" => Action::Wait(keys.require(verb)?),
            "restart" | "end" if !keys.require::<bool>(verb)? => {
                return Err(format!("{verb} = false would do nothing; remove the action"));
            }
            "restart" => Action::Restart,
            "end" => Action::End,
            "expect_table" => {
                Action::ExpectTable { sink: keys.require(verb)?, rows: keys.require("rows")? }
            }
            "expect_silence" => Action::ExpectSilence(match keys.require(verb)? {
                toml::Value::Boolean(true) => None,
                toml::Value::String(sink) => Some(sink),
                _ => return Err("\"expect_silence\" takes a sink's name, or true for all".into()),
            }),
            _ => {
                let (of, records) = match verb {
                    "expect" => (Outlet::Sink(keys.require(verb)?), keys.records()?),
                    "expect_late" => (Outlet::Late, keys.require(verb)?),
                    _ => (Outlet::DeadLetters, keys.require(verb)?),
                };
                Action::Expect { of, records, any_order: keys.take("any_order")?.unwrap_or(false) }
            }
        })
    }

    pub(super) fn is_expectation(&self) -> bool {
        matches!(
            self,
            Action::Expect { .. } | Action::ExpectTable { .. } | Action::ExpectSilence(_)
        )
    }

    fn partition(&self) -> Option<u32> {
        match self {
            Action::Feed { partition, .. } | Action::EventTime { partition, .. } => *partition,
            _ => None,
        }
    }
}

/// The keys of one `[[action]]` that have yet to be read.
struct Keys(toml::Table);

impl Keys {
    /// Also refuses the keys that the verb does not take.
    fn verb(&self) -> Result<&'static str, String> {
        let given: Vec<_> = VERBS.iter().filter(|(verb, _)| self.0.contains_key(*verb)).collect();
        let verbs = VERBS.map(|(verb, _)| verb);
        let known: Vec<&str> = match given[..] {
            [(verb, others)] => others.iter().copied().chain([*verb]).collect(),
            _ => VERBS.iter().flat_map(|(_, others)| *others).copied().chain(verbs).collect(),
        };
        match (self.0.keys().find(|key| !known.contains(&key.as_str())), &given[..]) {
            (Some(key), _) => Err(format!("unknown key {key:?}{}", suggest(key, known))),
            (None, [(verb, _)]) => Ok(verb),
            (None, _) => Err(format!("an action needs exactly one of {}", verbs.join(", "))),
        }
    }

    fn take<T: for<'de> Deserialize<'de>>(&mut self, key: &str) -> Result<Option<T>, String> {
        let value = self.0.remove(key).map(toml::Value::try_into).transpose();
        value.map_err(|error: toml::de::Error| format!("{key:?}: {}", error.message()))
    }

    fn require<T: for<'de> Deserialize<'de>>(&mut self, key: &str) -> Result<T, String> {
        self.take(key)?.ok_or_else(|| format!("the action needs {key:?}"))
    }

    fn partition(&mut self) -> Result<Option<u32>, String> {
        match self.take("partition")? {
            Some(number) if number >= TASKS_PER_STAGE.get() => {
                Err(format!("\"partition\" must be below {TASKS_PER_STAGE}"))
            }
            partition => Ok(partition),
        }
    }

    fn records(&mut self) -> Result<Vec<RecordSpec>, String> {
        match (self.take("records")?, self.take::<Vec<toml::Value>>("values")?) {
            (Some(records), None) => Ok(records),
            (None, Some(values)) => Ok(values.into_iter().map(RecordSpec::of_value).collect()),
            _ => Err("the action needs exactly one of \"records\" and \"values\"".into()),
        }
    }

    fn input(&mut self) -> Result<Input, String> {
        let input = match self.take("file")? {
            None => Input::Records(self.records()?),
            Some(file) => {
                let input_format = self.take::<String>("format")?.map(|name| name.parse());
                let key = self.take::<String>("key")?.map(|name| parse_field(&name));
                let (input_format, key) = (input_format.transpose()?, key.transpose()?);
                Input::File(file, InputArgs { input_format, key, ..InputArgs::default() })
            }
        };
        match (self.0.keys().next(), &input) {
            (Some(key), Input::File(..)) => Err(format!("give \"file\" or {key:?}, not both")),
            (Some(key), Input::Records(_)) => {
                Err(format!("{key:?} has no effect without \"file\""))
            }
            (None, _) => Ok(input),
        }
    }
}
