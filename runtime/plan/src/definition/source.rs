use brooklet_formats::{Format, Formats};
use brooklet_record::fields::{Field, TimeFormat, TimeReader, Zone};
use brooklet_record::time::{Span, Time};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::document::Item;
use super::table::{FileLocation, Table, choice, field, flag, params, positive_span, span, text};
use super::{FunctionName, check_name, check_topic_name};

/// Where records come from, and how to tell their time and key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub was: Option<String>,
    pub subscription: Subscription,
    pub start: Start,
    #[serde(default)]
    pub end: End,
    #[serde(default)]
    pub formats: Formats,
    pub decode: Option<FunctionName>,
    pub params: serde_json::Value,
    /// The field that becomes the payload.
    pub value: Option<String>,
    pub time: Option<Field>,
    pub key: Option<Field>,
    pub time_reader: TimeReader,
    pub grace: Span,
    pub idle: Span,
    pub on_idle: OnIdle,
    pub max_ahead: Span,
    pub table: bool,
    pub broadcast: bool,
    #[serde(skip)]
    pub(crate) location: FileLocation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subscription {
    Topic(String),
    Pattern(Pattern),
}

/// A regular expression for whole topic names. It is stored as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        // Compiled bare first, so that an unbalanced bracket cannot pair up with the anchoring ones.
        let whole = Regex::new(&text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
        let whole = whole.map_err(|error| format!("not a regular expression: {error}"))?;
        Ok(Pattern { text, whole })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.text
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.text == other.text
    }
}

impl Subscription {
    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Subscription::Topic(name) => name == topic,
            Subscription::Pattern(pattern) => pattern.whole.is_match(topic),
        }
    }

    /// The topic's name, or the pattern as it was written.
    pub fn as_str(&self) -> &str {
        match self {
            Subscription::Topic(text) | Subscription::Pattern(Pattern { text, .. }) => text,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Earliest,
    Latest,
    At(Time),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    Never,
    /// Where its partitions ended when the pipeline was first deployed, or reset.
    Latest,
    /// Before this event time.
    At(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnIdle {
    Skip,
    Advance,
    Wait,
}

impl Source {
    /// Whether it is a table of change data with a key of its own, which a change may replace.
    pub fn has_keyed_changes(&self) -> bool {
        self.table && self.value.is_some() && self.key.is_some()
    }

    /// Whether it is a table of Debezium's, whose events must be applied to the rows that it has.
    pub fn applies_events(&self) -> bool {
        self.table && self.formats.is_debezium
    }

    /// Whether its records go on in their envelopes, to the task that owns their Kafka key.
    pub fn keeps_envelopes(&self) -> bool {
        self.has_keyed_changes() || self.applies_events()
    }

    pub(super) fn read(name: &str, mut table: Table<'_>) -> Source {
        let topic = table.get("topic", |item| topic_name(item).map(Subscription::Topic));
        let pattern = table
            .get("pattern", |item| text(item)?.to_owned().try_into().map(Subscription::Pattern));
        if table.location.has("topic") == table.location.has("pattern") {
            table.report("pattern", "give exactly one of \"topic\" and \"pattern\"");
        }
        for (key, needs) in [
            ("params", "decode"),
            ("time_format", "time"),
            ("time_zone", "time"),
            ("broadcast", "table"),
        ] {
            if table.location.has(key) && !table.location.has(needs) {
                table.report(key, format!("{key:?} has no effect without {needs:?}"));
            }
        }
        let formats = super::formats::read(&mut table, false);
        if formats.value.format() != Format::Json && table.location.has("decode") {
            table.report("decode", "give either \"format\" or \"decode\"; a step can map the JSON");
        }
        if formats.is_debezium && table.location.has("value") {
            table.report("value", "\"envelope\" makes the row the payload; leave out \"value\"");
        }
        let row = formats.is_debezium.then_some("after");
        let on_idle =
            [("skip", OnIdle::Skip), ("advance", OnIdle::Advance), ("wait", OnIdle::Wait)];
        let start = table.get("start", start).unwrap_or(Start::Earliest);
        let end = table.get("end", end).unwrap_or_default();
        match (start, end) {
            (Start::At(start), End::At(end)) if end <= start => {
                table.report("end", format!("its end, {end}, is not after its start, {start}"));
            }
            (Start::Latest, End::Latest) => {
                table.report("end", "it would start and end at \"latest\", and so read nothing");
            }
            _ => {}
        }
        Source {
            name: name.into(),
            was: table.get("was", former_name),
            subscription: topic.or(pattern).unwrap_or(Subscription::Topic(String::new())),
            start,
            end,
            formats,
            decode: table.get("decode", |item| FunctionName::parse(text(item)?)),
            params: table.get("params", params).unwrap_or_else(|| serde_json::json!({})),
            value: table.get("value", text).or(row).map(Into::into),
            time: table.get("time", field),
            key: table.get("key", field).filter(|key| !key.is_whole_key()),
            time_reader: TimeReader {
                format: table
                    .get("time_format", |item| TimeFormat::parse(text(item)?))
                    .unwrap_or_default(),
                zone: table.get("time_zone", |item| Zone::parse(text(item)?)),
            },
            grace: table.get("grace", span).unwrap_or_default(),
            idle: table.get("idle", positive_span).unwrap_or(Span::seconds(30)),
            on_idle: table.get("on_idle", |item| choice(item, &on_idle)).unwrap_or(OnIdle::Skip),
            max_ahead: table.get("max_ahead", span).unwrap_or(Span::seconds(600)),
            table: table.get("table", flag).unwrap_or(false),
            broadcast: table.get("broadcast", flag).unwrap_or(false),
            location: table.close(),
        }
    }
}

pub(super) fn topic_name(item: &Item) -> Result<String, String> {
    let name = text(item)?;
    check_topic_name(name).map(|()| name.into())
}

pub(super) fn former_name(item: &Item) -> Result<String, String> {
    let name = text(item)?;
    check_name(name).map(|()| name.into())
}

fn as_written(item: &Item) -> String {
    item.scalar().as_str().map_or_else(|| item.scalar().to_string(), Into::into)
}

fn end(item: &Item) -> Result<End, String> {
    let written = as_written(item);
    match (written.as_str(), TimeReader::default().read(written.as_bytes())) {
        ("never", _) => Ok(End::Never),
        ("latest", _) => Ok(End::Latest),
        (_, Ok(time)) if time.is_valid() => Ok(End::At(time)),
        _ => Err(format!(
            "expected \"never\", \"latest\", epoch milliseconds or an RFC 3339 time, found {}",
            item.describe()
        )),
    }
}

fn start(item: &Item) -> Result<Start, String> {
    let written = as_written(item);
    match (written.as_str(), TimeReader::MILLIS.read(written.as_bytes())) {
        ("earliest", _) => Ok(Start::Earliest),
        ("latest", _) => Ok(Start::Latest),
        (_, Ok(time)) if time.is_valid() => Ok(Start::At(time)),
        _ => Err(format!(
            "expected \"earliest\", \"latest\", epoch milliseconds or an RFC 3339 time, found {}",
            item.describe()
        )),
    }
}
