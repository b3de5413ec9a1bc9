//! Reading a record's time or key out of its fields.

mod json;
mod time_format;

use std::borrow::Cow;
use std::fmt;

pub use json::Json;
pub use time_format::{TimeFormat, TimeReader};

use crate::batch::{Row, headers};
use crate::text::{quote, suggest};

/// One place in a record.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    /// A field of the JSON value: its exact name, else a dotted path.
    Value(String),
    Key,
    InKey(String),
    Header(String),
}

/// One place in a record, or several whose texts are joined with spaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    places: Vec<Place>,
}

impl Field {
    /// Reads names such as `timestamp`, `a.b`, `$key`, `$key.id` and `$headers.trace`.
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Field, String> {
        let places: Vec<Place> = names.into_iter().map(Place::parse).collect::<Result<_, _>>()?;
        if places.is_empty() {
            return Err("name at least one field".into());
        }
        Ok(Field { places })
    }

    /// The fields of the value that it names.
    pub fn value_names(&self) -> impl Iterator<Item = &str> {
        self.places.iter().filter_map(|place| match place {
            Place::Value(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether this is the record's key as it is.
    pub(crate) fn is_whole_key(&self) -> bool {
        self.places == [Place::Key]
    }

    /// The field's text, unquoted; or why there is none, worded to follow "the time" or "the key".
    #[inline(always)]
    pub fn text<'a>(&self, row: &Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        if let [only] = &self.places[..] {
            return only.text(row);
        }
        let texts: Result<Vec<_>, _> = self.places.iter().map(|place| place.text(row)).collect();
        Ok(Cow::Owned(texts?.join(&b' ')))
    }
}

impl Place {
    fn parse(name: &str) -> Result<Place, String> {
        match name.split_once('.') {
            _ if name.is_empty() => Err("a field's name cannot be empty".into()),
            _ if name == "$key" => Ok(Place::Key),
            _ if name == "$headers" => Err("name a header, as in \"$headers.NAME\"".into()),
            Some(("$key", path)) => Ok(Place::InKey(path.into())),
            Some(("$headers", header)) => Ok(Place::Header(header.into())),
            _ => Ok(Place::Value(name.into())),
        }
    }

    #[inline(always)]
    fn text<'a>(&self, row: &Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        let found = match self {
            Place::Value(path) => text_at(row.value, path, "value"),
            Place::InKey(path) => text_at(row.key, path, "key"),
            Place::Key => row.key.map(Cow::Borrowed).ok_or_else(|| "is null".into()),
            Place::Header(name) => headers::last(row.headers, name)
                .map(Cow::Borrowed)
                .ok_or_else(|| "is missing".into()),
        };
        found.map_err(|problem| format!("field {self} {problem}"))
    }
}

#[inline(always)]
fn text_at<'a>(
    document: Option<&'a [u8]>,
    path: &str,
    part: &str,
) -> Result<Cow<'a, [u8]>, String> {
    let document = document.ok_or_else(|| format!("is missing, as the record's {part} is null"))?;
    let found = find(document, path)?;
    if found.is_null() {
        return Err("is null".into());
    }
    found.text().ok_or_else(|| format!("is not a valid JSON string: {}", quote(found.raw())))
}

/// The JSON at `path`, or why there is none, worded to follow the field's name.
#[inline(always)]
pub(crate) fn find<'a>(document: &'a [u8], path: &str) -> Result<Json<'a>, String> {
    match json::find(document, path) {
        Ok(Some(found)) => Ok(found),
        not_found => Err(explain(document, path, not_found.err())),
    }
}

#[cold]
fn explain(document: &[u8], path: &str, problem: Option<json::Unreadable>) -> String {
    if let Some(problem) = problem {
        return format!("cannot be read from {}: {problem}", quote(document));
    }
    let names = json::member_names(document);
    let hint = suggest(path, names.iter().map(String::as_str).filter(|name| *name != path));
    format!("is missing from {}{hint}", quote(document))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Value(path) => write!(f, "{path:?}"),
            Place::Key => f.write_str("\"$key\""),
            Place::InKey(path) => write!(f, "{:?}", format!("$key.{path}")),
            Place::Header(name) => write!(f, "{:?}", format!("$headers.{name}")),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.places.iter().map(Place::to_string).collect();
        f.write_str(&names.join(" + "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(names: &[&str]) -> Result<String, String> {
        let mut packed = Vec::new();
        headers::push(&mut packed, b"trace", Some(b"first"));
        headers::push(&mut packed, b"trace", Some(b"last"));
        let row = Row {
            key: Some(br#"{"id":42}"#),
            value: Some(br#"{"a":{"b":1},"a.b":2,"c":{"d":"x\u00e9"},"n":"42","none":null}"#),
            headers: &packed,
            ..Row::default()
        };
        let text = Field::parse(names.iter().copied())?.text(&row)?;
        Ok(String::from_utf8(text.into_owned()).unwrap())
    }

    #[test]
    fn every_place_can_be_named() {
        assert_eq!(read(&["a.b"]).unwrap(), "2", "an exact name wins over a path");
        assert_eq!(read(&["c.d"]).unwrap(), "xé");
        assert_eq!(read(&["$key"]).unwrap(), r#"{"id":42}"#);
        assert_eq!(read(&["$key.id"]), read(&["n"]), "42 and \"42\" are one key");
        assert_eq!(read(&["$headers.trace", "n"]).unwrap(), "last 42");
    }

    #[test]
    fn a_field_that_is_not_there_is_named() {
        assert_eq!(read(&["none"]).unwrap_err(), "field \"none\" is null");
        assert_eq!(read(&["$headers.x"]).unwrap_err(), "field \"$headers.x\" is missing");
        assert!(read(&["N"]).unwrap_err().ends_with("did you mean \"n\"?"));
    }
}
