//! Who may call this node, and what they may do.

mod session;
pub(crate) mod sign_in;
mod tokens;

pub(crate) use tokens::Viewer;
pub use tokens::{BadToken, Tokens};

use axum::http::header::{AUTHORIZATION, HeaderMap};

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
        self.tokens.as_ref().map(|tokens| format!("Bearer {}", tokens.write_token()))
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
