//! The top level of a pipeline file, and its sinks.

use std::collections::BTreeMap;

use brooklet_formats::{Formats, Part};
use brooklet_record::fields::Field;
use brooklet_record::limits;
use brooklet_record::partitioner::Partitioner;
use brooklet_record::text::{parse_size, quote, size};
use brooklet_record::time::Span;
use serde::{Deserialize, Serialize};

use super::document::{self, Item};
use super::table::{Table, choice, count, field, flag, positive_span, text, texts};
use super::{
    Action, End, FileLocation, FunctionName, OnError, Problems, SchemaUse, Source, Step, Syntax,
    TopicSpec, WindowUse, check_name, check_topic_name, vars,
};
use crate::Globs;

/// A pipeline file as far as it could be read. Planning it adds the remaining problems, so that
/// users get all of them at once.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub pipeline: Pipeline,
    pub problems: Problems,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pipeline {
    pub name: String,
    pub on_error: OnError,
    /// How many failures in a row at one step stop the pipeline.
    pub max_errors: Option<u32>,
    pub tasks: Option<u32>,
    /// How long, by the wall clock, a re-keyed table remembers that a row was deleted.
    pub delete_retention: Span,
    pub limits: FunctionLimits,
    /// The Cargo project or `.wasm` file behind each name, relative to the pipeline file.
    pub modules: BTreeMap<String, String>,
    pub topics: BTreeMap<String, TopicSpec>,
    #[serde(skip)]
    pub(crate) topic_locations: BTreeMap<String, FileLocation>,
    pub sources: Vec<Source>,
    pub steps: Vec<Step>,
    pub sinks: Vec<Sink>,
    pub dev: DevDefaults,
    /// No part of the file: all that its patterns may read, where a scoped token has deployed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patterns_within: Option<Globs>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionLimits {
    pub memory_bytes: usize,
    /// For one record.
    pub time: Span,
}

impl Default for FunctionLimits {
    fn default() -> Self {
        FunctionLimits {
            memory_bytes: limits::FUNCTION_MEMORY_CEILING.get().min(64 << 20),
            time: limits::FUNCTION_TIME_CEILING.get().min(Span::seconds(1)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sink {
    pub name: String,
    pub was: Option<String>,
    pub from: Vec<String>,
    pub topic: String,
    pub window_key: bool,
    /// None for their own time, raised where their topic would soon delete them.
    pub timestamp: Option<SinkTimestamp>,
    #[serde(default)]
    pub partitioner: Partitioner,
    /// What is hashed in place of the key.
    #[serde(default)]
    pub partition_by: Option<Field>,
    #[serde(default)]
    pub formats: Formats,
    #[serde(skip)]
    pub(crate) location: FileLocation,
}

/// The Kafka timestamp that a sink's records get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SinkTimestamp {
    Event,
    Now,
}

/// `[dev]`: what `brooklet dev` feeds the pipeline when its flags do not say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DevDefaults {
    pub simulate: Option<String>,
    /// As `--input` takes them, with paths relative to the pipeline file.
    pub input: Vec<String>,
}

impl Draft {
    /// `vars` override the file's `[vars]`.
    pub fn read(text: &str, syntax: Syntax, vars: &BTreeMap<String, String>) -> Draft {
        let mut problems = Problems::default();
        let mut root = document::parse(text, syntax, &mut problems);
        vars::substitute(&mut root, vars, &mut problems);
        let pipeline =
            Table::open(&root, "", &mut problems).map(Pipeline::read).unwrap_or_default();
        Draft { pipeline, problems }
    }

    /// Has `resolve` find the schema of each key and value, and reports its problems at their lines.
    pub fn resolve_schemas(
        &mut self,
        mut resolve: impl FnMut(&mut SchemaUse<'_>) -> Result<(), String>,
    ) {
        for mut used in self.pipeline.schema_uses() {
            if let Err(problem) = resolve(&mut used) {
                let key = used.setting();
                used.location.report(&mut self.problems, key, format!("{key}: {problem}"));
            }
        }
    }
}

impl Pipeline {
    /// The keys and values whose formats have schemas.
    pub fn schema_uses(&mut self) -> impl Iterator<Item = SchemaUse<'_>> {
        let sources = (self.sources.iter_mut())
            .map(|it| (format!("sources.{}", it.name), None, &mut it.formats, &it.location));
        let sinks = (self.sinks.iter_mut()).map(|it| {
            (format!("sinks.{}", it.name), Some(&*it.topic), &mut it.formats, &it.location)
        });
        let uses = sources.chain(sinks).flat_map(|(owner, topic, formats, location)| {
            [(Part::Key, &mut formats.key), (Part::Value, &mut formats.value)].map(
                |(part, encoding)| SchemaUse {
                    name: format!("{owner}.{}", part.name()),
                    part,
                    topic,
                    encoding,
                    location,
                },
            )
        });
        uses.filter(|used| used.encoding.format().notation().is_some())
    }

    /// Whether every source has an `end`, so that the pipeline finishes.
    pub fn is_bounded(&self) -> bool {
        self.sources.iter().all(|source| source.end != End::Never)
    }

    /// Every function that the file names.
    pub fn function_names(&self) -> impl Iterator<Item = &FunctionName> {
        let called = self.steps.iter().filter_map(|step| match &step.action {
            Some(Action::Call(_, name)) => Some(name),
            _ => None,
        });
        self.sources.iter().filter_map(|source| source.decode.as_ref()).chain(called)
    }

    /// Every registered window that the file names.
    pub fn window_names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match &step.window {
            Some(WindowUse::Registered(name)) => Some(name.as_str()),
            _ => None,
        })
    }

