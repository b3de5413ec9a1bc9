//! Asking other nodes for what only they have.

use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};
use ureq::{Agent, Body};

use super::pinned_tls::PinnedTls;
use crate::Control;
use crate::heartbeat::Member;
use crate::node_pass::{NodePasses, SCHEME};
use crate::types::ProblemDetails;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A tail says something every second, so this also finds one whose node has frozen.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const ANSWER_BYTES: u64 = 128 << 20;

pub(super) type Query = Vec<(&'static str, String)>;

#[derive(Clone)]
pub(super) struct Peer {
    pub(super) id: String,
    address: String,
    certificate: Option<String>,
    passes: Option<NodePasses>,
}

impl Peer {
    /// The `members` other than this node.
    pub(super) fn among<'a>(
        control: &Control,
        members: impl IntoIterator<Item = &'a Member>,
    ) -> Vec<Peer> {
        let others = members.into_iter().filter(|member| member.id != control.data_dir.node_id);
        let peer = |member: &Member| Peer {
            id: member.id.clone(),
            address: member.address.clone(),
            certificate: member.certificate.clone(),
            passes: control.node_passes.clone(),
        };
        others.map(peer).collect()
    }

    /// Blocks. `path` follows `/v1/pipelines/`. The node answers for itself, and asks no other.
    pub(super) fn get(
        &self,
        path: &str,
        query: &Query,
        timeout: Option<Duration>,
    ) -> Result<Body, String> {
        // The question must go to that node and nowhere else.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_global(timeout);
        let (scheme, agent) = match self.certificate.clone() {
            Some(certificate) => {
                let connector = TcpConnector::default().chain(PinnedTls(certificate));
                ("https", Agent::with_parts(config.build(), connector, DefaultResolver::default()))
            }
            None => ("http", config.build().new_agent()),
        };
        let mut encoded = url::form_urlencoded::Serializer::new(String::new());
        let query = encoded.extend_pairs(query).append_pair("local", "true").finish();
        let target = format!("/v1/pipelines/{path}?{query}");
        let mut request = agent.get(format!("{scheme}://{}{target}", self.address));
        if let Some(passes) = &self.passes {
            let pass = passes.issue(&self.id, &target, jiff::Timestamp::now().as_second());
            request = request.header("authorization", format!("{SCHEME}{pass}"));
        }
        let response = request.call().map_err(|error| self.silence(error))?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let cause = body.read_json().map_or(status.to_string(), |it: ProblemDetails| it.detail);
        Err(format!("node {} at {} refused: {cause}", self.id, self.address))
    }

    pub(super) fn silence(&self, cause: impl std::fmt::Display) -> String {
        format!("node {} at {} did not answer: {cause}", self.id, self.address)
    }
}

/// Asks all `peers` at once. Gives each one's id, and its answer or why there is none.
pub(super) async fn ask_all<T: DeserializeOwned + Send + 'static>(
    peers: Vec<Peer>,
    path: &str,
    query: &Query,
) -> Vec<(String, Result<T, String>)> {
    let mut asking = tokio::task::JoinSet::new();
    for peer in peers {
        let (path, query) = (path.to_owned(), query.clone());
        asking.spawn_blocking(move || {
            let answer = peer.get(&path, &query, Some(ANSWER_TIMEOUT)).and_then(|body| {
                let answer = body.into_with_config().limit(ANSWER_BYTES).read_json();
                answer.map_err(|error| peer.silence(error))
            });
            (peer.id, answer)
        });
    }
    let mut answers = asking.join_all().await;
    answers.sort_by(|(a, _), (b, _)| a.cmp(b));
    answers
}
