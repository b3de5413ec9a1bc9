//! Reading one table of a pipeline file, key by key, reporting every mistake and going on.

use std::collections::BTreeMap;

use brooklet_record::fields::Field;
use brooklet_record::limits::DURATION;
use brooklet_record::text::{quote, suggest};
use brooklet_record::time::Span;
use brooklet_sql::Mistake;

use super::document::{self, Item, Value};
use super::{Problems, Syntax};

/// Where a source, step or sink stands in its file, for messages about it.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileLocation {
    /// Such as `step "per_second": `; empty at the top level.
    prefix: String,
    line: u32,
    key_lines: BTreeMap<String, u32>,
    text_starts: BTreeMap<String, (u32, u32)>,
}

impl FileLocation {
    pub(crate) fn has(&self, key: &str) -> bool {
        self.key_lines.contains_key(key)
    }

    /// Reports `message` on the line of `key`, or else of the table.
    pub(crate) fn report(
        &self,
        problems: &mut Problems,
        key: &str,
        message: impl std::fmt::Display,
    ) {
        let line = self.key_lines.get(key).copied().unwrap_or(self.line);
        problems.add(line, format!("{}{message}", self.prefix));
    }

    /// Reports a mistake in the clause under `key`, at its place in the file.
    pub(crate) fn report_in_text(&self, problems: &mut Problems, key: &str, mistake: Mistake) {
        let Mistake { line, column, message } = mistake;
        let Some((first_line, first_column)) = self.text_starts.get(key) else {
            let message =
                format!("{key}, at line {line} and column {column} of its text: {message}");
            return self.report(problems, key, message);
        };
        let column = if line == 1 { first_column + column - 1 } else { column };
        let message = format!("{}{key}, at column {column}: {message}", self.prefix);
        problems.add(first_line + line - 1, message);
    }
}

pub(super) struct Table<'a> {
    entries: &'a [(String, Item)],
    known: Vec<&'static str>,
    pub(super) location: FileLocation,
    pub(super) problems: &'a mut Problems,
}

impl<'a> Table<'a> {
    /// `owner` names the table in messages, and is empty for the file itself.
    pub(super) fn open(
        item: &'a Item,
        owner: &str,
        problems: &'a mut Problems,
    ) -> Option<Table<'a>> {
        let Value::Table(entries) = &item.value else {
            if !item.is_broken() {
                let owner = if owner.is_empty() { "the file" } else { owner };
                problems
                    .add(item.line, format!("{owner} must be a table, not {}", item.describe()));
            }
            return None;
        };
        let location = FileLocation {
            prefix: if owner.is_empty() { String::new() } else { format!("{owner}: ") },
            line: item.line,
            key_lines: entries.iter().map(|(key, item)| (key.clone(), item.line)).collect(),
            text_starts: entries
                .iter()
                .filter_map(|(key, it)| Some((key.clone(), it.text_start?)))
                .collect(),
        };
        Some(Table { entries, known: Vec::new(), location, problems })
    }

    pub(super) fn report(&mut self, key: &str, message: impl std::fmt::Display) {
        self.location.report(self.problems, key, message);
    }

    pub(super) fn item(&mut self, key: &'static str) -> Option<&'a Item> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        let (_, item) = self.entries.iter().find(|(name, _)| name == key)?;
        (!item.is_broken()).then_some(item)
    }

    /// The value of `key`, or none if it is absent or wrong.
    pub(super) fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a Item) -> Result<T, String>,
    ) -> Option<T> {
        read(self.item(key)?).map_err(|problem| self.report(key, format!("{key}: {problem}"))).ok()
    }

    pub(super) fn require<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a Item) -> Result<T, String>,
    ) -> Option<T> {
        if !self.location.has(key) {
            self.report(key, format!("{key:?} is missing"));
        }
        self.get(key, read)
    }

    /// The entries of the table under `key`, whose own keys are names that the user chose.
    pub(super) fn named(&mut self, key: &'static str) -> &'a [(String, Item)] {
        self.get(key, entries).unwrap_or_default()
    }

    /// Reads a table inside this one.
    pub(super) fn nested<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Table<'_>) -> Option<T>,
    ) -> Option<T> {
        let owner = format!("{}{key}", self.location.prefix);
        let mut table = Table::open(self.item(key)?, &owner, self.problems)?;
        let value = read(&mut table);
        table.close();
        value
    }

    /// Reports the keys that nothing asked for.
    pub(super) fn close(mut self) -> FileLocation {
        for (key, _) in self.entries {
            if !self.known.contains(&key.as_str()) {
                let hint = suggest(key, self.known.iter().copied());
                self.report(key, format!("unknown key {}{hint}", quote(key.as_bytes())));
            }
        }
        self.location
    }
}

