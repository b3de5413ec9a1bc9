//! A client of a node's REST API.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use brooklet_engine::definition::Syntax;
use brooklet_server::api::types::{ModuleVersion, Page, PipelineStatus, ProblemDetails};
use serde::de::DeserializeOwned;
use ureq::http::{Response, Uri};
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use crate::output::printable;

#[derive(clap::Args)]
pub(super) struct ServerArgs {
    /// The address of any node
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070", value_parser = base_url)]
    #[arg(env = "BROOKLET_SERVER", hide_env_values = true)]
    server: String,
}

impl ServerArgs {
    pub(super) fn client(&self) -> Client {
        Client::new(self.server.clone())
    }
}

fn base_url(text: &str) -> Result<String, String> {
    let url = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let is_usable = url.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none()
    });
    if !is_usable {
        return Err("write an address such as http://127.0.0.1:7070".into());
    }
    Ok(url.trim_end_matches('/').into())
}

/// The server's answer that it will not do something.
#[derive(Debug)]
pub(super) struct Refusal(pub(super) ProblemDetails);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.detail))
    }
}

impl std::error::Error for Refusal {}

#[derive(Clone)]
pub(super) struct Client {
    agent: Agent,
    url: String,
}

impl Client {
    /// An upload is answered once it is compiled, which may take five minutes and wait its turn.
    const UPLOAD_TIMEOUT: Duration = Duration::from_secs(15 * 60);

    pub(super) fn new(url: String) -> Client {
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, but sqlx uses it too")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider));
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(30)))
            .tls_config(tls.build());
        if is_loopback(&url) {
            // A proxy from the environment has a loopback of its own.
            config = config.proxy(None);
        }
        Client { agent: config.build().into(), url }
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn check_reachable(&self) -> anyhow::Result<()> {
        let reply = self.agent.get(self.route("pipelines")).query("limit", "1").call();
        self.read::<Page<PipelineStatus>>(reply).map(drop)
    }

    pub(super) fn put_module(&self, name: &str, wasm: &[u8]) -> anyhow::Result<ModuleVersion> {
        let request = self.agent.put(self.route(&format!("modules/{name}")));
        let request = request.config().timeout_global(Some(Self::UPLOAD_TIMEOUT)).build();
        self.read(request.content_type("application/wasm").send(wasm))
    }

    pub(super) fn put_pipeline(
        &self,
        name: &str,
        text: &str,
        syntax: Syntax,
        query: &[(&str, String)],
    ) -> anyhow::Result<PipelineStatus> {
        let content_type = match syntax {
            Syntax::Toml => "application/toml",
            Syntax::Json => "application/json",
        };
        let request = self.agent.put(self.route(&format!("pipelines/{name}")));
        // The node may have to compile the modules first.
        let request = request.config().timeout_global(Some(Self::UPLOAD_TIMEOUT)).build();
        self.read(request.query_pairs(query.iter().cloned()).content_type(content_type).send(text))
    }

    pub(super) fn pipeline(&self, name: &str) -> anyhow::Result<PipelineStatus> {
        self.read(self.agent.get(self.route(&format!("pipelines/{name}"))).call())
    }

    pub(super) fn pipelines(&self) -> anyhow::Result<Vec<PipelineStatus>> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let query = after.map(|name| ("after", name));
            let page: Page<PipelineStatus> =
                self.read(self.agent.get(self.route("pipelines")).query_pairs(query).call())?;
            all.extend(page.items);
            after = page.next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    pub(super) fn delete_pipeline(&self, name: &str) -> anyhow::Result<()> {
        self.accept(self.agent.delete(self.route(&format!("pipelines/{name}"))).call()).map(drop)
    }

    fn route(&self, path: &str) -> String {
        format!("{}/v1/{path}", self.url)
    }

    fn accept(&self, reply: Result<Response<Body>, ureq::Error>) -> anyhow::Result<Body> {
        let response = reply.map_err(|error| {
            let cause = match error {
                ureq::Error::Io(error) => error.to_string(),
                other => other.to_string(),
            };
            anyhow!(
                "cannot reach a node at {}: {cause}; start one with `brooklet serve`, or name \
                 another with --server",
                self.url
            )
        })?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        Err(match body.read_json() {
            Ok(problem) => Refusal(problem).into(),
            Err(_) => anyhow!("{} answered {status}, and not as a node; check --server", self.url),
        })
    }

    fn read<T: DeserializeOwned>(
        &self,
        reply: Result<Response<Body>, ureq::Error>,
    ) -> anyhow::Result<T> {
        self.accept(reply)?.with_config().limit(256 << 20).read_json().map_err(|error| {
            anyhow!("{} did not answer as a node does ({error}); check --server", self.url)
        })
    }
}

fn is_loopback(url: &str) -> bool {
    url.parse::<Uri>().ok().as_ref().and_then(Uri::host).is_some_and(|host| {
        let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_scheme_or_end_in_a_slash() {
        assert_eq!(base_url("localhost:7070").unwrap(), "http://localhost:7070");
        assert_eq!(base_url("https://a.example/brooklet/").unwrap(), "https://a.example/brooklet");
        assert!(base_url("postgres://a.example").is_err());
        assert!(base_url("two words").is_err());
    }
}