    fn read(mut table: Table<'_>) -> Pipeline {
        let name = table
            .require("name", |item| text(item).and_then(|name| check_name(name).map(|()| name)));
        let max_errors = table.get("max_errors", |item| match item.scalar().as_str() {
            Some("none") => Ok(None),
            _ => count(item, u32::MAX)
                .map(Some)
                .map_err(|problem| format!("{problem}; or write \"none\"")),
        });
        let (topics, topic_locations) =
            read_each(&mut table, "topics", check_topic_name, |name, mut table| {
                let (spec, location) = (TopicSpec::read(&mut table), table.location.clone());
                table.close();
                ((name.to_owned(), spec), (name.to_owned(), location))
            });
        let pipeline = Pipeline {
            name: name.unwrap_or_default().into(),
            on_error: table.get("on_error", OnError::read).unwrap_or_default(),
            max_errors: max_errors.unwrap_or(Some(1000)),
            tasks: table.get("tasks", |item| {
                count(item, limits::TASKS_PER_STAGE.get()).map_err(|problem| {
                    format!("{problem}; {} sets that limit", limits::TASKS_PER_STAGE.flag())
                })
            }),
            delete_retention: (table.get("delete_retention", positive_span))
                .unwrap_or(Span::seconds(7 * 24 * 3600)),
            limits: table.nested("limits", FunctionLimits::read).unwrap_or_default(),
            modules: read_modules(&mut table),
            topics,
            topic_locations,
            sources: read_each(&mut table, "sources", check_name, Source::read),
            steps: read_each(&mut table, "steps", check_name, Step::read),
            sinks: read_each(&mut table, "sinks", check_name, Sink::read),
            dev: table.nested("dev", DevDefaults::read).unwrap_or_default(),
            patterns_within: None,
        };
        table.item("vars");
        for (key, is_empty) in
            [("sources", pipeline.sources.is_empty()), ("sinks", pipeline.sinks.is_empty())]
        {
            if is_empty {
                table.report(key, format!("a pipeline needs at least one entry under [{key}]"));
            }
        }
        table.close();
        pipeline
    }
}

