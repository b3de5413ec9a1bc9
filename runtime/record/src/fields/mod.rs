//! Reading a record's time or key out of its fields.

mod envelope;
mod locator;
mod row_id;
mod time_format;
pub mod tuple;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::envelope::Envelope;
pub use self::locator::Lack;
pub use self::locator::{Cause, Found, Locator, find, suggest_field};
pub use self::row_id::row_id;
pub use self::time_format::Reading;
pub use self::time_format::{TimeFormat, TimeReader, Written, Zone};
use crate::batch::Row;

/// One place in a record, or several that make one time or key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Field {
    locators: Vec<Locator>,
}

/// How a number, an object or an array becomes a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spelling {
    /// Equal JSON is one key.
    #[default]
    Canonical,
    /// For state of format 1 that lies under keys such as `42.0`, and would not be found again.
    AsWritten,
}

impl Field {
    /// Reads names such as `timestamp`, `items.0.sku`, `$key`, `$key.id` and `$headers.trace`.
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Field, String> {
        let locators: Vec<Locator> =
            names.into_iter().map(Locator::parse).collect::<Result<_, _>>()?;
        if locators.is_empty() {
            return Err("name at least one field".into());
        }
        Ok(Field { locators })
    }

    /// The fields of the value that it names.
    pub fn value_names(&self) -> impl Iterator<Item = &str> {
        self.locators.iter().filter_map(|locator| match locator {
            Locator::Value(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn part_count(&self) -> usize {
        self.locators.len()
    }

    /// Whether this is the record's key as it is.
    pub fn is_whole_key(&self) -> bool {
        self.locators == [Locator::Key]
    }

    /// The key that it gives a record.
    #[inline(always)]
    pub fn key<'a>(&'a self, row: &Row<'a>, spelling: Spelling) -> Result<Cow<'a, [u8]>, Lack<'a>> {
        self.key_by(spelling, |_, locator| match locator {
            Locator::Value(path) if row.value.is_none() => {
                locator.look_in_key(row, path).ok_or(locator.lack(None, Cause::Missing))
            }
            _ => locator.look(row),
        })
    }

    /// The key made of what `look` finds for each locator, which it is given with its index.
    #[inline(always)]
    pub fn key_by<'a>(
        &'a self,
        spelling: Spelling,
        mut look: impl FnMut(usize, &'a Locator) -> Result<Found<'a>, Lack<'a>>,
    ) -> Result<Cow<'a, [u8]>, Lack<'a>> {
        if let [only] = &self.locators[..] {
            return text_of(only, look(0, only)?, spelling);
        }
        let part = |(index, locator)| text_of(locator, look(index, locator)?, spelling);
        let parts: Result<Vec<_>, _> = self.locators.iter().enumerate().map(part).collect();
        Ok(tuple::spell(&parts?).into())
    }

    /// The texts of what `look` finds, unquoted and joined by spaces, as a date and a time are.
    #[inline(always)]
    pub fn text_by<'a>(
        &'a self,
        look: impl Fn(&'a Locator) -> Result<Found<'a>, Lack<'a>>,
    ) -> Result<Cow<'a, [u8]>, Lack<'a>> {
        if let [only] = &self.locators[..] {
            return text_of(only, look(only)?, Spelling::AsWritten);
        }
        let part = |locator| text_of(locator, look(locator)?, Spelling::AsWritten);
        let parts: Result<Vec<_>, _> = self.locators.iter().map(part).collect();
        Ok(parts?.join(&b' ').into())
    }
}

#[inline(always)]
fn text_of<'a>(
    locator: &'a Locator,
    found: Found<'a>,
    spelling: Spelling,
) -> Result<Cow<'a, [u8]>, Lack<'a>> {
    let json = match found {
        Found::Json(json) => json,
        Found::Bytes(bytes) => return Ok(bytes.into()),
    };
    let text = match spelling {
        Spelling::Canonical => json.canonical_text(),
        Spelling::AsWritten => json.text(),
    };
    text.map_err(|problem| locator.lack(Some(json.raw()), Cause::Unreadable(problem)))
}

impl TryFrom<Vec<String>> for Field {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Field, String> {
        Field::parse(names.iter().map(String::as_str))
    }
}

impl From<Field> for Vec<String> {
    fn from(field: Field) -> Vec<String> {
        field.locators.iter().map(|locator| locator.name().into()).collect()
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            self.locators.iter().map(|locator| format!("{:?}", locator.name())).collect();
        f.write_str(&names.join(" + "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::headers;

    fn read(names: &[&str]) -> Result<String, String> {
        let mut packed = Vec::new();
        headers::push(&mut packed, b"trace", Some(b"first"));
        headers::push(&mut packed, b"trace", Some(b"last"));
        let row = Row {
            key: Some(br#"{"id": 42.0}"#),
            value: Some(br#"{"a":{"b":1},"a.b":2,"c":{"d":"x\u00e9"},"n":"42","none":null}"#),
            headers: &packed,
            ..Row::default()
        };
        let field = Field::parse(names.iter().copied())?;
        let key = field.key(&row, Spelling::Canonical).map_err(|lack| lack.to_string())?;
        Ok(String::from_utf8(key.into_owned()).unwrap())
    }

    #[test]
    fn every_place_can_be_named() {
        assert_eq!(read(&["a.b"]).unwrap(), "2", "an exact name wins over a path");
        assert_eq!(read(&["c.d"]).unwrap(), "xé");
        assert_eq!(read(&["$key"]).unwrap(), r#"{"id": 42.0}"#, "a raw key stays as it is");
        assert_eq!(read(&["$key.id"]), read(&["n"]), "42.0 and \"42\" are one key");
        assert_eq!(read(&["$headers.trace", "n"]).unwrap(), "last 42");
    }

    #[test]
    fn a_field_that_is_not_there_is_named() {
        assert_eq!(read(&["none"]).unwrap_err(), "field \"none\" is null");
        assert_eq!(read(&["$headers.x"]).unwrap_err(), "field \"$headers.x\" is missing");
        assert!(read(&["N"]).unwrap_err().ends_with("did you mean \"n\"?"));
        assert!(read(&["d"]).unwrap_err().ends_with("did you mean \"c.d\"?"));
    }
}
