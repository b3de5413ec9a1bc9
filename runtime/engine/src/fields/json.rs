//! Finds one field of a JSON object without parsing the rest.
//!
//! The host reads a time or a key from every record, so this stops at the first member of that
//! name, and checks no more of the document than it needs to get there. Functions parse it whole.

use std::borrow::Cow;

use crate::limits::PAYLOAD_NESTING;

/// Why a document could not be searched.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("it is not valid JSON")]
    Invalid,
    #[error(
        "it nests deeper than the limit of {PAYLOAD_NESTING} levels; flatten it, or raise {}",
        PAYLOAD_NESTING.flag()
    )]
    TooDeep,
}

/// The text of one JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    raw: &'a [u8],
    has_escapes: bool,
}

impl<'a> Json<'a> {
    pub fn raw(self) -> &'a [u8] {
        self.raw
    }

    pub fn is_null(self) -> bool {
        self.raw == b"null"
    }

    /// A string's contents, or any other value as it is written. None if an escape is invalid.
    #[inline(always)]
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        match self.raw {
            [b'"', ..] if self.has_escapes => {
                serde_json::from_slice::<String>(self.raw).ok().map(|text| text.into_bytes().into())
            }
            [b'"', contents @ .., b'"'] => Some(contents.into()),
            other => Some(other.into()),
        }
    }
}

/// The member called `path`, else the value that its dots lead to.
#[inline(always)]
pub(super) fn find<'a>(document: &'a [u8], path: &str) -> Result<Option<Json<'a>>, Unreadable> {
    let (mut object, mut path) = (document, path);
    loop {
        if let Some(found) = member(object, path)? {
            return Ok(Some(found));
        }
        let Some((head, rest)) = path.split_once('.') else { return Ok(None) };
        match member(object, head)? {
            Some(inner) if inner.raw.starts_with(b"{") => (object, path) = (inner.raw, rest),
            _ => return Ok(None),
        }
    }
}

/// The first names in an object, for a suggestion.
pub(super) fn member_names(document: &[u8]) -> Vec<String> {
    let mut names = Vec::new();
    // A document that breaks off still gives the names before the break.
    let _ = search(document, |name| {
        names.extend(name.text().map(|name| String::from_utf8_lossy(&name).into_owned()));
        names.len() == 200
    });
    names
}

#[inline(always)]
fn member<'a>(object: &'a [u8], wanted: &str) -> Result<Option<Json<'a>>, Unreadable> {
    search(object, |name| match name.has_escapes {
        false => name.raw[1..name.raw.len() - 1] == *wanted.as_bytes(),
        true => name.text().is_some_and(|name| *name == *wanted.as_bytes()),
    })
}

#[inline(always)]
fn search<'a>(
    object: &'a [u8],
    mut is_wanted: impl FnMut(Json<'a>) -> bool,
) -> Result<Option<Json<'a>>, Unreadable> {
    let mut scanner = Scanner { bytes: object, at: 0 };
    if scanner.token() != Some(b'{') {
        return Err(Unreadable::NotAnObject);
    }
    if scanner.peek() == Some(b'}') {
        return Ok(None);
    }
    loop {
        if scanner.peek() != Some(b'"') {
            return Err(Unreadable::Invalid);
        }
        let name = scanner.string()?;
        if scanner.token() != Some(b':') {
            return Err(Unreadable::Invalid);
        }
        let value = scanner.value()?;
        // What follows is checked first: a number that was cut off must not pass for a smaller one.
        match scanner.token() {
            Some(b',' | b'}') if is_wanted(name) => return Ok(Some(value)),
            Some(b',') => {}
            Some(b'}') => return Ok(None),
            _ => return Err(Unreadable::Invalid),
        }
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// The lowest bit that this sets is in the first byte of `word` that is less than `bound`.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7)
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The first byte that `marks` picks among the first two words. Most names and values end that
/// soon, which is sooner than a vector search gets going.
#[inline(always)]
fn find_soon(bytes: &[u8], marks: impl Fn(u64) -> u64) -> Option<usize> {
    bytes.as_chunks::<8>().0.iter().take(2).enumerate().find_map(|(index, word)| {
        let found = marks(u64::from_le_bytes(*word));
        (found != 0).then(|| 8 * index + found.trailing_zeros() as usize / 8)
    })
}

#[inline(always)]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    find_soon(bytes, |word| equal(word, b'"') | equal(word, b'\\'))
        .or_else(|| memchr::memchr2(b'"', b'\\', bytes))
}

/// The length of the number or the word at the start.
#[inline(always)]
fn bare_length(bytes: &[u8]) -> usize {
    find_soon(bytes, |word| equal(word, b',') | equal(word, b'}') | below(word, b' ' + 1))
        .or_else(|| bytes.iter().position(|byte| matches!(byte, b',' | b'}' | ..=b' ')))
        .unwrap_or(bytes.len())
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    #[inline(always)]
    fn value(&mut self) -> Result<Json<'a>, Unreadable> {
        let first = self.peek().ok_or(Unreadable::Invalid)?;
        let start = self.at;
        match first {
            b'"' => return self.string(),
            b'{' | b'[' => self.skip_container()?,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => self.at += bare_length(&self.bytes[start..]),
            _ => return Err(Unreadable::Invalid),
        }
        Ok(Json { raw: &self.bytes[start..self.at], has_escapes: false })
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Json<'a>, Unreadable> {
        let start = self.at;
        let mut has_escapes = false;
        self.at += 1;
        loop {
            let rest = self.bytes.get(self.at..).ok_or(Unreadable::Invalid)?;
            let stop = quote_or_backslash(rest).ok_or(Unreadable::Invalid)?;
            self.at += stop + 1;
            if rest[stop] == b'"' {
                return Ok(Json { raw: &self.bytes[start..self.at], has_escapes });
            }
            has_escapes = true;
            self.at += 1;
        }
    }

    fn skip_container(&mut self) -> Result<(), Unreadable> {
        let mut depth = 0;
        loop {
            match self.peek().ok_or(Unreadable::Invalid)? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            match depth {
                0 => return Ok(()),
                deep if deep == PAYLOAD_NESTING.get() => return Err(Unreadable::TooDeep),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw<'a>(document: &'a str, path: &str) -> Result<Option<&'a str>, Unreadable> {
        Ok(find(document.as_bytes(), path)?.map(|found| str::from_utf8(found.raw).unwrap()))
    }

    #[test]
    fn lookalikes_in_strings_and_nested_values_are_passed_over() {
        let document = r#" { "s" : "\"t\":1,\\", "o": [{"t": "]"}], "\u0074" : 7 } "#;
        assert_eq!(raw(document, "t"), Ok(Some("7")));
        assert_eq!(raw(document, "o"), Ok(Some(r#"[{"t": "]"}]"#)));
        assert_eq!(raw(document, "o.t"), Ok(None));
        assert_eq!(raw("{}", "t"), Ok(None));
    }

    #[test]
    fn no_prefix_of_a_document_gives_a_wrong_value() {
        let document = r#"{"s":"a\\","o":{"x":[1]},"t":12345}"#;
        for end in 0..document.len() {
            assert!(raw(&document[..end], "t").is_err(), "{}", &document[..end]);
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |levels: usize| {
            format!(r#"{{"o":{}{},"t":1}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))
        };
        assert_eq!(raw(&nested(128), "t"), Ok(Some("1")));
        assert_eq!(raw(&nested(129), "t"), Err(Unreadable::TooDeep));
    }
}
