//! Tokens for OAUTHBEARER: from an OAuth server by client credentials, or from a command.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use brooklet_record::time::{Span, Time};
use serde::Deserialize;
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::{Error, Result, lock, now};

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER_BYTES: u64 = 1 << 20;
/// For a token that does not say. Those of MSK's IAM last 15 minutes.
const ASSUMED_LIFETIME: Span = Span::seconds(300);
const PAUSE_AFTER_FAILURE: Span = Span::seconds(2);

pub(crate) struct Token {
    pub(crate) value: String,
    pub(crate) expires_at: Time,
}

enum Issuer {
    Server { url: String, authorization: String, scope: Option<String> },
    Command(String),
}

pub(crate) struct Tokens {
    issuer: Issuer,
    /// Sent beside the token, such as Confluent Cloud's `logicalCluster`.
    pub(crate) extensions: Vec<(String, String)>,
    /// The latest token or why there is none, and when to ask again.
    latest: Mutex<(Result<Arc<Token>, String>, Time)>,
}

/// As RFC 6749 has it.
#[derive(Deserialize)]
struct Grant {
    access_token: String,
    #[serde(default)]
    expires_in: Value,
}

impl Tokens {
    pub(crate) fn new(settings: &BTreeMap<String, String>) -> Result<Tokens> {
        let get = |name: &str| settings.get(&format!("sasl.oauthbearer.{name}")).cloned();
        let credentials = get("client.id").zip(get("client.secret"));
        let issuer = match (get("token.command"), get("token.endpoint.url"), credentials) {
            (Some(command), ..) => Issuer::Command(command),
            (None, Some(url), Some((id, secret))) => {
                let authorization = format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")));
                Issuer::Server { url, authorization, scope: get("scope") }
            }
            _ => {
                return Err(Error::Refused(
                    "OAUTHBEARER needs \"sasl.oauthbearer.token.endpoint.url\" with a client's id \
                     and secret, or else \"sasl.oauthbearer.token.command\""
                        .into(),
                ));
            }
        };
        let extensions = get("extensions").unwrap_or_default();
        let extensions = extensions.split(',').filter_map(|pair| pair.trim().split_once('='));
        let extensions = extensions.map(|(name, value)| (name.into(), value.into())).collect();
        Ok(Tokens { issuer, extensions, latest: Mutex::new((Err(String::new()), Time::NONE)) })
    }

    /// A token is renewed halfway through its life, and serves on if that fails.
    pub(crate) fn current(&self) -> io::Result<Arc<Token>> {
        let (latest, renew_at) = &mut *lock(&self.latest);
        if now() >= *renew_at {
            let (issued, now) = (self.issuer.issue(), now());
            *renew_at = now + PAUSE_AFTER_FAILURE;
            match issued {
                Ok(token) => {
                    *renew_at = now + Span((token.expires_at - now).0 / 2);
                    *latest = Ok(Arc::new(token));
                }
                Err(cause) if latest.as_ref().is_ok_and(|old| old.expires_at > now) => {
                    tracing::warn!("a token was not renewed: {cause}");
                }
                Err(cause) => *latest = Err(format!("there is no token to sign in with: {cause}")),
            }
        }
        latest.clone().map_err(|cause| io::Error::new(io::ErrorKind::PermissionDenied, cause))
    }
}

impl Issuer {
    fn issue(&self) -> Result<Token, String> {
        let answer = match self {
            Issuer::Server { url, authorization, scope } => {
                request_grant(url, authorization, scope.as_deref()).map_err(
                    |error| match error {
                        // Its text has the URL, which may hold a secret.
                        ureq::Error::BadUri(_) => "the token endpoint's URL is malformed".into(),
                        error => format!("the token endpoint failed: {error}"),
                    },
                )?
            }
            Issuer::Command(command) => {
                run(command).map_err(|error| format!("the token command failed: {error}"))?
            }
        };
        read_token(&answer, now())
    }
}

