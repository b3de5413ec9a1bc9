//! The field scanner finds what serde_json does in any valid JSON, and survives anything else.
//!
//! The input's first line is the field's name, and the rest is the record's value.

#![no_main]

use std::fmt;

use brooklet_record::batch::Row;
use brooklet_record::fields::{Field, Spelling};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members in order, with any repeated names.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// The first member or the element called `path`, else the value that its dots lead to.
fn find<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let member = |wanted: &str| match serde_json::from_str(json) {
        Ok(Members(members)) => members.iter().find(|(name, _)| name == wanted).map(|m| m.1.get()),
        Err(_) => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            elements.get(wanted.parse::<usize>().ok()?).map(|element| element.get())
        }
    };
    member(path).or_else(|| path.split_once('.').and_then(|(head, rest)| find(member(head)?, rest)))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(2, |byte| *byte == b'\n');
    let (Some(Ok(name)), Some(value)) = (lines.next().map(str::from_utf8), lines.next()) else {
        return;
    };
    let Ok(field) = Field::parse([name]) else { return };
    let row = Row { key: Some(value), value: Some(value), headers: value, ..Row::default() };
    let found = field.key(&row, Spelling::AsWritten);
    drop(field.key(&row, Spelling::Canonical));

    // serde_json's limit on nesting is one below the scanner's.
    let is_valid = serde_json::from_slice::<serde_json::Value>(value).is_ok();
    if let (true, Some(path), Ok(json)) =
        (is_valid, field.value_names().next(), str::from_utf8(value))
    {
        let expected = find(json, path).filter(|raw| *raw != "null");
        let expected = expected.map(|raw| serde_json::from_str(raw).unwrap_or(String::from(raw)));
        assert_eq!(found.as_deref().ok(), expected.as_deref().map(str::as_bytes), "{found:?}");
    }
});
