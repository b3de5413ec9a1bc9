//! The dashboard's cookie: when it ends, signed with the token that was typed.
//!
//! Nothing is stored, so any node can check it, and changing a token ends its sessions. It does not
//! hold the token, because a browser shows a cookie to every port of the host. For that reason
//! too its name depends on the tokens: another cluster on the host must not replace it.

use axum::http::header::{COOKIE, HeaderMap};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use brooklet_catalog::Token;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::tokens::Tokens;

const NAME: &str = "brooklet_session";
const LIFE_SECONDS: i64 = 7 * 24 * 3600;

/// A cookie that has not ended, and has yet to be believed.
pub(super) struct Session {
    /// `END.SCOPED_NAME.SIGNATURE`
    pub(super) value: String,
    end: i64,
    pub(super) scoped_name: Option<String>,
}

impl Session {
    pub(super) fn among(tokens: &Tokens, headers: &HeaderMap, now: i64) -> Option<Session> {
        // Another program's cookie for this host need not be ASCII.
        let lines =
            headers.get_all(COOKIE).into_iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        let name = name(tokens);
        let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name)?;
        let (end, rest) = cookie.value().split_once('.')?;
        let scoped_name = Some(rest.split_once('.')?.0.to_owned()).filter(|name| !name.is_empty());
        Some(Session {
            value: cookie.value().into(),
            end: end.parse().ok().filter(|&end| now < end)?,
            scoped_name,
        })
    }

    pub(super) fn is_signed_with(&self, key: &str) -> bool {
        let expected = signed(key, self.scoped_name.as_deref(), self.end);
        expected.as_bytes().ct_eq(self.value.as_bytes()).into()
    }
}

/// What stands for a scoped token, of which nodes have only the hash. A copy of the database is not
/// enough to make it.
pub(super) fn key_of(tokens: &Tokens, scoped: &Token) -> String {
    format!("{} {}", tokens.write_token(), scoped.sha256)
}

/// The `Set-Cookie` header that signs in.
pub(super) fn begin(
    tokens: &Tokens,
    key: &str,
    scoped_name: Option<&str>,
    now: i64,
    is_https: bool,
) -> String {
    cookie(tokens, &signed(key, scoped_name, now + LIFE_SECONDS), LIFE_SECONDS, is_https)
}

pub(super) fn end(tokens: &Tokens, is_https: bool) -> String {
    cookie(tokens, "", 0, is_https)
}

/// It is told only to those who have signed in, since it would help in guessing a token.
fn name(tokens: &Tokens) -> String {
    let all = String::from_iter(tokens.each().map(|(token, _)| signed(token, None, 0)));
    format!("{NAME}_{:.8}", brooklet_sandbox::sha256(all.as_bytes()))
}

fn cookie(tokens: &Tokens, value: &str, seconds: i64, is_https: bool) -> String {
    let cookie = Cookie::build((name(tokens), value)).max_age(Duration::seconds(seconds)).path("/");
    cookie.http_only(true).same_site(SameSite::Strict).secure(is_https).to_string()
}

fn signed(key: &str, scoped_name: Option<&str>, end: i64) -> String {
    let claim = format!("{end}.{}", scoped_name.unwrap_or_default());
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes any key");
    let signature = mac.chain_update(format!("{NAME} {claim}")).finalize().into_bytes();
    format!("{claim}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn a_cookie_lasts_until_it_ends_or_its_token_changes() {
        let tokens = Tokens::new("write", Some("read")).unwrap();
        let holds = |value: &str, now| {
            let line = format!("theme=é; {}={value}; other=1", name(&tokens));
            let headers =
                HeaderMap::from_iter([(COOKIE, HeaderValue::from_bytes(line.as_bytes()).unwrap())]);
            Session::among(&tokens, &headers, now).is_some_and(|it| it.is_signed_with("key"))
        };
        let value = signed("key", Some("risk"), 100);
        assert!(holds(&value, 99) && holds(&signed("key", None, 100), 99));
        assert!(!holds(&value, 100));
        for forged in [
            value.replacen("100", "200", 1),
            value.replacen("risk", "", 1),
            signed("earlier", None, 100),
            "key".into(),
        ] {
            assert!(!holds(&forged, 99), "{forged}");
        }
    }
}
