//! The routes that change a deployed pipeline.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use brooklet_catalog::Revision;
use brooklet_control::blocking::to_the_end;
use brooklet_control::change::{Resumption, Target};
use brooklet_control::types::{Page, PipelineStatus, RevisionDescription};
use brooklet_control::{change, status};
use brooklet_record::limits::PAGE_ITEMS;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Problem;
use super::conditional::{Changed, ConditionalHeaders, Tagged};
use super::extract::{BodyLimit, Name, Parameters};
use crate::app::{App, AppState};

const REVISIONS_A_PAGE: u32 = 20;

type Answer = Result<Tagged<PipelineStatus>, Problem>;

pub(super) fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(pause_pipeline))
        .routes(routes!(resume_pipeline))
        .routes(routes!(roll_back_pipeline))
        .routes(routes!(reset_pipeline))
        .routes(routes!(redrive_dead_letters))
        .routes(routes!(list_revisions))
}

/// Settings in a body that was ignored would look as if they had worked.
struct NoBody;

impl<S: Sync> FromRequest<S> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<NoBody, Problem> {
        const REMEDY: &str = "this route takes no body; give its parameters in the query string";
        let limit = BodyLimit { bytes: 1 << 10, what: "the body", remedy: REMEDY };
        match limit.read(request).await?.trim_ascii() {
            b"" | b"{}" => Ok(NoBody),
            _ => Err(Problem::bad_request(REMEDY)),
        }
    }
}

fn revision_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number| *number > 0)
}

async fn answer(app: &App, target: &Target, revision: Revision) -> Answer {
    Ok(status::as_seen_by(&app.control, &target.caller, &revision).await?.into())
}

/// Pause a pipeline: its tasks commit, keep their state, and read nothing
#[utoipa::path(post, path = "/v1/pipelines/{name}/pause", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders),
    responses((status = 200, body = PipelineStatus,
        description = "Ordered. Its status is `settled` once every task has paused")))]
async fn pause_pipeline(
    State(app): AppState,
    Changed(target): Changed,
    parameters: Parameters,
    _: NoBody,
) -> Answer {
    parameters.only(&[])?;
    answer(&app, &target, change::pause(&app.control, &target).await?).await
}

/// Resume a paused pipeline, or start a failed one again
#[utoipa::path(post, path = "/v1/pipelines/{name}/resume", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders,
        ("skip_lost" = Option<bool>, Query,
            description = "Go on past input that was deleted unread, and read a topic that was truncated or made anew"),
        ("keep_pause" = Option<bool>, Query, description = "Only start again after a failure, and leave a pause in force")),
    responses((status = 200, body = PipelineStatus,
        description = "Ordered. Its status is `settled` once every task runs")))]
async fn resume_pipeline(
    State(app): AppState,
    Changed(target): Changed,
    parameters: Parameters,
    _: NoBody,
) -> Answer {
    let parameters = parameters.only(&["skip_lost", "keep_pause"])?;
    let (skip_lost, keep_pause) = (parameters.flag("skip_lost")?, parameters.flag("keep_pause")?);
    answer(
        &app,
        &target,
        change::resume(&app.control, &target, Resumption { skip_lost, keep_pause }).await?,
    )
    .await
}

/// Make a new revision with an earlier one's code and settings
///
/// Refused with 409 if there is no earlier revision, if one of its modules has been deleted, or
/// if it cannot keep the present state.
#[utoipa::path(post, path = "/v1/pipelines/{name}/rollback", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders,
        ("to" = Option<u64>, Query, minimum = 1,
            description = "A revision's number. Default: the one before the current"),
        ("drop_state" = Option<Vec<String>>, Query, description = "A step whose state, or a source whose offsets, to give up"),
        ("reset" = Option<bool>, Query, description = "Clear state and read the input again"),
        ("force" = Option<bool>, Query, description = "Reset even if input that it has read is gone")),
    responses((status = 200, body = PipelineStatus,
        description = "The new revision, or the current one if it has that code and those settings")))]
async fn roll_back_pipeline(
    State(app): AppState,
    Changed(target): Changed,
    parameters: Parameters,
    _: NoBody,
) -> Answer {
    let parameters = parameters.only(&["to", "drop_state", "reset", "force"])?;
    let dropped = super::pipelines::dropped_state(&parameters)?;
    let to = parameters.last("to", "a revision's number", revision_number)?;
    let (reset, force) = (parameters.flag("reset")?, parameters.flag("force")?);
    to_the_end(async move {
        answer(
            &app,
            &target,
            change::rollback(&app.control, &target, to, (reset, force), &dropped).await?,
        )
        .await
    })
    .await
}

/// Clear a pipeline's state, and read its input again
#[utoipa::path(post, path = "/v1/pipelines/{name}/reset", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders,
        ("to" = Option<String>, Query, example = "2024-05-01T08:00:00Z",
            description = "`earliest`, `latest`, epoch milliseconds or an RFC 3339 time, \
                           in place of each source's `start`"),
        ("force" = Option<bool>, Query, description = "Reset even if input that it has read is gone")),
    responses((status = 200, description = "The new revision", body = PipelineStatus)))]
async fn reset_pipeline(
    State(app): AppState,
    Changed(target): Changed,
    parameters: Parameters,
    _: NoBody,
) -> Answer {
    let expected = "\"earliest\", \"latest\", epoch milliseconds, or an RFC 3339 time such as 2030-01-31T08:00:00Z";
    let parameters = parameters.only(&["to", "force"])?;
    let (to, force) =
        (parameters.last("to", expected, change::read_start)?, parameters.flag("force")?);
    to_the_end(async move {
        answer(&app, &target, change::reset(&app.control, &target, to, force).await?).await
    })
    .await
}

/// Put the dead letters so far back in at the steps where they failed, each once
#[utoipa::path(post, path = "/v1/pipelines/{name}/dead-letters/redrive", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders),
    responses((status = 200, body = PipelineStatus,
        description = "Ordered. It is done once the status is `settled` with no `redrive_remaining`")))]
async fn redrive_dead_letters(
    State(app): AppState,
    Changed(target): Changed,
    parameters: Parameters,
    _: NoBody,
) -> Answer {
    parameters.only(&[])?;
    answer(&app, &target, change::redrive(&app.control, &target).await?).await
}

/// List a pipeline's revisions, newest first, each with how it differs from the one before
#[utoipa::path(get, path = "/v1/pipelines/{name}/revisions", tag = "pipelines",
    params(("name" = String, Path),
        ("after" = Option<u64>, Query, minimum = 1, description = "The `next` of the page before"),
        ("limit" = Option<u32>, Query, minimum = 1,
            description = "Default: 20. A page of large files may end sooner")),
    responses((status = 200, description = "A page", body = Page<RevisionDescription>)))]
async fn list_revisions(
    State(app): AppState,
    Name(name): Name,
    parameters: Parameters,
) -> Result<Json<Page<RevisionDescription>>, Problem> {
    let parameters = parameters.only(&["after", "limit"])?;
    let after = parameters.last("after", "the \"next\" of the page before", revision_number)?;
    let limit = parameters.limit()?.unwrap_or(REVISIONS_A_PAGE.min(PAGE_ITEMS.get()));
    Ok(Json(change::revisions(&app.control, &name, after, limit).await?))
}
