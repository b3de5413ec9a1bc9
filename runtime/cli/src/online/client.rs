//! A client of a node's REST API.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use anyhow::{anyhow, bail};
use brooklet_control::types::{ModuleVersion, Page, PipelineStatus, ProblemDetails};
use serde::de::DeserializeOwned;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body, RequestBuilder};

use crate::output::printable;

#[derive(clap::Args)]
pub(super) struct ServerArgs {
    /// The address of any node
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070", value_parser = base_url)]
    #[arg(env = "BROOKLET_SERVER", hide_env_values = true)]
    server: String,
    /// The node's token, if it has one. Prefer the variable: other users can see a flag
    #[arg(long, env = "BROOKLET_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
}

impl ServerArgs {
    pub(super) fn client(&self) -> Client {
        Client::new(self.server.clone(), self.token.clone())
    }
}

/// A deployed pipeline.
#[derive(clap::Args)]
pub(super) struct Target {
    /// The pipeline's name
    #[arg(value_parser = crate::online::values::pipeline_name)]
    pub(super) name: String,
    #[command(flatten)]
    pub(super) server: ServerArgs,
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
    token: Option<String>,
    /// The revision that a pipeline must be at, or 0 for none.
    expected_revision: Option<u64>,
}

/// The parameters of a request. A name may repeat.
pub(super) type Query<'a> = &'a [(&'a str, String)];

impl Client {
    /// A change may have to compile a module, which may take five minutes and wait its turn.
    const CHANGE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
    /// The most that a node puts on a page unless it is asked for more.
    const PAGE_ITEMS: usize = 100;

    pub(super) fn new(url: String, token: Option<String>) -> Client {
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(30)))
            .tls_config(tls.build());
        if is_loopback(&url) {
            // A proxy from the environment has a loopback of its own.
            config = config.proxy(None);
        }
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        Client { agent: config.build().into(), url, token, expected_revision: None }
    }

    /// The same client, whose changes are refused unless the pipeline is at that revision.
    pub(super) fn only_at(&self, expected_revision: Option<u64>) -> Client {
        Client { expected_revision, ..self.clone() }
    }

    /// Why the node's database or Kafka does not answer.
    pub(super) fn outage(&self) -> Option<String> {
        let request = self.complete(self.agent.get(format!("{}/readyz", self.url)), &[]).ok()?;
        Some(self.accept(request.call()).err()?.downcast::<Refusal>().ok()?.to_string())
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// `path` follows `/v1/`, here and below.
    pub(super) fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> anyhow::Result<T> {
        self.read(self.complete(self.agent.get(self.route(path)), query)?.call())
    }

    /// Every page of a list.
    pub(super) fn get_all<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        Ok(self.get_first(path, &[], usize::MAX)?.0)
    }

    /// At most `count` items of a list, and whether it has more.
    pub(super) fn get_first<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        count: usize,
    ) -> anyhow::Result<(Vec<T>, bool)> {
        let (mut items, mut after) = (Vec::new(), None);
        loop {
            let limit = Some(count - items.len())
                .filter(|left| *left < Self::PAGE_ITEMS)
                .map(|it| ("limit", it.to_string()));
            let paging = after.map(|next| ("after", next)).into_iter().chain(limit);
            let page: Page<T> =
                self.get(path, &Vec::from_iter(query.iter().cloned().chain(paging)))?;
            items.extend(page.items);
            after = page.next;
            if after.is_none() || items.len() >= count {
                return Ok((items, after.is_some()));
            }
        }
    }

    /// A GET whose answer may go on for ever.
    pub(super) fn stream(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> anyhow::Result<impl Read + Send + use<>> {
        let request = self.agent.get(self.route(path)).config().timeout_global(None).build();
        Ok(self.accept(self.complete(request, query)?.call())?.into_reader())
    }

    /// A POST with no body.
    pub(super) fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
    ) -> anyhow::Result<T> {
        self.read(self.patient(self.agent.post(self.route(path)), query)?.send_empty())
    }

    pub(super) fn post_bytes<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        content_type: &str,
        body: &[u8],
    ) -> anyhow::Result<T> {
        let request = self.patient(self.agent.post(self.route(path)), query)?;
        self.read(request.content_type(content_type).send(body))
    }

    /// POSTs to one of a pipeline's routes that answer with its status, such as `pause`.
    pub(super) fn act(
        &self,
        name: &str,
        action: &str,
        query: Query<'_>,
    ) -> anyhow::Result<PipelineStatus> {
        self.post(&format!("pipelines/{name}/{action}"), query)
    }

    pub(super) fn check_reachable(&self) -> anyhow::Result<()> {
        self.get::<Page<PipelineStatus>>("pipelines", &[("limit", "1".into())]).map(drop)
    }

    pub(super) fn put_module(&self, name: &str, wasm: &[u8]) -> anyhow::Result<ModuleVersion> {
        let request = self.patient(self.agent.put(self.route(&format!("modules/{name}"))), &[])?;
        // A node that will refuse it says so before it is sent, and not by hanging up halfway.
        let request = request.header("Expect", "100-continue");
        self.read(request.content_type("application/wasm").send(wasm))
    }

    pub(super) fn put<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        (media_type, body): (&str, Vec<u8>),
    ) -> anyhow::Result<T> {
        self.read(
            self.patient(self.agent.put(self.route(path)), query)?
                .content_type(media_type)
                .send(body),
        )
    }

    pub(super) fn pipeline(&self, name: &str) -> anyhow::Result<PipelineStatus> {
        self.get(&format!("pipelines/{name}"), &[])
    }

    pub(super) fn delete(&self, path: &str) -> anyhow::Result<()> {
        let request = self.agent.delete(self.route(path));
        self.accept(self.patient(request, &[])?.call()).map(drop)
    }

    fn complete<B>(
        &self,
        request: RequestBuilder<B>,
        query: Query<'_>,
    ) -> anyhow::Result<RequestBuilder<B>> {
        let request = request.query_pairs(query.iter().cloned());
        let request = match self.expected_revision {
            None => request,
            Some(0) => request.header("If-None-Match", "*"),
            Some(revision) => request.header("If-Match", format!("\"{revision}\"")),
        };
        match &self.token {
            None => Ok(request),
            Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(request.header("Authorization", format!("Bearer {token}")))
            }
            Some(_) => {
                bail!(
                    "the token may hold only visible ASCII, with no space or \"Bearer\"; check --token or BROOKLET_TOKEN"
                )
            }
        }
    }

    fn patient<B>(
        &self,
        request: RequestBuilder<B>,
        query: Query<'_>,
    ) -> anyhow::Result<RequestBuilder<B>> {
        self.complete(request.config().timeout_global(Some(Self::CHANGE_TIMEOUT)).build(), query)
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
            let remedy = match &*cause.to_lowercase() {
                it if it.contains("certificate") => "name its authority's certificate in SSL_CERT_FILE, and call it by a name that it has",
                it if it.contains("refused") || it.contains("timeout") || it.contains("look") => "start one with `brooklet serve`, or name another with --server",
                _ => "check --server, and whether it begins with http:// or https://",
            };
            anyhow!("cannot reach a node at {}: {cause}; {remedy}", self.url)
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
