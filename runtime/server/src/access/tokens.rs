//! Tokens, and who shows them.

use std::fmt;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const TOKEN_CHARACTERS: usize = 1024;

/// The secrets that guard a node's API. Every node of a cluster is given the same.
#[derive(Clone)]
pub struct Tokens {
    write: String,
    read: Option<String>,
}

/// No variant holds a token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    #[error(
        "{0} must be 1 to {TOKEN_CHARACTERS} ASCII letters, digits and punctuation marks; \
         `openssl rand -hex 32` makes a good one"
    )]
    Malformed(&'static str),
    #[error("--read-token is the same as --token, so it could write; choose another")]
    Same,
}

impl Tokens {
    /// Space around a token is dropped, since one that comes from a file often ends in a newline.
    pub fn new(write: &str, read: Option<&str>) -> Result<Tokens, BadToken> {
        let checked = |token: &str, flag| match token.trim() {
            token if token.is_empty() || token.len() > TOKEN_CHARACTERS => {
                Err(BadToken::Malformed(flag))
            }
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.to_owned()),
            _ => Err(BadToken::Malformed(flag)),
        };
        let write = checked(write, "--token")?;
        let read = read.map(|read| checked(read, "--read-token")).transpose()?;
        if read.as_ref() == Some(&write) {
            return Err(BadToken::Same);
        }
        Ok(Tokens { write, read })
    }

    /// The one that may do everything.
    pub fn write_token(&self) -> &str {
        &self.write
    }

    pub(crate) fn shortest(&self) -> usize {
        self.each().map(|(token, _)| token.len()).min().unwrap_or_default()
    }

    pub(super) fn each(&self) -> impl Iterator<Item = (&str, Viewer)> {
        let read = self.read.as_deref().map(|token| (token, Viewer::Reader));
        std::iter::once((self.write.as_str(), Viewer::Writer)).chain(read)
    }

    /// Digests are compared, so that the time taken does not tell a token's length either.
    pub(super) fn matching(&self, offered: &[u8]) -> Option<(&str, Viewer)> {
        let offered = Sha256::digest(offered.trim_ascii());
        self.each().find(|(token, _)| Sha256::digest(token)[..].ct_eq(&offered[..]).into())
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
    }
}

/// Who made a request. Any handler can take it as an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Viewer {
    /// The node has no token, so whoever reaches it may do everything.
    Anyone,
    Writer,
    Reader,
    /// Has shown no valid token, and reaches only the routes that need none.
    Stranger,
}

impl Viewer {
    pub(crate) fn may_read(self) -> bool {
        self != Viewer::Stranger
    }

    pub(crate) fn may_write(self) -> bool {
        matches!(self, Viewer::Anyone | Viewer::Writer)
    }
}

impl<S: Sync> FromRequestParts<S> for Viewer {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Viewer, Self::Rejection> {
        Ok(parts.extensions.get().copied().unwrap_or(Viewer::Stranger))
    }
}
