//! The dashboard's cookie: when it ends, signed with the token that was typed.
//!
//! Nothing is stored, so any node can check it, and changing a token ends its sessions. It does not
//! hold the token, because a browser shows a cookie to every port of the host. For that reason
//! too its name depends on the tokens: another cluster on the host must not replace it.

use axum::http::header::{COOKIE, HeaderMap};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Tokens, Viewer};

const NAME: &str = "brooklet_session";
const LIFE_SECONDS: i64 = 7 * 24 * 3600;

/// The `Set-Cookie` header that signs in.
pub(super) fn begin(tokens: &Tokens, token: &str, now: i64, is_https: bool) -> String {
    cookie(tokens, &signed(token, now + LIFE_SECONDS), LIFE_SECONDS, is_https)
}

pub(super) fn end(tokens: &Tokens, is_https: bool) -> String {
    cookie(tokens, "", 0, is_https)
}

fn name(tokens: &Tokens) -> String {
    let all = String::from_iter(tokens.each().map(|(token, _)| signed(token, 0)));
    format!("{NAME}_{:.8}", brooklet_sandbox::sha256(all.as_bytes()))
}

fn cookie(tokens: &Tokens, value: &str, seconds: i64, is_https: bool) -> String {
    let cookie = Cookie::build((name(tokens), value)).max_age(Duration::seconds(seconds)).path("/");
    cookie.http_only(true).same_site(SameSite::Strict).secure(is_https).to_string()
}

fn signed(token: &str, end: i64) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(token.as_bytes()).expect("HMAC takes any key");
    let signature = mac.chain_update(format!("{NAME} {end}")).finalize().into_bytes();
    format!("{end}.{}", URL_SAFE_NO_PAD.encode(signature))
}

pub(super) fn viewer(tokens: &Tokens, headers: &HeaderMap, now: i64) -> Option<Viewer> {
    // Another program's cookie for this host need not be ASCII.
    let lines =
        headers.get_all(COOKIE).into_iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    let name = name(tokens);
    cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| {
        let value = cookie.value();
        let end = value.split_once('.')?.0.parse().ok().filter(|&end| now < end)?;
        let signs = |token| signed(token, end).as_bytes().ct_eq(value.as_bytes()).into();
        tokens.each().find(|&(token, _)| signs(token)).map(|(_, viewer)| viewer)
    })
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn a_cookie_lasts_until_it_ends_or_its_token_changes() {
        let tokens = Tokens::new("write", Some("read")).unwrap();
        let seen = |value: &str, now| {
            let line = format!("theme=é; {}={value}; other=1", name(&tokens));
            viewer(
                &tokens,
                &HeaderMap::from_iter([(
                    COOKIE,
                    HeaderValue::from_bytes(line.as_bytes()).unwrap(),
                )]),
                now,
            )
        };
        assert_eq!(seen(&signed("write", 100), 99), Some(Viewer::Writer));
        assert_eq!(seen(&signed("read", 100), 99), Some(Viewer::Reader));
        assert_eq!(seen(&signed("write", 100), 100), None);
        assert_eq!(seen(&signed("write", 100).replacen("100", "200", 1), 99), None);
        assert_eq!(seen(&signed("earlier", 100), 99), None);
        assert_eq!(seen("write", 99), None);
    }
}
