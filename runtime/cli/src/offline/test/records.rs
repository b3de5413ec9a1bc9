//! Records as a test writes them: the `records` format in TOML, which has no null.

use anyhow::Result;
use brooklet_record::fields::TimeReader;
use brooklet_record::time::Time;
use brooklet_record::{Record, RecordLine};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use toml::Value as Toml;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RecordSpec {
    key: Option<Toml>,
    time: Option<Toml>,
    value: Option<Toml>,
    text: Option<String>,
    base64: Option<String>,
    #[serde(default)]
    delete: bool,
    headers: Option<toml::Table>,
    window: Option<WindowSpec>,
    /// Of a late record or a dead letter: the step that rejected it, and a part of the reason.
    step: Option<String>,
    reason: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowSpec {
    start: Option<Toml>,
    end: Option<Toml>,
    #[serde(rename = "final")]
    is_final: Option<bool>,
}

/// A line of the `records` format. An expected one has only the parts that matter to the test.
pub(super) type Line = Map<String, Json>;

impl RecordSpec {
    /// An entry of `values`: a string is the payload itself, and anything else is written as JSON.
    pub(super) fn of_value(value: Toml) -> RecordSpec {
        match value {
            Toml::String(text) => RecordSpec { text: Some(text), ..RecordSpec::default() },
            value => RecordSpec { value: Some(value), ..RecordSpec::default() },
        }
    }

    pub(super) fn to_record(&self) -> Result<Record, String> {
        if self.step.is_some() || self.reason.is_some() || self.window.is_some() {
            return Err(
                "\"step\", \"reason\" and \"window\" are for records that are expected".into()
            );
        }
        let line = self.written()?;
        if !PAYLOADS.iter().any(|name| line.contains_key(*name)) {
            return Err("a record needs \"value\", \"text\", \"base64\" or delete = true".into());
        }
        Record::parse(Json::Object(line).to_string().as_bytes())
    }

    /// The parts that were given, spelled as [`line_of`] spells them.
    pub(super) fn to_expected(&self) -> Result<Line, String> {
        let mut expected = self.written()?;
        let has_payload = PAYLOADS.iter().any(|name| expected.contains_key(*name));
        let mut whole = expected.clone();
        whole.remove("window");
        if !has_payload {
            whole.insert("value".into(), Json::Null);
        }
        let spelled = line_of(&Record::parse(Json::Object(whole).to_string().as_bytes())?);
        expected.retain(|name, _| !PAYLOADS.contains(&name.as_str()));
        for (name, part) in spelled {
            if expected.contains_key(&name) || (has_payload && PAYLOADS.contains(&name.as_str())) {
                expected.insert(name, part);
            }
        }
        for (name, text) in [("step", &self.step), ("reason", &self.reason)] {
            expected.extend(text.iter().map(|text| (name.into(), text.as_str().into())));
        }
        Ok(expected)
    }

    fn written(&self) -> Result<Line, String> {
        let millis = |time: &Option<Toml>| {
            time.as_ref().map(|time| time_of(time).map(|time| Json::from(time.0))).transpose()
        };
        let window = match &self.window {
            Some(window) => Some(Json::Object(given([
                ("start", millis(&window.start)?),
                ("end", millis(&window.end)?),
                ("final", window.is_final.map(Into::into)),
            ]))),
            None => None,
        };
        if self.delete && self.value.is_some() {
            return Err("a record with delete = true has no \"value\"".into());
        }
        Ok(given([
            ("key", self.key.as_ref().map(json_of)),
            ("time", millis(&self.time)?),
            ("value", self.value.as_ref().map(json_of).or(self.delete.then_some(Json::Null))),
            ("text", self.text.as_deref().map(Into::into)),
            ("base64", self.base64.as_deref().map(Into::into)),
            ("headers", self.headers.clone().map(|headers| json_of(&Toml::Table(headers)))),
            ("window", window),
        ]))
    }
}

/// A line has exactly one of these.
pub(super) const PAYLOADS: [&str; 3] = ["value", "text", "base64"];

fn given<const N: usize>(parts: [(&str, Option<Json>); N]) -> Line {
    parts.into_iter().filter_map(|(name, part)| Some((name.into(), part?))).collect()
}

pub(super) fn line_of(record: &Record) -> Line {
    let line = serde_json::to_string(&RecordLine::from(record.row())).unwrap_or_default();
    // JSON that is nested too deeply to compare as such is compared as text.
    serde_json::from_str(&line).unwrap_or_else(|_| {
        let mut line = line_of(&Record { value: None, ..record.clone() });
        line.remove("value");
        let text = String::from_utf8_lossy(record.value.as_deref().unwrap_or_default());
        line.insert("text".into(), text.into());
        line
    })
}

fn json_of(value: &Toml) -> Json {
    match value {
        Toml::String(text) => text.as_str().into(),
        Toml::Integer(number) => (*number).into(),
        Toml::Float(number) => (*number).into(),
        Toml::Boolean(flag) => (*flag).into(),
        Toml::Datetime(time) => time.to_string().into(),
        Toml::Array(items) => items.iter().map(json_of).collect(),
        Toml::Table(table) => {
            table.iter().map(|(key, item)| (key.clone(), json_of(item))).collect()
        }
    }
}

/// A value as the command line would give it: text without its quotes.
pub(super) fn text_of(value: &Toml) -> String {
    match json_of(value) {
        Json::String(text) => text,
        other => other.to_string(),
    }
}

pub(super) fn time_of(value: &toml::Value) -> Result<Time, String> {
    let time = TimeReader::MILLIS.read(text_of(value).as_bytes())?;
    if time.is_valid() { Ok(time) } else { Err(format!("{value} is outside the years 1 to 9999")) }
}
