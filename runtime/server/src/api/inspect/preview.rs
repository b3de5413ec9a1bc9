use axum::Json;
use axum::extract::{Request, State};
use brooklet_control::inspect::{self, MOST_PREVIEW_RECORDS, PREVIEW_RECORDS};
use brooklet_control::types::Bundle;
use brooklet_control::types::inspect::Preview;
use brooklet_record::limits::MODULE_BYTES;

use crate::api::Problem;
use crate::api::extract::{Name, Parameters};
use crate::api::modules::UPLOADS;
use crate::api::pipelines::read_request;
use crate::app::{AppState, Calling};

/// Run a pipeline file beside the current revision, and write nothing
#[utoipa::path(post, path = "/v1/pipelines/{name}/preview", tag = "inspect",
    params(("name" = String, Path),
        ("var" = Option<Vec<String>>, Query, description = "NAME=VALUE, over the file's `[vars]`"),
        ("pin" = Option<Vec<String>>, Query, description = "MODULE@VERSION, in place of its latest"),
        ("drop_state" = Option<Vec<String>>, Query, description = "A step whose state, or a source whose offsets, to give up"),
        ("reset" = Option<bool>, Query, description = "Take it that no state is kept"),
        ("records" = Option<u32>, Query, minimum = 1, maximum = 100000,
            description = "How many recent records of each source. Default: 1,000")),
    request_body(content((String = "application/toml"), (Object = "application/json"),
        (Bundle = "application/vnd.brooklet.bundle+json"))),
    responses((status = 200, description = "Where their outputs differ", body = Preview)))]
pub(super) async fn preview_pipeline(
    State(app): AppState,
    Calling(caller): Calling,
    Name(name): Name,
    parameters: Parameters,
    request: Request,
) -> Result<Json<Preview>, Problem> {
    let parameters = parameters.only(&["var", "pin", "drop_state", "reset", "records"])?;
    let expected = format!("a number from 1 to {MOST_PREVIEW_RECORDS}");
    let records = parameters.last("records", &expected, |text| {
        text.parse().ok().filter(|records| (1..=MOST_PREVIEW_RECORDS).contains(records))
    })?;
    let _turn = UPLOADS.acquire().await;
    let request = read_request(caller, name, &parameters, request, MODULE_BYTES.get()).await?;
    Ok(Json(inspect::preview(&app.control, request, records.unwrap_or(PREVIEW_RECORDS)).await?))
}
