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
