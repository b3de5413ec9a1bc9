//! Who may call this node, and what they may do.

mod session;
pub(crate) mod sign_in;

use std::fmt;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HeaderMap};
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

    fn each(&self) -> impl Iterator<Item = (&str, Viewer)> {
        let read = self.read.as_deref().map(|token| (token, Viewer::Reader));
        std::iter::once((self.write.as_str(), Viewer::Writer)).chain(read)
    }

    /// Digests are compared, so that the time taken does not tell a token's length either.
    fn matching(&self, offered: &[u8]) -> Option<(&str, Viewer)> {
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

pub(crate) struct Access {
    tokens: Option<Tokens>,
}

impl Access {
    pub(crate) fn new(tokens: Option<Tokens>) -> Access {
        Access { tokens }
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    /// The `Authorization` header for a call to another node.
    pub(crate) fn authorization(&self) -> Option<String> {
        self.tokens.as_ref().map(|tokens| format!("Bearer {}", tokens.write))
    }

    /// A bearer token decides if there is one, even beside a valid cookie.
    pub(crate) fn viewer(&self, headers: &HeaderMap) -> Viewer {
        let Some(tokens) = &self.tokens else { return Viewer::Anyone };
        let known = match bearer(headers) {
            Some(offered) => tokens.matching(offered).map(|(_, viewer)| viewer),
            None => session::viewer(tokens, headers, jiff::Timestamp::now().as_second()),
        };
        known.unwrap_or(Viewer::Stranger)
    }
}

/// Other schemes are passed over: they are meant for a proxy in front.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_must_fit_in_a_header_and_differ_from_the_other() {
        let refusal = |write, read| Tokens::new(write, read).unwrap_err();
        for token in ["", " \n", "two words", "é", &"x".repeat(1025)] {
            assert_eq!(Tokens::new(token, None).unwrap_err(), BadToken::Malformed("--token"));
        }
        assert_eq!(refusal("a", Some("")), BadToken::Malformed("--read-token"));
        assert_eq!(refusal("a\n", Some("a")), BadToken::Same);
        assert_eq!(format!("{:?}", Tokens::new("secret", None).unwrap()), "Tokens { .. }");
    }
}
