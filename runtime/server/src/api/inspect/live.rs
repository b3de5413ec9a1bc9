//! What only the nodes that run a pipeline have: state, records on their way, and logs.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_control::inspect::{self, LogFilter, Tail};
use brooklet_control::types::inspect::{Logs, StepState, TailEvent};
use brooklet_plan::definition::check_name;
use brooklet_record::limits::PAGE_ITEMS;

use crate::access::Viewer;
use crate::api::Problem;
use crate::api::extract::{Name, Parameters};
use crate::app::AppState;

/// The `{name}` and `{step}` of a path.
pub(super) struct PipelineStep(String, String);

impl<S: Sync> FromRequestParts<S> for PipelineStep {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<PipelineStep, Problem> {
        let Path((name, step)) = Path::<(String, String)>::from_request_parts(parts, &())
            .await
            .map_err(|_| Problem::bad_request("a name in the path is not UTF-8"))?;
        check_name(&name).and(check_name(&step)).map_err(Problem::bad_request)?;
        Ok(PipelineStep(name, step))
    }
}

fn is_local(parameters: &Parameters) -> Result<bool, Problem> {
    parameters.flag("local")
}

fn limit_or(parameters: &Parameters, default: u32) -> Result<usize, Problem> {
    Ok(parameters.limit()?.unwrap_or(default.min(PAGE_ITEMS.get())) as usize)
}

/// Look up a step's committed state, on whichever nodes have it
#[utoipa::path(get, path = "/v1/pipelines/{name}/state/{step}", tag = "inspect",
    params(("name" = String, Path),
        ("step" = String, Path, description = "A step with state, or a table that one reads"),
        ("key" = Option<String>, Query, description = "Without a key, the first entries"),
        ("key_base64" = Option<String>, Query, format = Byte, description = "A key that is not text"),
        ("limit" = Option<u32>, Query, minimum = 1, description = "Default: 100"),
        ("local" = Option<bool>, Query, description = "Ask no other node")),
    responses((status = 200, description = "Whole only if `unanswered` is empty", body = StepState)))]
pub(super) async fn get_state(
    State(app): AppState,
    PipelineStep(name, step): PipelineStep,
    parameters: Parameters,
) -> Result<Json<StepState>, Problem> {
    let parameters = parameters.only(&["key", "key_base64", "limit", "local"])?;
    let text = parameters.last("key", "text", |text| Some(text.as_bytes().to_vec()))?;
    let bytes = parameters.last("key_base64", "base64", |text| BASE64.decode(text).ok())?;
    if text.is_some() && bytes.is_some() {
        return Err(Problem::bad_request("give \"key\" or \"key_base64\", not both"));
    }
    let (key, limit) = (text.or(bytes), limit_or(&parameters, 100)?);
    Ok(Json(match is_local(&parameters)? {
        true => inspect::state_here(&app.control, &name, &step, key.as_deref(), limit).await?,
        false => inspect::state(&app.control, &name, &step, key.as_deref(), limit).await?,
    }))
}

/// Follow the records that a source or step gives, on all nodes
///
/// Each event's data is JSON. `ready` comes once every node listens; `record` is a line of the
/// `records` format; `dropped` counts what was left out; `notice` names a node that is not being
/// heard; `end` says why no more will come.
#[utoipa::path(get, path = "/v1/pipelines/{name}/tail/{step}", tag = "inspect",
    params(("name" = String, Path), ("step" = String, Path, description = "A source or a step"),
        ("local" = Option<bool>, Query, description = "Ask no other node")),
    responses((status = 200, description = "Server-sent events, until the client leaves",
        content_type = "text/event-stream", body = String)))]
pub(super) async fn tail_step(
    State(app): AppState,
    viewer: Viewer,
    PipelineStep(name, step): PipelineStep,
    parameters: Parameters,
) -> Result<Response, Problem> {
    let tail = Tail::open(
        app.control.clone(),
        viewer.caller(&app.control),
        name,
        step,
        is_local(&parameters.only(&["local"])?)?,
    )
    .await?;
    let chunks =
        futures_util::stream::unfold((tail, app, viewer), |(mut tail, app, viewer)| async move {
            let events = tail.next().await?;
            app.access.still_holds(&app.control, &viewer).await.then_some(())?;
            Some((Ok::<_, Infallible>(chunk_of(&events)), (tail, app, viewer)))
        });
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
    // Or nginx would hold events back until it had a buffer full.
    Ok((headers, [("x-accel-buffering", "no")], Body::from_stream(chunks)).into_response())
}

/// With no events, a comment: by that, each end finds out when the other has gone.
fn chunk_of(events: &[TailEvent]) -> String {
    if events.is_empty() {
        return ":\n\n".into();
    }
    let frame = |event: &TailEvent| format!("event: {}\ndata: {}\n\n", event.name(), event.data());
    events.iter().map(frame).collect()
}

/// Read what the pipeline's functions have logged lately, on all nodes
#[utoipa::path(get, path = "/v1/pipelines/{name}/logs", tag = "inspect",
    params(("name" = String, Path),
        ("step" = Option<String>, Query, description = "Only this source's or step's lines"),
        ("since" = Option<i64>, Query, description = "Only lines from this time on"),
        ("limit" = Option<u32>, Query, minimum = 1, description = "The last so many. Default: 200"),
        ("local" = Option<bool>, Query, description = "Ask no other node")),
    responses((status = 200, description = "Oldest first", body = Logs)))]
pub(super) async fn get_logs(
    State(app): AppState,
    Name(name): Name,
    parameters: Parameters,
) -> Result<Json<Logs>, Problem> {
    let parameters = parameters.only(&["step", "since", "limit", "local"])?;
    let filter = LogFilter {
        step: parameters.last("step", "a step's name", |text| Some(text.into()))?,
        since: parameters.last("since", "milliseconds since 1970", |text| text.parse().ok())?,
        limit: limit_or(&parameters, 200)?,
    };
    Ok(Json(match is_local(&parameters)? {
        true => inspect::logs_here(&app.control, &name, &filter),
        false => inspect::logs(&app.control, &name, &filter).await?,
    }))
}
