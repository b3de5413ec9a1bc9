//! One value of a document.

use std::borrow::Cow;

/// Why a document could not be searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("it is not valid JSON")]
    Invalid,
    #[error("it nests deeper than the limit of {0} levels")]
    TooDeep(usize),
}

/// The text of one JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    pub(crate) raw: &'a [u8],
    pub(crate) has_escapes: bool,
}

impl<'a> Json<'a> {
    pub fn raw(self) -> &'a [u8] {
        self.raw
    }

    pub fn is_null(self) -> bool {
        self.raw == b"null"
    }

    /// A string's contents, or any other value as it is written.
    #[inline(always)]
    pub fn text(self) -> Result<Cow<'a, [u8]>, Unreadable> {
        match self.raw {
            [b'"', ..] if self.has_escapes => match serde_json::from_slice::<String>(self.raw) {
                Ok(text) => Ok(text.into_bytes().into()),
                Err(_) => Err(Unreadable::Invalid),
            },
            [b'"', contents @ .., b'"'] => Ok(contents.into()),
            other => Ok(other.into()),
        }
    }
}

/// `==` would be a call, which costs more than comparing a name. Two pieces that may overlap cover most.
#[inline(always)]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match one.len() {
        length if length != other.len() => false,
        2..4 => ends::<2>(one) == ends(other),
        4..8 => ends::<4>(one) == ends(other),
        8..=16 => ends::<8>(one) == ends(other),
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_every_length_are_compared_in_every_byte() {
        for name in (0..20).map(|length| vec![b'a'; length]) {
            assert!(is_same(&name, &name) && !is_same(&name, &[&name[..], b"a"].concat()));
            for at in 0..name.len() {
                assert!(!is_same(&name, &[&name[..at], b"b", &name[at + 1..]].concat()));
            }
        }
    }
}
