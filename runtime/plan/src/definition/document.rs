//! TOML and JSON as one tree whose values know their lines.

use brooklet_record::limits::{PIPELINE_FILE_BYTES, PIPELINE_FILE_NESTING};
use brooklet_record::text;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Problems;

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) line: u32,
    pub(super) value: Value,
    /// The line and column of a text's first character, if the file has that text letter for letter.
    pub(super) text_start: Option<(u32, u32)>,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Scalar(serde_json::Value),
    List(Vec<Item>),
    Table(Vec<(String, Item)>),
    /// Something that has been reported already, and should cause no second message.
    Broken,
}

impl Item {
    pub(super) fn new(line: u32, value: Value) -> Item {
        Item { line, value, text_start: None }
    }

    pub(super) fn scalar(&self) -> &serde_json::Value {
        match &self.value {
            Value::Scalar(scalar) => scalar,
            _ => &serde_json::Value::Null,
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        match &self.value {
            Value::Scalar(_) | Value::Table(_) => false,
            Value::List(items) => items.iter().any(Item::is_broken),
            Value::Broken => true,
        }
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::List(items) => items.iter().map(Item::to_json).collect(),
            Value::Table(entries) => {
                entries.iter().map(|(k, item)| (k.clone(), item.to_json())).collect()
            }
            Value::Scalar(_) | Value::Broken => self.scalar().clone(),
        }
    }

    /// How a message refers to this when it is of the wrong type.
    pub(super) fn describe(&self) -> String {
        match &self.value {
            Value::Scalar(serde_json::Value::String(text)) => text::quote(text.as_bytes()),
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
            Value::Scalar(_) | Value::Broken => self.scalar().to_string(),
        }
    }
}

pub(super) fn parse(text: &str, syntax: Syntax, problems: &mut Problems) -> Item {
    let text = text.trim_start_matches('\u{feff}');
    if text.len() > PIPELINE_FILE_BYTES.get() {
        let problem = format!(
            "the file has {} bytes, past the limit of {PIPELINE_FILE_BYTES}; split it, or raise {}",
            text.len(),
            PIPELINE_FILE_BYTES.flag()
        );
        problems.add(1, problem);
        return Item::new(1, Value::Broken);
    }
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut builder = Builder { text, line_ends, problems };
    match syntax {
        Syntax::Toml => match DeTable::parse_recoverable(text) {
            (table, errors) if errors.is_empty() => {
                Item::new(1, builder.toml_table(table.get_ref(), 1))
            }
            (_, errors) => {
                for error in errors {
                    let line = builder.line_at(error.span().map_or(0, |span| span.start));
                    builder.broken(line, format!("invalid TOML: {}", error.message().trim()));
                }
                Item::new(1, Value::Broken)
            }
        },
        Syntax::Json => match serde_json::from_str(text) {
            Ok(raw) => builder.json(raw, 0),
            Err(error) => {
                builder.broken(error.line().max(1) as u32, format!("invalid JSON: {error}"))
            }
        },
    }
}

struct Builder<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    problems: &'a mut Problems,
}

impl Builder<'_> {
    fn line_at(&self, offset: usize) -> u32 {
        self.line_ends.partition_point(|end| *end < offset) as u32 + 1
    }

    fn start_of(&self, text: &str, span: std::ops::Range<usize>) -> Option<(u32, u32)> {
        let written = self.text.get(span.clone())?;
        let quotes =
            if written.len() >= 6 && written.get(..1) == written.get(1..2) { 3 } else { 1 };
        let inside = written.get(quotes..written.len() - quotes)?;
        let own = inside.strip_prefix("\r\n").or(inside.strip_prefix('\n')).unwrap_or(inside);
        let offset = span.end - quotes - own.len();
        let line = self.line_at(offset);
        let line_start =
            (line as usize).checked_sub(2).map_or(0, |before| self.line_ends[before] + 1);
        // Counting along a very long line, for each of its texts, would take too long.
        let before = self.text.get(line_start..offset).filter(|before| before.len() < 1000)?;
        own.lines().eq(text.lines()).then(|| (line, before.chars().count() as u32 + 1))
    }

    fn broken(&mut self, line: u32, message: String) -> Item {
        self.problems.add(line, message);
        Item::new(line, Value::Broken)
    }

    fn too_deep(&mut self, line: u32) -> Item {
        let problem = format!(
            "values nest deeper than the limit of {PIPELINE_FILE_NESTING} levels; flatten them, \
             or raise {}",
            PIPELINE_FILE_NESTING.flag()
        );
        self.broken(line, problem)
    }

    fn toml_table(&mut self, table: &DeTable<'_>, depth: usize) -> Value {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entry = |(key, value): (&Spanned<toml::de::DeString<'_>>, _)| {
            (key.get_ref().to_string(), self.toml(value, self.line_at(key.span().start), depth))
        };
        Value::Table(entries.into_iter().map(entry).collect())
    }

    fn toml(&mut self, value: &Spanned<DeValue<'_>>, line: u32, depth: usize) -> Item {
        let scalar = match value.get_ref() {
            DeValue::Array(_) | DeValue::Table(_) if depth == PIPELINE_FILE_NESTING.get() => {
                return self.too_deep(line);
            }
            DeValue::Array(items) => {
                let items = items.iter().map(|item| self.toml(item, line, depth + 1));
                return Item::new(line, Value::List(items.collect()));
            }
            DeValue::Table(table) => {
                return Item::new(line, self.toml_table(table, depth + 1));
            }
            DeValue::String(text) => {
                let text_start = self.start_of(text, value.span());
                return Item { line, value: Value::Scalar(text.as_ref().into()), text_start };
            }
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
            DeValue::Integer(n) => i64::from_str_radix(n.as_str(), n.radix()).ok().map(Into::into),
            DeValue::Float(n) => {
                n.as_str().parse().ok().filter(|n: &f64| n.is_finite()).map(Into::into)
            }
        };
        match scalar {
            Some(scalar) => Item::new(line, Value::Scalar(scalar)),
            None => self.broken(line, "the number is out of range".into()),
        }
    }

    fn json(&mut self, raw: &RawValue, depth: usize) -> Item {
        let raw = raw.get();
        let line = self.line_at(raw.as_ptr().addr() - self.text.as_ptr().addr());
        let value = match raw.as_bytes().first() {
            Some(b'[' | b'{') if depth == PIPELINE_FILE_NESTING.get() => {
                return self.too_deep(line);
            }
            Some(b'[') => serde_json::from_str(raw).map(|items: Vec<&RawValue>| {
                Value::List(items.into_iter().map(|item| self.json(item, depth + 1)).collect())
            }),
            Some(b'{') => serde_json::from_str(raw).map(|Members(members)| {
                let mut seen = std::collections::BTreeSet::new();
                let mut entries = Vec::new();
                for (key, raw) in members {
                    let item = self.json(raw, depth + 1);
                    if seen.insert(key.clone()) {
                        entries.push((key, item));
                    } else {
                        self.broken(
                            item.line,
                            format!("{} is given twice", text::quote(key.as_bytes())),
                        );
                    }
                }
                Value::Table(entries)
            }),
            _ => serde_json::from_str(raw).map(Value::Scalar),
        };
        match value {
            Ok(value) => Item::new(line, value),
            Err(error) => self.broken(line, format!("invalid JSON: {error}")),
        }
    }
}

/// A JSON object's members in their order, duplicates included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    Toml,
    Json,
}
