//! A value that is left as text.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Visitor};
use serde_json::value::RawValue;

/// How the quick reader knows a [`Raw`]. To `serde_json` it is the name of any other newtype.
pub(super) const NAME: &str = "$brooklet::Raw";

/// One valid value as it is written, borrowed from the text. It is like `serde_json`'s `&RawValue`,
/// which would go through the value a second time.
///
/// ```
/// use brooklet_sdk::json::{self, Raw};
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Deserialize)]
/// struct Envelope<'a> {
///     #[serde(borrow)]
///     body: Raw<'a>,
/// }
///
/// let envelope: Envelope = json::from_str(r#"{"body": [1.50, "a"]}"#).unwrap();
/// assert_eq!(envelope.body.get(), r#"[1.50, "a"]"#);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    /// The value's text, without the space around it.
    pub fn get(self) -> &'a str {
        self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Raw<'a>, D::Error> {
        reader.deserialize_newtype_struct(NAME, Text).map(Raw)
    }
}

struct Text;

impl<'de> Visitor<'de> for Text {
    type Value = &'de str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    #[inline]
    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<&'de str, E> {
        Ok(text)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, reader: D) -> Result<&'de str, D::Error> {
        <&RawValue>::deserialize(reader).map(RawValue::get)
    }
}
