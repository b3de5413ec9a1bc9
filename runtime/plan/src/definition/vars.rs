//! `${name}` in a string, from `[vars]` and `--var`.

use std::collections::BTreeMap;

use brooklet_record::limits::PIPELINE_FILE_BYTES;
use brooklet_record::text::{quote, suggest};
use serde_json::Value as Json;

use super::document::{Item, Value};
use super::{Problems, secrets};

/// Takes `[vars]` out of `root`, and replaces every reference in the rest.
pub(super) fn substitute(
    root: &mut Item,
    overrides: &BTreeMap<String, String>,
    problems: &mut Problems,
) {
    let Value::Table(entries) = &mut root.value else { return };
    let mut values = BTreeMap::new();
    for (_, vars) in entries.extract_if(.., |(key, _)| key == "vars") {
        match vars.value {
            Value::Table(vars) => values.extend(vars),
            _ => problems
                .add(vars.line, format!("\"vars\" must be a table, not {}", vars.describe())),
        }
    }
    let mut unused: Vec<&str> = Vec::new();
    let declared: Vec<String> = values.keys().cloned().collect();
    for (name, text) in overrides {
        // The command line has only text. It stays text if the file's own value is.
        let is_text = values.get(name).is_some_and(|item: &Item| item.scalar().is_string());
        let typed = serde_json::from_str(text)
            .ok()
            .filter(|json: &Json| !is_text && (json.is_number() || json.is_boolean()));
        let value = Value::Scalar(typed.unwrap_or_else(|| text.as_str().into()));
        if values.insert(name.clone(), Item::new(1, value)).is_none() {
            unused.push(name);
        }
    }
    let mut vars = Vars { values, unused, room: PIPELINE_FILE_BYTES.get() };
    vars.visit(root, Place::Top, problems);
    for name in vars.unused {
        let hint = suggest(name, declared.iter().map(String::as_str));
        problems.add(1, format!("the file has no variable {}{hint}", quote(name.as_bytes())));
    }
}

struct Vars<'a> {
    values: BTreeMap<String, Item>,
    /// Overrides that the file neither declares nor uses: most likely misspelt.
    unused: Vec<&'a str>,
    /// What substitutions may still add, so that a small file cannot expand without bound.
    room: usize,
}

/// How far an item is on the way to some `params`, where alone a secret may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    Steps,
    Step,
    Params,
    Elsewhere,
}

impl Place {
    fn under(self, key: &str) -> Place {
        match (self, key) {
            (Place::Top, "sources" | "steps") => Place::Steps,
            (Place::Steps, _) => Place::Step,
            (Place::Step, "params") | (Place::Params, _) => Place::Params,
            _ => Place::Elsewhere,
        }
    }
}

impl Vars<'_> {
    fn visit(&mut self, item: &mut Item, place: Place, problems: &mut Problems) {
        let line = item.line;
        match &mut item.value {
            Value::List(items) => {
                items.iter_mut().for_each(|item| self.visit(item, place, problems))
            }
            Value::Table(entries) => {
                for (key, item) in entries {
                    match self.expand(key, Place::Elsewhere) {
                        Ok(pieces) => *key = pieces.concat(),
                        Err(message) => problems.add(item.line, message),
                    }
                    self.visit(item, place.under(key), problems);
                }
            }
            Value::Scalar(Json::String(text)) => {
                item.text_start = item.text_start.filter(|_| !text.contains("${"));
                let whole = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
                let value = match whole
                    .filter(|name| !name.contains('}') && !name.starts_with(secrets::PREFIX))
                {
                    Some(name) => self.look_up(name).map(|item| item.value),
                    None => {
                        self.expand(text, place).map(|pieces| Value::Scalar(secrets::hold(pieces)))
                    }
                };
                item.value = value.unwrap_or_else(|message| {
                    problems.add(line, message);
                    Value::Broken
                });
            }
            Value::Scalar(_) | Value::Broken => {}
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Item, String> {
        self.unused.retain(|unused| *unused != name);
        let item = self.values.get(name).ok_or_else(|| {
            let hint = suggest(name, self.values.keys().map(String::as_str));
            format!(
                "the variable {} is not set under [vars] or with --var{hint}",
                quote(name.as_bytes())
            )
        })?;
        let text = if self.room > 0 { item.to_json().to_string() } else { String::new() };
        // It would be taken as it is written, and the function would get the reference for its secret.
        if text.contains(&format!("${{{}", secrets::PREFIX)) {
            return Err(format!(
                "the variable {name:?} refers to a secret; write that in \"params\" itself"
            ));
        }
        self.room = self.room.saturating_sub(text.len());
        if self.room == 0 {
            return Err(format!(
                "variables add more than the limit of {PIPELINE_FILE_BYTES}; use fewer, or raise {}",
                PIPELINE_FILE_BYTES.flag()
            ));
        }
        Ok(item.clone())
    }

    /// Gives text and the names of secrets by turns.
    fn expand(&mut self, mut text: &str, place: Place) -> Result<Vec<String>, String> {
        let (mut pieces, mut expanded) = (Vec::new(), String::new());
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let (name, rest) = after.split_once('}').ok_or(
                "\"${\" has no closing \"}\"; write \"$${\" for the characters themselves",
            )?;
            expanded.push_str(before);
            text = rest;
            if let Some(secret) = name.strip_prefix(secrets::PREFIX) {
                if place != Place::Params {
                    return Err("a secret may stand only in a value of \"params\"".into());
                }
                secrets::check_name(secret)?;
                pieces.extend([std::mem::take(&mut expanded), secret.into()]);
                continue;
            }
            match self.look_up(name)?.value {
                Value::Scalar(Json::String(value)) => expanded.push_str(&value),
                Value::Scalar(value) => expanded.push_str(&value.to_string()),
                _ => {
                    return Err(format!(
                        "the variable {name:?} is a list or a table, so not part of a text"
                    ));
                }
            }
        }
        pieces.push(expanded + text);
        Ok(pieces)
    }
}
