use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_control::blocking::to_the_end;
use brooklet_control::types::{Bundle, Page, PipelineStatus};
use brooklet_control::{Caller, change, deploy, plans, status};
use brooklet_plan::definition::{Syntax, Window, check_name};
use brooklet_record::limits::{PIPELINE_FILE_BYTES, SCHEMA_BYTES};
use brooklet_record::text::shorten;

use super::Problem;
use super::conditional::{Changed, ConditionalHeaders, Tagged, precondition};
use super::extract::{BodyLimit, Name, Paging, Parameters};
use crate::app::{AppState, Calling};

pub(super) fn file_limit() -> BodyLimit {
    BodyLimit {
        bytes: PIPELINE_FILE_BYTES.get(),
        what: "the pipeline file",
        remedy: "split the pipeline, or raise --limit pipeline-size",
    }
}

/// List the pipelines, each with its status
#[utoipa::path(get, path = "/v1/pipelines", tag = "pipelines", params(Paging),
    responses((status = 200, description = "A page", body = Page<PipelineStatus>)))]
pub(super) async fn list_pipelines(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<PipelineStatus>>, Problem> {
    let pipelines = status::list_for(&app.control, &caller, paging.range()).await?;
    Ok(Json(paging.page(pipelines, |pipeline| pipeline.name.clone())))
}

/// Deploy a pipeline file
#[utoipa::path(put, path = "/v1/pipelines/{name}", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders,
        ("var" = Option<Vec<String>>, Query, description = "NAME=VALUE, over the file's `[vars]`"),
        ("pin" = Option<Vec<String>>, Query, description = "MODULE@VERSION, in place of its latest"),
        ("pin_window" = Option<Vec<String>>, Query, description = "NAME=JSON, in place of its registered definition"),
        ("previewed" = Option<String>, Query, description = "A preview's `fingerprint`. Refused with 412 if it would now pin anything else"),
        ("drop_state" = Option<Vec<String>>, Query, description = "A step whose state, or a source whose offsets, to give up"),
        ("reset" = Option<bool>, Query, description = "Clear state and read the input again"),
        ("force" = Option<bool>, Query, description = "Reset even if input that it has read is gone")),
    request_body(content((String = "application/toml"), (Object = "application/json"),
        (Bundle = "application/vnd.brooklet.bundle+json"))),
    responses(
        (status = 201, description = "A new revision", body = PipelineStatus),
        (status = 200, description = "Nothing changed; if it had failed, it starts again", body = PipelineStatus)))]
pub(super) async fn put_pipeline(
    State(app): AppState,
    Calling(caller): Calling,
    Name(name): Name,
    parameters: Parameters,
    request: Request,
) -> Result<Tagged<PipelineStatus>, Problem> {
    let known = ["var", "pin", "pin_window", "previewed", "drop_state", "reset", "force"];
    let request = read_request(caller.clone(), name, &parameters.only(&known)?, request, 0).await?;
    if !request.stand_ins.is_empty() {
        return Err(Problem::bad_request("only a preview's bundle may hold modules; upload them"));
    }
    to_the_end(async move {
        let (revision, is_new) = deploy::deploy(&app.control, request).await?;
        Ok(Tagged { is_new, ..status::as_seen_by(&app.control, &caller, &revision).await?.into() })
    })
    .await
}