fn request_grant(
    url: &str,
    authorization: &str,
    scope: Option<&str>,
) -> Result<String, ureq::Error> {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(PATIENCE))
        .max_redirects(0);
    let form =
        [("grant_type", "client_credentials")].into_iter().chain(scope.map(|it| ("scope", it)));
    let request = config.build().new_agent().post(url).header("Authorization", authorization);
    let mut response = request.header("Accept", "application/json").send_form(form)?;
    response.body_mut().with_config().limit(LARGEST_ANSWER_BYTES).read_to_string()
}

/// What it says on stderr goes to ours.
fn run(command: &str) -> io::Result<String> {
    let mut shell = Command::new("sh");
    let mut child =
        shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let (stdout, (finished, printed)) = (child.stdout.take(), mpsc::channel());
    std::thread::Builder::new().spawn(move || {
        stdout.map(|it| finished.send(io::read_to_string(it.take(LARGEST_ANSWER_BYTES))).is_ok())
    })?;
    let Ok(printed) = printed.recv_timeout(PATIENCE) else {
        child.kill().and_then(|()| child.wait())?;
        return Err(io::Error::other(format!("it took more than {} s", PATIENCE.as_secs())));
    };
    let status = child.wait()?;
    if status.success() { printed } else { Err(io::Error::other(status.to_string())) }
}

/// `answer` is a token alone, or an OAuth server's JSON.
fn read_token(answer: &str, now: Time) -> Result<Token, String> {
    let bare = || Grant { access_token: answer.trim().into(), expires_in: Value::Null };
    let Grant { access_token: value, expires_in } =
        serde_json::from_str(answer).unwrap_or_else(|_| bare());
    let is_of_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte);
    if value.is_empty() || !value.bytes().all(is_of_token) {
        return Err("what came is neither a token nor JSON with an \"access_token\"".into());
    }
    let millis = |seconds: &Value| {
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
        Some((seconds * 1000.0) as i64)
    };
    let claimed_expiry = || {
        let claims = URL_SAFE_NO_PAD.decode(value.split('.').nth(1)?).ok()?;
        millis(&serde_json::from_slice::<Value>(&claims).ok()?["exp"]).map(Time)
    };
    let stated = claimed_expiry().into_iter().chain(millis(&expires_in).map(|it| now + Span(it)));
    match stated.min().unwrap_or(now + ASSUMED_LIFETIME) {
        expires_at if expires_at <= now => Err(format!("the token expired at {expires_at}")),
        expires_at => Ok(Token { value, expires_at }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lasts_as_long_as_it_or_its_grant_says() {
        let expiry = |answer: &str| read_token(answer, Time(1000)).map(|it| it.expires_at.0);
        let jwt = |claims: &str| format!("e30.{}.", URL_SAFE_NO_PAD.encode(claims));
        assert_eq!(expiry("opaque\n"), Ok(301_000));
        assert_eq!(expiry(&jwt(r#"{"exp": 9}"#)), Ok(9000));
        assert_eq!(expiry(r#"{"access_token": "a", "expires_in": "60"}"#), Ok(61_000));
        for wrong in [&jwt(r#"{"exp": 1}"#), "", "Please log in", r#"{"error": "denied"}"#] {
            assert!(expiry(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_command_is_run_again_only_when_its_token_is_old() {
        let tokens = |command: &str| {
            Tokens::new(&[("sasl.oauthbearer.token.command".into(), command.into())].into())
        };
        let by_process = tokens("echo $$").unwrap();
        let first = by_process.current().unwrap();
        assert_eq!(by_process.current().unwrap().value, first.value);
        lock(&by_process.latest).1 = Time::NONE;
        assert_ne!(by_process.current().unwrap().value, first.value);
        let refusal = tokens("echo secret; exit 3").unwrap().current().err().unwrap().to_string();
        assert!(refusal.ends_with("the token command failed: exit status: 3"), "{refusal}");
    }
}
