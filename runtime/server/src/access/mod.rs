//! Who may call this node, and what they may do.

mod rules;
mod scoped;
mod session;
pub(crate) mod sign_in;
mod throttle;
mod tokens;
mod viewer;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, HeaderMap};
use axum::http::request::Parts;
use brooklet_catalog::Token;
use brooklet_control::tokens::{PREFIX, state_of};
use brooklet_control::types::TokenState;
use brooklet_control::{Control, node_pass};
use brooklet_kafka::lock;
use sha2::{Digest, Sha256};

pub(crate) use self::rules::Rule;
use self::scoped::{Found, ScopedTokens};
use self::session::Session;
use self::throttle::Throttle;
pub use self::tokens::{BadToken, Tokens};
pub(crate) use self::viewer::Viewer;
use crate::api::Problem;

pub(crate) struct Access {
    tokens: Option<Tokens>,
    scoped: ScopedTokens,
    throttle: Mutex<Throttle>,
}

impl Access {
    pub(crate) fn new(tokens: Option<Tokens>) -> Access {
        Access { tokens, scoped: ScopedTokens::default(), throttle: Mutex::default() }
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    /// A bearer token decides if there is one, even beside a valid cookie.
    pub(crate) async fn viewer(
        &self,
        control: &Control,
        request: &Parts,
        address: IpAddr,
    ) -> Result<Viewer, Problem> {
        let Some(tokens) = &self.tokens else { return Ok(Viewer::Anyone) };
        let now = jiff::Timestamp::now().as_second();
        // Monitoring must go on when the database is down, to report just that.
        let takes_doubtful = request.uri.path() == "/metrics";
        if let Some(offered) = bearer(&request.headers) {
            return self.bearer_of(control, offered, address, takes_doubtful).await;
        }
        if let Some(pass) = credential(&request.headers, node_pass::SCHEME) {
            let target = request.uri.path_and_query().map_or("", |it| it.as_str());
            let (node, pass) = (&control.data_dir.node_id, String::from_utf8_lossy(pass));
            let is_right =
                control.node_passes.as_ref().is_some_and(|it| it.accepts(&pass, node, target, now));
            return self
                .in_turn(address, is_right.then_some((Viewer::Node, node.as_bytes())))
                .await;
        }
        let Some(session) = Session::among(tokens, &request.headers, now) else {
            return Ok(Viewer::Stranger);
        };
        let known = match &session.scoped_name {
            Some(name) => {
                let found = self.scoped.find(&control.catalog, |token| token.name == *name).await;
                let token = found.certain(takes_doubtful)?;
                token
                    .filter(|it| session.is_signed_with(&session::key_of(tokens, it)))
                    .map(scoped_viewer)
            }
            None => tokens
                .each()
                .find(|(token, _)| session.is_signed_with(token))
                .map(|(_, viewer)| viewer),
        };
        self.in_turn(address, known.map(|viewer| (viewer, session.value.as_bytes()))).await
    }

    async fn bearer_of(
        &self,
        control: &Control,
        offered: &[u8],
        address: IpAddr,
        takes_doubtful: bool,
    ) -> Result<Viewer, Problem> {
        let own = self.tokens.as_ref().and_then(|tokens| tokens.matching(offered));
        if own.is_none() && offered.trim_ascii().starts_with(PREFIX.as_bytes()) {
            let sha256 = brooklet_sandbox::sha256(offered.trim_ascii());
            let found = self.scoped.find(&control.catalog, |token| token.sha256 == sha256).await;
            // It is too long to guess, so it need not wait its turn.
            if let Some(token) = found.certain(takes_doubtful)? {
                return Ok(scoped_viewer(token));
            }
        }
        self.in_turn(address, own.map(|(_, viewer)| (viewer, offered))).await
    }

    /// Gives the verdict on a credential once its address has had its turn. `known` has who it is, if anyone.
    pub(crate) async fn in_turn(
        &self,
        address: IpAddr,
        known: Option<(Viewer, &[u8])>,
    ) -> Result<Viewer, Problem> {
        let right = known.as_ref().map(|(_, credential)| Sha256::digest(credential).into());
        let wait = lock(&self.throttle).wait(address, right, Instant::now()).ok_or_else(|| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many wrong tokens have come from your address; wait, and try again",
            )
        })?;
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(known.map_or(Viewer::Stranger, |(viewer, _)| viewer))
    }

    /// For an answer that goes on for long.
    pub(crate) async fn still_holds(&self, control: &Control, viewer: &Viewer) -> bool {
        let Viewer::Scoped(token) = viewer else { return true };
        let found = self.scoped.find(&control.catalog, |it| it.sha256 == token.sha256).await;
        found.certain(false).ok().flatten().is_some_and(|it| state_of(&it) == TokenState::Active)
    }

    /// Has the next request read the scoped tokens again.
    pub(crate) async fn note_changed_tokens(&self) {
        self.scoped.doubt().await;
    }
}

impl Found {
    fn certain(self, takes_doubtful: bool) -> Result<Option<Arc<Token>>, Problem> {
        if self.is_doubtful && !(takes_doubtful && self.token.is_some()) {
            let detail = "the database does not answer, so a scoped token cannot be checked; pipelines keep running";
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        Ok(self.token)
    }
}

fn scoped_viewer(token: Arc<Token>) -> Viewer {
    if state_of(&token) == TokenState::Active {
        Viewer::Scoped(token)
    } else {
        Viewer::Lapsed(token)
    }
}

pub(crate) fn is_for_a_node(headers: &HeaderMap) -> bool {
    credential(headers, node_pass::SCHEME).is_some()
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    credential(headers, "Bearer ")
}

/// Other schemes are passed over: they are meant for a proxy in front.
fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (given, credential) =
        headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(scheme.len())?;
    given.eq_ignore_ascii_case(scheme.as_bytes()).then_some(credential)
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
