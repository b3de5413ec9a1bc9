use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use brooklet_control::tokens;
use brooklet_control::types::{CreatedToken, Page, TokenDescription, TokenRequest};
use brooklet_record::text::shorten;

use super::Problem;
use super::extract::{BodyLimit, Name, Paging};
use super::problem::Outcome;
use crate::app::AppState;

/// List the tokens that have a scope, with those that have expired or been revoked
#[utoipa::path(get, path = "/v1/tokens", tag = "access", params(Paging),
    responses((status = 200, description = "A page", body = Page<TokenDescription>)))]
pub(super) async fn list_tokens(
    State(app): AppState,
    paging: Paging,
) -> Result<Json<Page<TokenDescription>>, Problem> {
    let mut tokens = tokens::list(&app.control).await?;
    tokens.retain(|token| token.name > paging.after);
    Ok(Json(paging.page(tokens, |token| token.name.clone())))
}

/// Make a token with a scope
#[utoipa::path(put, path = "/v1/tokens/{name}", tag = "access", params(("name" = String, Path)),
    request_body(content = TokenRequest, example = json!({"scope": {"pipelines": ["risk-*"], "topics": ["risk.*"]}})),
    responses((status = 201, description = "The only answer that holds the token", body = CreatedToken)))]
pub(super) async fn create_token(
    State(app): AppState,
    Name(name): Name,
    request: Request,
) -> Result<(StatusCode, Extension<Outcome>, Json<CreatedToken>), Problem> {
    if !app.access.has_tokens() {
        let detail = "this node lets anyone do everything, so a scope would mean nothing; start it with --token";
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let wanted = serde_json::from_str(&BodyLimit::DEFINITION.read_text(request).await?).map_err(
        |error| {
            Problem::bad_request(format!(
                "the token's settings cannot be read: {}",
                shorten(&error.to_string(), 300)
            ))
        },
    )?;
    let created = tokens::create(&app.control, &name, wanted).await?;
    app.access.note_changed_tokens().await;
    Ok((
        StatusCode::CREATED,
        Extension(Outcome(created.description.scope.to_string())),
        Json(created),
    ))
}

/// Revoke a token. Every node refuses it within 5 s, and the pipelines that it deployed run on
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = 204, description = "Revoked")))]
pub(super) async fn revoke_token(
    State(app): AppState,
    Name(name): Name,
) -> Result<StatusCode, Problem> {
    tokens::revoke(&app.control, &name).await?;
    app.access.note_changed_tokens().await;
    Ok(StatusCode::NO_CONTENT)
}
