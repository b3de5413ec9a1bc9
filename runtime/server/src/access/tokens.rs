//! The tokens that a node is started with.

use std::fmt;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::viewer::Viewer;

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
