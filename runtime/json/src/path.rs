//! Names for the fields of a document.

use crate::scanner::Scanner;
use crate::{Json, Unreadable, is_same};

/// A member's exact name, else the way that its dots lead. A number indexes an array, from 0, as
/// in `items.0.sku`.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    pub name: &'a str,
    /// How deeply the values that are passed over may nest.
    pub max_depth: usize,
}

impl Path<'_> {
    #[inline(always)]
    pub fn find<'a>(self, document: &'a [u8]) -> Result<Option<Json<'a>>, Unreadable> {
        match self.member(document, self.name) {
            Ok(None) | Err(Unreadable::NotAnObject) => self.follow(document),
            found => found,
        }
    }

    #[inline(never)]
    fn follow<'a>(self, document: &'a [u8]) -> Result<Option<Json<'a>>, Unreadable> {
        let (mut container, mut path) = (document, self.name);
        loop {
            let is_outermost = path.len() == self.name.len();
            let (head, rest) = path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b)));
            let inner = match (container.trim_ascii_start().first(), head.parse::<usize>()) {
                (Some(b'['), Ok(index)) => self.element(container, index)?,
                (Some(b'{'), _) => {
                    if !is_outermost && let Some(exact) = self.member(container, path)? {
                        return Ok(Some(exact));
                    }
                    if rest.is_some() { self.member(container, head)? } else { None }
                }
                _ if is_outermost => return Err(Unreadable::NotAnObject),
                _ => None,
            };
            match (inner, rest) {
                (Some(inner), Some(rest)) => (container, path) = (inner.raw, rest),
                (found, _) => return Ok(found),
            }
        }
    }

    #[inline(always)]
    fn member<'a>(self, object: &'a [u8], wanted: &str) -> Result<Option<Json<'a>>, Unreadable> {
        Scanner::new(object, self.max_depth).find_member(
            #[inline(always)]
            |name, _| match name.has_escapes {
                false => is_same(&name.raw[1..name.raw.len() - 1], wanted.as_bytes()),
                true => name.text().is_ok_and(|name| *name == *wanted.as_bytes()),
            },
        )
    }

    fn element<'a>(self, array: &'a [u8], index: usize) -> Result<Option<Json<'a>>, Unreadable> {
        let mut indexes = 0..;
        Scanner::new(array, self.max_depth).find_element(|_| indexes.next() == Some(index))
    }
}

/// The paths of a document's first fields, outermost first, from which to suggest a name. A
/// document that breaks off still gives those before the break.
pub fn paths_in(document: &[u8]) -> Vec<String> {
    const MOST: usize = 200;
    const LEVELS: usize = 4;
    let (mut paths, mut level) = (Vec::new(), vec![(String::new(), document)]);
    for _ in 0..LEVELS {
        for (prefix, container) in std::mem::take(&mut level) {
            let mut note = |name: &[u8], value| {
                let path = format!("{prefix}{}", String::from_utf8_lossy(name));
                level.push((format!("{path}."), value));
                paths.push(path);
                paths.len() >= MOST
            };
            let mut scanner = Scanner::new(container, usize::MAX);
            let _ = match container.first() {
                Some(b'[') => scanner.find_element(|first| {
                    note(b"0", first.raw);
                    true
                }),
                _ => scanner
                    .find_member(|name, value| note(&name.text().unwrap_or_default(), value.raw)),
            };
            if paths.len() >= MOST {
                return paths;
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw<'a>(document: &'a str, name: &str) -> Result<Option<&'a str>, Unreadable> {
        let found = Path { name, max_depth: 128 }.find(document.as_bytes())?;
        Ok(found.map(|found| str::from_utf8(found.raw).unwrap()))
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
    fn an_exact_name_wins_over_a_path() {
        let document = r#"{"a": {"b": 1, "c": {"d.e": 3}}, "a.b": 2, "s": "x"}"#;
        let found = ["a.b", "a.c.d.e", "s.t", "b"].map(|path| raw(document, path).unwrap());
        assert_eq!(found, [Some("2"), Some("3"), None, None]);
    }

    #[test]
    fn a_number_indexes_an_array_or_names_a_member() {
        let document = r#"{"items": [{"sku": "a"}, {"sku": [7,8]}, 9], "by": {"0": 5}, "no": []}"#;
        let found = ["items.0.sku", "items.1.sku.1", "items.2", "items.3", "by.0", "no.0"]
            .map(|path| raw(document, path).unwrap());
        assert_eq!(found, [Some("\"a\""), Some("8"), Some("9"), None, Some("5"), None]);
        assert_eq!(raw("[4, 5]", "1"), Ok(Some("5")));
        assert_eq!(raw("[4, 5]", "a"), Err(Unreadable::NotAnObject));
    }

    #[test]
    fn no_prefix_of_a_document_gives_a_wrong_value() {
        for (document, path) in [(r#"{"s":"a\\","o":{"x":[1]},"t":12345}"#, "t"), ("[1,234]", "1")]
        {
            for end in 0..document.len() {
                assert!(raw(&document[..end], path).is_err(), "{}", &document[..end]);
            }
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |levels: usize| {
            format!(r#"{{"o":{}{},"t":1}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))
        };
        assert_eq!(raw(&nested(128), "t"), Ok(Some("1")));
        assert_eq!(raw(&nested(129), "t"), Err(Unreadable::TooDeep(128)));
    }

    #[test]
    fn paths_are_listed_outermost_first() {
        let paths = paths_in(br#"{"a": {"b": [{"c": 1}, {"d": 2}]}, "e": 3}"#);
        assert_eq!(paths, ["a", "e", "a.b", "a.b.0", "a.b.0.c"]);
    }
}
