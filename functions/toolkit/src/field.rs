//! Finds one field of a JSON object without building the rest.

use std::fmt;

use brooklet_sdk::json::{self, Raw};
use brooklet_sdk::prelude::*;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

/// A member's exact name, else a dotted path, as in a pipeline's `time` and `key`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Field {
    name: String,
    /// Saves most records the search for a dot.
    is_dotted: bool,
}

impl TryFrom<String> for Field {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Field, &'static str> {
        if name.is_empty() {
            return Err("a field's name cannot be empty");
        }
        Ok(Field { is_dotted: name.contains('.'), name })
    }
}

impl Field {
    /// The field's JSON text; none if it is null or absent.
    pub(crate) fn find<'a>(&self, document: &'a str) -> Result<Option<&'a str>> {
        let (mut object, mut path) = (document, self.name.as_str());
        loop {
            let (head, rest) = self.is_dotted.then(|| path.split_once('.')).flatten().unzip();
            let found = json::from_seed(Members { names: [Some(path), head] }, object)
                .map_err(|error| format!("the value is not a valid JSON object: {error}"))?;
            match (found, rest) {
                ([Some(exact), _], _) => return Ok(Some(exact).filter(|text| *text != "null")),
                ([None, Some(inner)], Some(rest)) if inner.starts_with('{') => {
                    (object, path) = (inner, rest)
                }
                _ => return Ok(None),
            }
        }
    }

    /// The field's number; none if it is null or absent.
    pub(crate) fn number(&self, document: &str) -> Result<Option<f64>> {
        self.find(document)?.map(|json| self.read_number(json)).transpose()
    }

    pub(crate) fn read_number(&self, json: &str) -> Result<f64> {
        // It is JSON, so none of the other spellings that `parse` takes can come here.
        match json.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number),
            _ => bail!("the field {:?} is not a number: {json}", self.name),
        }
    }
}

/// Gives the text of the first member of each name.
#[derive(Clone)]
struct Members<'n> {
    names: [Option<&'n str>; 2],
}

impl<'de> DeserializeSeed<'de> for Members<'_> {
    type Value = [Option<&'de str>; 2];

    fn deserialize<D: Deserializer<'de>>(self, object: D) -> Result<Self::Value, D::Error> {
        // A struct's names are all text, which lets the SDK read it the quick way.
        object.deserialize_struct("Members", &[], self)
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = [Option<&'de str>; 2];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = [None; 2];
        while let Some(position) = members.next_key_seed(PositionIn(&self.names))? {
            match position.filter(|position| found[*position].is_none()) {
                Some(position) => found[position] = Some(members.next_value::<Raw>()?.get()),
                None => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }
}

/// Reads a member's name as its place in a list, without copying it.
struct PositionIn<'n>(&'n [Option<&'n str>]);

impl<'de> DeserializeSeed<'de> for PositionIn<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, name: D) -> Result<Option<usize>, D::Error> {
        name.deserialize_str(self)
    }
}

impl Visitor<'_> for PositionIn<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Option<usize>, E> {
        Ok(self.0.iter().position(|wanted| *wanted == Some(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(name: &str) -> Field {
        name.to_owned().try_into().unwrap()
    }

    #[test]
    fn an_exact_name_wins_over_a_path() {
        let document = r#"{"a": {"b": 1, "c": {"d.e": 3}}, "a.b": 2, "\u006e": null, "s": "x"}"#;
        let find = |name: &str| field(name).find(document).unwrap();
        assert_eq!(
            [find("a.b"), find("a.c.d.e"), find("s")],
            [Some("2"), Some("3"), Some("\"x\"")]
        );
        assert_eq!([find("n"), find("s.t"), find("b")], [None; 3]);
    }

    #[test]
    fn the_whole_document_must_be_an_object() {
        for document in [r#"{"a": 1, "b"#, r#"{"a": 1} x"#, "[1]", ""] {
            assert!(field("a").find(document).is_err(), "{document}");
        }
    }
}
