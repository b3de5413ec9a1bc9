//! Dead letters and late records.

use axum::Json;
use axum::extract::{Request, State};
use brooklet_control::inspect;
use brooklet_control::types::Page;
use brooklet_control::types::inspect::{Letter, Replay};

use crate::api::Problem;
use crate::api::extract::{Name, Paging, Parameters};
use crate::api::modules::module_limit;
use crate::app::AppState;

/// List the pipeline's dead letters, newest first
#[utoipa::path(get, path = "/v1/pipelines/{name}/dead-letters", tag = "inspect",
    params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page, which is short if its records are large",
        body = Page<Letter>)))]
pub(super) async fn list_dead_letters(
    State(app): AppState,
    Name(name): Name,
    paging: Paging,
) -> Result<Json<Page<Letter>>, Problem> {
    Ok(Json(inspect::dead_letters(&app.control, &name, Some(&paging.after), count(&paging)).await?))
}

/// List the pipeline's late records, newest first
#[utoipa::path(get, path = "/v1/pipelines/{name}/late", tag = "inspect",
    params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page, which is short if its records are large",
        body = Page<Letter>)))]
pub(super) async fn list_late_records(
    State(app): AppState,
    Name(name): Name,
    paging: Paging,
) -> Result<Json<Page<Letter>>, Problem> {
    Ok(Json(inspect::late(&app.control, &name, Some(&paging.after), count(&paging)).await?))
}

/// A range has one item more than its page.
fn count(paging: &Paging) -> usize {
    paging.range().limit as usize - 1
}

/// Run one dead letter through the current revision, on empty state, and write nothing
#[utoipa::path(post, path = "/v1/pipelines/{name}/dead-letters/replay", tag = "inspect",
    params(("name" = String, Path),
        ("offset" = Option<i64>, Query, minimum = 0, description = "Default: the newest letter"),
        ("partition" = Option<u32>, Query, description = "Of the dead-letter topic. Default: 0")),
    request_body(description = "Nothing, or a module to use in place of the step's",
        content(("application/wasm"))),
    responses((status = 200, description = "What it gave, or how it failed", body = Replay)))]
pub(super) async fn replay_dead_letter(
    State(app): AppState,
    Name(name): Name,
    parameters: Parameters,
    request: Request,
) -> Result<Json<Replay>, Problem> {
    let parameters = parameters.only(&["offset", "partition"])?;
    let offset = parameters.last("offset", "a dead letter's offset", |text| {
        text.parse().ok().filter(|offset: &i64| *offset >= 0)
    })?;
    let partition = parameters.last("partition", "a number", |text| text.parse().ok())?;
    if partition.is_some() && offset.is_none() {
        return Err(Problem::bad_request("\"partition\" needs \"offset\""));
    }
    let module = module_limit().read(request).await?;
    let at = offset.map(|offset| (partition.unwrap_or(0), offset));
    Ok(Json(
        inspect::replay(&app.control, &name, at, Some(module).filter(|it| !it.is_empty())).await?,
    ))
}