/// Reads a pipeline file from the body, and the parameters of a deployment. A bundle has room for
/// so many `module_bytes`.
pub(crate) async fn read_request(
    caller: Caller,
    name: String,
    parameters: &Parameters,
    request: Request,
    module_bytes: usize,
) -> Result<deploy::Request, Problem> {
    let vars = parameters.all("var", "NAME=VALUE", |text| {
        text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    })?;
    let pins = parameters.all("pin", "MODULE@VERSION", |text| {
        let (module, version) = text.split_once('@')?;
        check_name(module).ok()?;
        Some((module.to_owned(), version.parse::<u32>().ok()?))
    })?;
    let windows =
        parameters.all("pin_window", "NAME=JSON, with a window's definition", |text| {
            let (name, definition) = text.split_once('=')?;
            Some((name.to_owned(), Window::from_json(definition).ok()?))
        })?;
    let previewed = parameters.last("previewed", "a fingerprint", |text| Some(text.into()))?;
    let precondition = precondition(request.headers());
    let (reset, force) = (parameters.flag("reset")?, parameters.flag("force")?);
    let drop_state = dropped_state(parameters)?;
    let media_type = media_type(&request);
    let Bundle { pipeline: text, files, modules } = match media_type == Bundle::MEDIA_TYPE {
        true => read_bundle(request, module_bytes).await?,
        false => Bundle { pipeline: file_limit().read_text(request).await?, ..Bundle::default() },
    };
    let decode = |(name, base64): (String, String)| {
        check_name(&name).map_err(Problem::bad_request)?;
        let not_base64 =
            |_| Problem::bad_request(format!("the bundle's module {name:?} is not base64"));
        let bytes = BASE64.decode(base64).map_err(not_base64)?;
        Ok::<_, Problem>((name, bytes.into()))
    };
    let stand_ins = modules.into_iter().map(decode).collect::<Result<_, _>>()?;
    // As the command line reads a file, so that both make the same revision of it.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // curl calls every body a form unless told otherwise, and no TOML file begins with a brace.
    let syntax = match &*media_type {
        "application/toml" => Syntax::Toml,
        "application/json" => Syntax::Json,
        _ if text.trim_start().starts_with('{') => Syntax::Json,
        _ => Syntax::Toml,
    };
    Ok(deploy::Request {
        caller,
        name,
        text,
        syntax,
        files,
        vars: vars.into_iter().collect(),
        pins: pins.into_iter().collect(),
        windows: windows.into_iter().collect(),
        stand_ins,
        precondition,
        previewed,
        reset,
        force,
        drop_state,
    })
}

pub(super) fn dropped_state(parameters: &Parameters) -> Result<BTreeSet<String>, Problem> {
    let name = |text: &str| check_name(text).ok().map(|()| text.to_owned());
    let names = |list: &str| list.split(',').map(str::trim).map(name).collect::<Option<Vec<_>>>();
    let lists = parameters.all("drop_state", "the names of sources or steps", names)?;
    Ok(lists.into_iter().flatten().collect())
}

fn media_type(request: &Request) -> String {
    let header = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    header.and_then(|it| it.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

async fn read_bundle(request: Request, module_bytes: usize) -> Result<Bundle, Problem> {
    // Escaping may double a text.
    let bytes = 2 * (PIPELINE_FILE_BYTES.get() + SCHEMA_BYTES.get() + module_bytes);
    let (what, remedy) = ("the bundle", "split the pipeline, or raise --limit schema-size");
    let body = BodyLimit { bytes, what, remedy }.read_text(request).await?;
    serde_json::from_str(&body).map_err(|error| {
        let problem = error.to_string();
        Problem::bad_request(format!("the bundle cannot be read: {}", shorten(&problem, 300)))
    })
}

/// Show a pipeline's status
#[utoipa::path(get, path = "/v1/pipelines/{name}", tag = "pipelines", params(("name" = String, Path)),
    responses((status = 200, description = "Its status", body = PipelineStatus)))]
pub(super) async fn get_pipeline(
    State(app): AppState,
    Calling(caller): Calling,
    Name(name): Name,
) -> Result<Tagged<PipelineStatus>, Problem> {
    let revision = plans::current(&app.control, &name).await?;
    Ok(status::as_seen_by(&app.control, &caller, &revision).await?.into())
}

/// Delete a pipeline and its internal topics; sink, dead-letter and late topics stay
#[utoipa::path(delete, path = "/v1/pipelines/{name}", tag = "pipelines",
    params(("name" = String, Path), ConditionalHeaders), responses((status = 204, description = "Deleted")))]
pub(super) async fn delete_pipeline(
    State(app): AppState,
    Changed(target): Changed,
) -> Result<StatusCode, Problem> {
    to_the_end(async move { change::delete(&app.control, &target).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}
