//! Kafka's ways of signing in and of trusting, for a service beside it that is set up alike.

use ureq::tls::TlsConfig;

use crate::Result;
use crate::connection::{Tls, Tokens};
use crate::settings::{self, Settings};

/// Under librdkafka's names. Those that are wrong are left out.
pub fn translated(settings: Settings) -> Settings {
    settings::translate(settings).0
}

/// `settings` are those that begin with `ssl.`, under Java's names or librdkafka's.
pub fn https_config(settings: Settings) -> Result<TlsConfig, String> {
    let (settings, _, problems) = settings::translate(settings);
    if !problems.is_empty() {
        return Err(problems.join("; "));
    }
    let tls = Tls::new(&settings).map_err(|error| error.to_string())?;
    tls.for_https().map_err(|error| error.to_string())
}

/// Bearer tokens, by the settings that begin with `sasl.oauthbearer.`.
pub struct BearerTokens(Tokens);

impl BearerTokens {
    pub fn new(settings: &Settings) -> Result<BearerTokens> {
        Tokens::new(settings).map(BearerTokens)
    }

    pub fn current(&self) -> std::io::Result<String> {
        self.0.current().map(|token| token.value.clone())
    }
}
