use axum::Json;
use axum::extract::State;
use brooklet_control::audit::{self, AuditFilter};
use brooklet_control::types::{AuditEntry, Page};
use brooklet_record::limits::PAGE_ITEMS;

use super::Problem;
use super::extract::Parameters;
use crate::app::{AppState, Calling};

/// List the changes that were asked for and what came of each, newest first
#[utoipa::path(get, path = "/v1/audit", tag = "access",
    params(("who" = Option<String>, Query, description = "Only those of the token with this name"),
        ("name" = Option<String>, Query, description = "Only those to what has this name"),
        ("after" = Option<i64>, Query, description = "The `next` of the page before"),
        ("limit" = Option<u32>, Query, minimum = 1, description = "Default: 100. A page may end sooner")),
    responses((status = 200, description = "A page", body = Page<AuditEntry>)))]
pub(super) async fn list_audit_entries(
    State(app): AppState,
    Calling(caller): Calling,
    parameters: Parameters,
) -> Result<Json<Page<AuditEntry>>, Problem> {
    let parameters = parameters.only(&["who", "name", "after", "limit"])?;
    let text = |name| parameters.last(name, "a name", |text| Some(text.into()));
    let before =
        parameters.last("after", "the \"next\" of the page before", |text| text.parse().ok())?;
    let filter = AuditFilter { who: text("who")?, name: text("name")?, before };
    let limit = parameters.limit()?.unwrap_or(PAGE_ITEMS.get().min(100));
    Ok(Json(audit::entries(&app.control, &caller, &filter, limit as usize).await?))
}