/// Reads the tables under `key`, such as each `[steps.NAME]`.
fn read_each<T, All: FromIterator<T>>(
    parent: &mut Table<'_>,
    key: &'static str,
    check: fn(&str) -> Result<(), String>,
    read: impl Fn(&str, Table<'_>) -> T,
) -> All {
    let entries = parent.named(key);
    if entries.len() > limits::STEPS.get() {
        let (found, limit, flag) = (entries.len(), limits::STEPS.get(), limits::STEPS.flag());
        parent.report(
            key,
            format!(
                "there are {found} {key}, past the limit of {limit}; split the pipeline, \
                 or raise {flag}"
            ),
        );
    }
    let one = |(name, item): &(String, Item)| {
        let owner = format!("{} {}", key.trim_end_matches('s'), quote(name.as_bytes()));
        let mut table = Table::open(item, &owner, parent.problems)?;
        if let Err(problem) = check(name) {
            table.report("", problem);
        }
        Some(read(name, table))
    };
    entries.iter().take(limits::STEPS.get()).filter_map(one).collect()
}

fn read_modules(table: &mut Table<'_>) -> BTreeMap<String, String> {
    let mut modules = BTreeMap::new();
    for (name, item) in table.named("modules").iter().filter(|(_, item)| !item.is_broken()) {
        match check_name(name).and(text(item)) {
            Ok(path) => drop(modules.insert(name.clone(), path.into())),
            Err(problem) => table
                .problems
                .add(item.line, format!("module {}: {problem}", quote(name.as_bytes()))),
        }
    }
    modules
}

impl FunctionLimits {
    /// Whether this process allows them, as the one that took the deployment did.
    pub(crate) fn check(self) -> Result<(), String> {
        Self::check_memory(self.memory_bytes).and(Self::check_time(self.time)).map(drop)
    }

    fn check_memory(bytes: usize) -> Result<usize, String> {
        let ceiling = &limits::FUNCTION_MEMORY_CEILING;
        if bytes <= ceiling.get() { Ok(bytes) } else { Err(past(size(bytes), ceiling)) }
    }

    fn check_time(time: Span) -> Result<Span, String> {
        let ceiling = &limits::FUNCTION_TIME_CEILING;
        if time <= ceiling.get() { Ok(time) } else { Err(past(time.to_string(), ceiling)) }
    }

    fn read(table: &mut Table<'_>) -> Option<FunctionLimits> {
        let memory = table.get("memory", |item| Self::check_memory(parse_size(text(item)?)?));
        let time = table.get("time", |item| Self::check_time(positive_span(item)?));
        let default = FunctionLimits::default();
        Some(FunctionLimits {
            memory_bytes: memory.unwrap_or(default.memory_bytes),
            time: time.unwrap_or(default.time),
        })
    }
}

fn past<T: limits::Amount>(amount: String, ceiling: &limits::Limit<T>) -> String {
    format!("{amount} is past the ceiling of {ceiling}; ask for less, or raise {}", ceiling.flag())
}

impl Sink {
    /// What its records can be read by. A key with a window is more than its format says.
    pub fn formats_to_read(&self) -> Formats {
        let key = if self.window_key { Default::default() } else { self.formats.key.clone() };
        Formats { key, ..self.formats.clone() }
    }

    fn read(name: &str, mut table: Table<'_>) -> Sink {
        let partitioners = [
            ("murmur2", Partitioner::Murmur2),
            ("crc32", Partitioner::Crc32),
            ("fnv1a", Partitioner::Fnv1a),
        ];
        Sink {
            name: name.into(),
            was: table.get("was", super::source::former_name),
            from: table.require("from", texts).into_iter().flatten().map(Into::into).collect(),
            topic: table.require("topic", super::source::topic_name).unwrap_or_default(),
            window_key: table.get("window_key", flag).unwrap_or(false),
            timestamp: table.get("timestamp", |item| {
                choice(item, &[("event", SinkTimestamp::Event), ("now", SinkTimestamp::Now)])
            }),
            partitioner: table
                .get("partitioner", |item| choice(item, &partitioners))
                .unwrap_or_default(),
            partition_by: table.get("partition_by", field),
            formats: super::formats::read(&mut table, true),
            location: table.close(),
        }
    }
}

impl DevDefaults {
    fn read(table: &mut Table<'_>) -> Option<DevDefaults> {
        Some(DevDefaults {
            simulate: table
                .get("simulate", |item| choice(item, &[("sensors", "sensors")]))
                .map(Into::into),
            input: table.get("input", texts).into_iter().flatten().map(Into::into).collect(),
        })
    }
}
