//! The parameter that names a field.

use brooklet_json::{Json, Path};
use brooklet_sdk::json;
use brooklet_sdk::prelude::*;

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
    /// None if it is null or absent.
    pub(crate) fn find<'a>(&self, document: &'a str) -> Result<Option<Json<'a>>> {
        // The search stops at the field, and a record that is broken further on must not pass.
        json::from_str::<IgnoredAny>(document)
            .map_err(|error| format!("the value is not valid JSON: {error}"))?;
        let found = Path { name: &self.0, max_depth: usize::MAX }.find(document.as_bytes());
        let found = found.map_err(|problem| format!("the value cannot be read: {problem}"))?;
        Ok(found.filter(|found| !found.is_null()))
    }

    /// None if it is null or absent.
    pub(crate) fn number(&self, document: &str) -> Result<Option<Number>> {
        self.find(document)?.map(|json| self.read_number(json)).transpose()
    }

    /// A number in quotes counts.
    pub(crate) fn read_number(&self, json: Json<'_>) -> Result<Number> {
        Number::parse(str::from_utf8(&json.text()?)?).ok_or_else(|| {
            let written = String::from_utf8_lossy(json.raw());
            format!("the field {:?} is not a number: {written}", self.0).into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_document_must_be_an_object() {
        for document in [r#"{"a": 1, "b"#, r#"{"a": 1} x"#, "[1]", ""] {
            assert!(Field("a".into()).find(document).is_err(), "{document}");
        }
    }
}
