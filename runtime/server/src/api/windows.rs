use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use brooklet_control::types::{NamedWindow, Page};
use brooklet_control::{Error as ControlError, usage};
use brooklet_plan::definition::Window;

use super::Problem;
use super::conditional::{ConditionalHeaders, Tagged, precondition};
use super::extract::{BodyLimit, Name, Paging};
use crate::app::{AppState, Calling};

const KIND: &str = "registered window";

fn describe((name, window): (String, Window)) -> NamedWindow {
    NamedWindow { name, definition: window.to_json() }
}

fn tag_of(window: Window) -> String {
    format!("{:.16}", brooklet_sandbox::sha256(window.to_json().to_string().as_bytes()))
}

/// List the registered windows
#[utoipa::path(get, path = "/v1/windows", tag = "windows", params(Paging),
    responses((status = 200, description = "A page", body = Page<NamedWindow>)))]
pub(super) async fn list_windows(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<NamedWindow>>, Problem> {
    let windows = usage::windows(&app.control, &caller, paging.range())
        .await?
        .into_iter()
        .map(describe)
        .collect();
    Ok(Json(paging.page(windows, |window: &NamedWindow| window.name.clone())))
}

/// Register a window; deployed revisions keep the definition that they had
#[utoipa::path(put, path = "/v1/windows/{name}", tag = "windows",
    params(("name" = String, Path), ConditionalHeaders),
    request_body(content = Object, content_type = "application/json",
        description = "One of `tumbling`, `hopping` (with `every`), `session`, `sliding` and `calendar`",
        example = json!({"tumbling": "1s"})),
    responses(
        (status = 201, description = "Newly registered", body = NamedWindow),
        (status = 200, description = "It was registered before", body = NamedWindow)))]
pub(super) async fn put_window(
    State(app): AppState,
    Calling(caller): Calling,
    Name(name): Name,
    request: Request,
) -> Result<Tagged<NamedWindow>, Problem> {
    let precondition = precondition(request.headers());
    let window = Window::from_json(&BodyLimit::DEFINITION.read_text(request).await?)
        .map_err(|problems| ControlError::in_definition("the window", &problems))?;
    let allow = |earlier: Option<Window>| {
        precondition.check("window", &name, earlier.map(|it| (tag_of(it), format!("is {it}"))))
    };
    let is_new = app.control.catalog.put_window(&name, window, caller.as_owner(), allow).await?;
    Ok(Tagged { tag: tag_of(window), is_new, body: describe((name, window)) })
}

/// Describe a registered window
#[utoipa::path(get, path = "/v1/windows/{name}", tag = "windows", params(("name" = String, Path)),
    responses((status = 200, description = "The window", body = NamedWindow)))]
pub(super) async fn get_window(
    State(app): AppState,
    Name(name): Name,
) -> Result<Tagged<NamedWindow>, Problem> {
    let window = app
        .control
        .catalog
        .window(&name)
        .await?
        .ok_or_else(|| ControlError::not_found(KIND, &name))?;
    Ok(Tagged { tag: tag_of(window), is_new: false, body: describe((name, window)) })
}

/// Delete a window that no pipeline uses
#[utoipa::path(delete, path = "/v1/windows/{name}", tag = "windows", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub(super) async fn delete_window(
    State(app): AppState,
    Name(name): Name,
) -> Result<StatusCode, Problem> {
    let existed = app.control.catalog.delete_window(&name).await?;
    Ok(existed
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ControlError::not_found(KIND, &name))?)
}
