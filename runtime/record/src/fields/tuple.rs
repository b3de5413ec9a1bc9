//! How a key of several fields is spelled.
//!
//! Parts without spaces are joined by one: `Paris 1`. If any part has a space, the key is a JSON
//! array of strings: `["New York", "1"]`. That has more spaces than any plain key of as many parts,
//! so no two tuples share a key.

use std::borrow::Borrow;

pub(crate) fn spell(parts: &[impl Borrow<[u8]>]) -> Vec<u8> {
    if !parts.iter().any(|part| part.borrow().contains(&b' ')) {
        return parts.join(&b' ');
    }
    let mut key = Vec::new();
    for part in parts {
        key.extend_from_slice(if key.is_empty() { b"[\"" } else { b"\", \"" });
        for byte in part.borrow() {
            match byte {
                b'"' | b'\\' => key.extend([b'\\', *byte]),
                ..b' ' => key.extend(format!("\\u{byte:04x}").bytes()),
                _ => key.push(*byte),
            }
        }
    }
    key.extend_from_slice(b"\"]");
    key
}

/// The parts of a key in the array spelling. None for any other key.
pub fn parts(key: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut rest = key.strip_prefix(b"[\"")?.strip_suffix(b"\"]")?;
    let mut parts = vec![Vec::new()];
    while let Some(byte) = rest.split_off_first() {
        let byte = match (byte, rest.first()) {
            (b'"', _) => {
                rest = rest.strip_prefix(b", \"")?;
                parts.push(Vec::new());
                continue;
            }
            (b'\\', Some(b'u')) => {
                u8::from_str_radix(str::from_utf8(&rest.split_off(..5)?[1..]).ok()?, 16).ok()?
            }
            (b'\\', _) => *rest.split_off_first()?,
            _ => *byte,
        };
        parts.last_mut()?.push(byte);
    }
    (parts.len() > 1 && spell(&parts) == key).then_some(parts)
}

/// What state format 1 called a key that is now an array: its parts, joined by spaces.
pub fn joined(key: &[u8]) -> Option<Vec<u8>> {
    parts(key).map(|parts| parts.join(&b' '))
}
