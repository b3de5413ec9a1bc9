//! Entity tags, and the requests that depend on them.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::{ETAG, HeaderMap, HeaderName, IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use brooklet_control::change::Target;
use brooklet_control::types::PipelineStatus;
use brooklet_control::{Precondition, Tags};
use serde::Serialize;
use utoipa::IntoParams;

use super::Problem;
use super::extract::Name;
use crate::app::{App, Calling};

/// For the API's description.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code)]
pub(super) struct ConditionalHeaders {
    /// Refused with 412 unless it has this ETag. A pipeline's is its revision, as in `"3"`.
    #[param(rename = "If-Match", nullable = false)]
    if_match: Option<String>,
    /// With `*`, refused with 412 if it exists.
    #[param(rename = "If-None-Match", nullable = false)]
    if_none_match: Option<String>,
}

pub(super) fn precondition(headers: &HeaderMap) -> Precondition {
    Precondition {
        must_match: tags(headers, IF_MATCH),
        must_not_match: tags(headers, IF_NONE_MATCH),
    }
}

/// A weak tag counts too, since a proxy that compresses an answer weakens its tag.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Tags> {
    let lines = Vec::from_iter(
        headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())),
    );
    let listed = Vec::from_iter(lines.iter().flat_map(|line| line.split(',')).map(str::trim));
    let bare = |tag: &&str| tag.trim_start_matches("W/").trim_matches('"').to_owned();
    match listed[..] {
        [] => None,
        ["*"] => Some(Tags::Any),
        _ => Some(Tags::OneOf(listed.iter().map(bare).collect())),
    }
}

/// The pipeline that a request would change.
pub(super) struct Changed(pub(super) Target);

impl FromRequestParts<Arc<App>> for Changed {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Changed, Problem> {
        let Name(name) = Name::from_request_parts(parts, &()).await?;
        let Ok(Calling(caller)) = Calling::from_request_parts(parts, app).await;
        Ok(Changed(Target { name, caller, precondition: precondition(&parts.headers) }))
    }
}

/// An answer with an `ETag`.
pub(super) struct Tagged<T> {
    pub(super) tag: String,
    pub(super) is_new: bool,
    pub(super) body: T,
}

impl From<PipelineStatus> for Tagged<PipelineStatus> {
    fn from(status: PipelineStatus) -> Self {
        Tagged { tag: status.revision.to_string(), is_new: false, body: status }
    }
}

impl<T: Serialize> IntoResponse for Tagged<T> {
    fn into_response(self) -> Response {
        let status = if self.is_new { StatusCode::CREATED } else { StatusCode::OK };
        (status, [(ETAG, format!("\"{}\"", self.tag))], Json(self.body)).into_response()
    }
}
