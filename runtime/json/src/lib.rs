//! Reads single fields out of JSON text, for the host and the stock functions alike.
//!
//! A source reads a time or a key from every record, so [`Path::find`] builds nothing. It stops at the
//! first member of the name, and checks no more of the document than it needs to get there.

mod canonical;
mod number;
mod path;
mod scanner;

use std::borrow::Cow;

pub use number::Decimal;
pub use path::{Path, paths_in};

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
    raw: &'a [u8],
    has_escapes: bool,
}

impl<'a> Json<'a> {
    /// The one value that `text` holds.
    pub fn parse(text: &'a [u8]) -> Result<Json<'a>, Unreadable> {
        scanner::Scanner::new(text, usize::MAX).value()
    }

    pub fn raw(self) -> &'a [u8] {
        self.raw
    }

    /// An object's names and values, in their order.
    pub fn members(self) -> Result<Vec<(Json<'a>, Json<'a>)>, Unreadable> {
        let mut members = Vec::new();
        scanner::Scanner::new(self.raw, usize::MAX).find_member(|name, value| {
            members.push((name, value));
            false
        })?;
        Ok(members)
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
