//! The parameter that names a field.

use std::fmt;

use brooklet_json::{Json, Path};
use brooklet_sdk::json::{self, Raw};
use brooklet_sdk::prelude::*;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::number::Number;

/// A member's exact name, else a dotted path, as in a pipeline's `time` and `key`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Field(String);

impl TryFrom<String> for Field {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Field, &'static str> {
        if name.is_empty() { Err("a field's name cannot be empty") } else { Ok(Field(name)) }
    }
}

impl Field {
    /// Its value as it is written. None if it is null or absent.
    pub(crate) fn find<'a>(&self, document: &'a str) -> Result<Option<&'a str>> {
        let found = match json::from_seed(Member(&self.0), document) {
            Ok(Some(value)) => Some(value.get()),
            Ok(None) => self.follow(document)?,
            Err(_) => {
                // A path stops at the field, and a record that is broken further on must not pass.
                json::from_str::<IgnoredAny>(document)
                    .map_err(|error| format!("the value is not valid JSON: {error}"))?;
                self.follow(document)?
            }
        };
        Ok(found.filter(|found| *found != "null"))
    }

    fn follow<'a>(&self, document: &'a str) -> Result<Option<&'a str>> {
        let found = Path { name: &self.0, max_depth: usize::MAX }.find(document.as_bytes());
        let found = found.map_err(|problem| format!("the value cannot be read: {problem}"))?;
        Ok(found.map(|found| str::from_utf8(found.raw())).transpose()?)
    }

    /// None if it is null or absent.
    pub(crate) fn number(&self, document: &str) -> Result<Option<Number>> {
        self.find(document)?.map(|written| self.read_number(written)).transpose()
    }

    /// A number in quotes counts.
    pub(crate) fn read_number(&self, written: &str) -> Result<Number> {
        let number = match written.starts_with('"') {
            true => Number::parse(str::from_utf8(&Json::parse(written.as_bytes())?.text()?)?),
            false => Number::parse(written),
        };
        number.ok_or_else(|| format!("the field {:?} is not a number: {written}", self.0).into())
    }
}

/// Finds an object's first member of a name, and checks the rest in the same pass.
#[derive(Clone)]
struct Member<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Member<'_> {
    type Value = Option<Raw<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_struct("", &[], self)
    }
}

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<Raw<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(name) = members.next_key::<&str>()? {
            match found {
                None if name == self.0 => found = Some(members.next_value()?),
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_of_a_name_is_found_however_it_is_spelt_or_reached() {
        for (name, document) in [
            ("a", r#"{"b": {"a": 2}, "a": [1], "a": 3}"#),
            ("a", r#"{"\u0061": [1], "a": 3}"#),
            ("a.b", r#"{"a": {"b": [1]}}"#),
            ("a.b", r#"{"a": {"b": 2}, "a.b": [1]}"#),
            ("1", "[0, [1]]"),
        ] {
            assert_eq!(Field(name.into()).find(document).unwrap(), Some("[1]"), "{document}");
        }
    }

    #[test]
    fn the_whole_document_must_be_an_object() {
        for document in [r#"{"a": 1, "b"#, r#"{"a": 1} x"#, "[1]", ""] {
            assert!(Field("a".into()).find(document).is_err(), "{document}");
        }
    }
}
