//! One spelling for all JSON texts that mean the same.

use std::borrow::Cow;

use crate::scanner::Scanner;
use crate::{Decimal, Json, Unreadable};

/// It bounds the recursion, and how often a byte is passed over.
const LEVELS: usize = 32;

impl<'a> Json<'a> {
    /// A string's contents, unchanged. Any other value has no spaces, its members in order of
    /// name, and its numbers as [`Decimal`] prints them. So `42`, `42.0` and `"42"` agree.
    #[inline(always)]
    pub fn canonical_text(self) -> Result<Cow<'a, [u8]>, Unreadable> {
        match self.raw {
            [b'"', ..] => self.text(),
            [b'1'..=b'9', rest @ ..] if rest.len() < 40 && rest.iter().all(u8::is_ascii_digit) => {
                Ok(self.raw.into())
            }
            _ => {
                let mut text = Vec::with_capacity(self.raw.len());
                self.write_canonical(&mut text).map(|()| text.into())
            }
        }
    }

    fn write_canonical(self, out: &mut Vec<u8>) -> Result<(), Unreadable> {
        let mut scanner = Scanner::new(self.raw, LEVELS);
        let mut parts = Vec::new();
        let close = match self.raw {
            [b'{', ..] => {
                scanner.find_member(|name, value| {
                    parts.push((Some(name), value));
                    false
                })?;
                parts.sort_by_cached_key(|(name, _)| name.map(|name| name.text().ok()));
                b'}'
            }
            [b'[', ..] => {
                scanner.find_element(|value| {
                    parts.push((None, value));
                    false
                })?;
                b']'
            }
            _ => return self.write_scalar(out),
        };
        out.push(self.raw[0]);
        for (index, (name, value)) in parts.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            if let Some(name) = name {
                name.write_scalar(out)?;
                out.push(b':');
            }
            value.write_canonical(out)?;
        }
        out.push(close);
        Ok(())
    }

    fn write_scalar(self, out: &mut Vec<u8>) -> Result<(), Unreadable> {
        match self.raw {
            [b'"', ..] if self.has_escapes => {
                let text = serde_json::from_slice::<String>(self.raw);
                let written = text.and_then(|text| serde_json::to_writer(out, &text));
                return written.map_err(|_| Unreadable::Invalid);
            }
            [b'"', ..] | b"true" | b"false" | b"null" => out.extend_from_slice(self.raw),
            number => {
                let number = str::from_utf8(number).ok().and_then(Decimal::parse);
                out.extend(number.ok_or(Unreadable::Invalid)?.to_string().bytes());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(text: &str) -> Result<String, Unreadable> {
        let canonical = Json::parse(text.as_bytes())?.canonical_text()?;
        Ok(String::from_utf8(canonical.into_owned()).unwrap())
    }

    #[test]
    fn values_are_normalised_and_strings_are_not() {
        let object = r#"{ "b" : [ 1.0, "\u0041\n" ], "a" : {"z": null, "y": -0} }"#;
        assert_eq!(canonical(object).unwrap(), r#"{"a":{"y":0,"z":null},"b":[1,"A\n"]}"#);
        assert_eq!(canonical("42.0").unwrap(), "42");
        assert_eq!(canonical(r#"" 42.0""#).unwrap(), " 42.0");
    }

    #[test]
    fn what_is_not_json_or_nests_without_end_is_refused() {
        assert_eq!(canonical("[1, nan]"), Err(Unreadable::Invalid));
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        assert_eq!(canonical(&deep), Err(Unreadable::TooDeep(LEVELS)));
    }
}