fn expected<T>(what: &str, item: &Item) -> Result<T, String> {
    Err(format!("expected {what}, found {}", item.describe()))
}

pub(super) fn entries(item: &Item) -> Result<&[(String, Item)], String> {
    match &item.value {
        Value::Table(entries) => Ok(entries),
        _ => expected("a table", item),
    }
}

pub(super) fn text(item: &Item) -> Result<&str, String> {
    item.scalar().as_str().map_or_else(|| expected("text", item), Ok)
}

/// One text, or a list of them.
pub(super) fn texts(item: &Item) -> Result<Vec<&str>, String> {
    match &item.value {
        Value::List(items) if items.is_empty() => Err("the list is empty".into()),
        Value::List(items) => items.iter().map(text).collect(),
        _ => Ok(vec![text(item)?]),
    }
}

pub(super) fn flag(item: &Item) -> Result<bool, String> {
    item.scalar().as_bool().map_or_else(|| expected("true or false", item), Ok)
}

pub(super) fn count(item: &Item, most: u32) -> Result<u32, String> {
    let number = item.scalar().as_u64().and_then(|number| u32::try_from(number).ok());
    number.filter(|number| (1..=most).contains(number)).map_or_else(
        || expected(&format!("a whole number from 1 to the limit of {most}"), item),
        Ok,
    )
}

pub(super) fn span(item: &Item) -> Result<Span, String> {
    let Some(text) = item.scalar().as_str() else {
        return expected("a duration such as \"30s\"", item);
    };
    let span: Span = text.parse()?;
    if span > DURATION.get() {
        let flag = DURATION.flag();
        return Err(format!("{span} is past the limit of {DURATION}; shorten it, or raise {flag}"));
    }
    Ok(span)
}

pub(super) fn positive_span(item: &Item) -> Result<Span, String> {
    Some(span(item)?)
        .filter(|span| *span > Span::ZERO)
        .ok_or_else(|| "must be longer than 0".into())
}

pub(super) fn field(item: &Item) -> Result<Field, String> {
    Field::parse(texts(item)?)
}

pub(super) fn params(item: &Item) -> Result<serde_json::Value, String> {
    entries(item).map(|_| item.to_json())
}

pub(super) fn choice<T: Copy>(item: &Item, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = text(item)?;
    choices.iter().find(|(name, _)| *name == chosen).map(|(_, value)| *value).ok_or_else(|| {
        let hint = suggest(chosen, choices.iter().map(|(name, _)| *name));
        format!("unknown value {}{hint}", item.describe())
    })
}

/// Reads a table that stands alone, as the REST API takes windows and topics.
pub(super) fn read_json_table<T>(
    text: &str,
    owner: &str,
    read: impl FnOnce(&mut Table<'_>) -> Option<T>,
) -> Result<T, Problems> {
    let mut problems = Problems::default();
    let root = document::parse(text, Syntax::Json, &mut problems);
    let value = Table::open(&root, owner, &mut problems).and_then(|mut table| {
        let value = read(&mut table);
        table.close();
        value
    });
    value.filter(|_| problems.is_empty()).ok_or(problems)
}
