//! Writing the audit trail: each change that is asked for, before it is made and again with its outcome.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::Method;
use axum::http::header::ETAG;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use brooklet_catalog::Act;
use brooklet_control::blocking::to_the_end;
use brooklet_record::text::shorten;

use super::problem::{Outcome, Problem};
use crate::access::Viewer;
use crate::app::App;

/// The others may hold what is not for every reader, as a variable may.
const TELLING_PARAMETERS: [&str; 6] =
    ["to", "reset", "force", "drop_state", "skip_lost", "keep_pause"];
const WRITING_RECORDS: &str = "write records";
const TEXT_BYTES: usize = 500;

pub(super) struct Change {
    action: String,
    kind: String,
    name: String,
}

impl Change {
    /// Anything but a GET under `/v1` is one, unless it is known to change nothing.
    pub(super) fn asked_by(request: &Parts, route: &str, name: &str) -> Option<Change> {
        let mut segments = route.strip_prefix("/v1/")?.split('/');
        let kind = segments.next()?.trim_end_matches('s');
        let verb =
            match (&request.method, kind, segments.next_back().filter(|last| *last != "{name}")) {
                (&Method::GET | &Method::HEAD, ..) | (_, _, Some("preview" | "replay")) => {
                    return None;
                }
                (_, _, Some("records")) => WRITING_RECORDS,
                (_, _, Some(verb)) => verb,
                (&Method::DELETE, "token", _) => "revoke",
                (&Method::DELETE, "topic", _) => "unregister",
                (&Method::DELETE, ..) => "delete",
                (_, "pipeline", _) => "deploy",
                (_, "module", _) => "upload",
                (_, "token", _) => "create",
                _ => "register",
            };
        let pairs = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let telling = pairs.filter(|(name, _)| TELLING_PARAMETERS.contains(&&**name));
        let action = match Vec::from_iter(telling.map(|(name, value)| format!("{name}={value}")))
            .join(", ")
        {
            parameters if parameters.is_empty() => verb.into(),
            parameters => format!("{verb} ({parameters})"),
        };
        Some(Change { action: storable(&action), kind: kind.into(), name: storable(name) })
    }

    /// It goes on to its end even if the client leaves, or a change could be made and not recorded.
    pub(super) async fn record(
        self,
        app: Arc<App>,
        viewer: &Viewer,
        address: IpAddr,
        answer: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        let Change { action, kind, name } = self;
        let is_routine = action == WRITING_RECORDS || !viewer.may_read();
        let act = Act {
            who: viewer.name().map(Into::into),
            address: address.to_string(),
            action,
            kind,
            name,
        };
        to_the_end(async move {
            let catalog = &app.control.catalog;
            // Records can be written while the database is down. The node's log then has the entry.
            let id = match is_routine && app.readiness.latest().database.is_some() {
                true => None,
                false => match catalog.begin_act(&act, is_routine).await {
                    Err(error) if !is_routine => return Problem::from(error).into_response(),
                    begun => begun.ok(),
                },
            };
            let response = answer.await;
            let (status, detail) =
                (response.status().as_u16(), storable(&detail_of(&response, &act)));
            let is_recorded = match id {
                Some(id) => catalog.end_act(id, status, &detail).await.is_ok(),
                None => false,
            };
            if !is_recorded {
                let Act { who, address, action, kind, name } = act;
                tracing::warn!(
                    who,
                    address,
                    action,
                    kind,
                    name,
                    status,
                    detail,
                    "the audit trail lacks this"
                );
            }
            response
        })
        .await
    }
}

fn detail_of(response: &Response, act: &Act) -> String {
    let tag = response
        .headers()
        .get(ETAG)
        .and_then(|tag| tag.to_str().ok())
        .filter(|_| act.kind == "pipeline");
    let revision = || Some(format!("revision {}", tag?.trim_matches('"')));
    response
        .extensions()
        .get::<Outcome>()
        .map(|it| it.0.clone())
        .or_else(revision)
        .unwrap_or_default()
}

/// Postgres takes no NUL in a text.
fn storable(text: &str) -> String {
    shorten(text, TEXT_BYTES).replace(char::is_control, " ")
}
