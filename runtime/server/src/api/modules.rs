use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use brooklet_catalog::Range;
use brooklet_control::Error as ControlError;
use brooklet_control::blocking::to_the_end;
use brooklet_control::library::is_stock;
use brooklet_control::types::{FunctionDescription, ModuleVersion, Page, UsedVersion};
use brooklet_control::usage;
use brooklet_record::limits::MODULE_BYTES;
use tokio::sync::Semaphore;

use super::Problem;
use super::extract::{BodyLimit, Name, Paging, Parameters, created_if};
use super::problem::Outcome;
use crate::app::{AppState, Calling};

pub(super) fn module_limit() -> BodyLimit {
    BodyLimit {
        bytes: MODULE_BYTES.get(),
        what: "the module",
        remedy: "build it with `brooklet build`, split it, or raise --limit module-size",
    }
}

/// Each upload is held in memory until it has had its turn to compile.
pub(super) static UPLOADS: Semaphore = Semaphore::const_new(4);

/// List the latest version of each module
#[utoipa::path(get, path = "/v1/modules", tag = "modules", params(Paging),
    responses((status = 200, description = "A page", body = Page<ModuleVersion>)))]
pub(super) async fn list_modules(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<ModuleVersion>>, Problem> {
    app.control.library.register_stock(|_| true).await?;
    let modules = usage::modules(&app.control, &caller, paging.range()).await?;
    let modules: Vec<ModuleVersion> = modules.into_iter().map(Into::into).collect();
    Ok(Json(paging.page(modules, |module| module.name.clone())))
}

/// Upload a module
#[utoipa::path(put, path = "/v1/modules/{name}", tag = "modules", params(("name" = String, Path)),
    request_body(description = "The .wasm file", content(("application/wasm"))),
    responses(
        (status = 201, description = "A new version", body = ModuleVersion),
        (status = 200, description = "The latest version has these bytes", body = ModuleVersion)))]
pub(super) async fn put_module(
    State(app): AppState,
    Calling(caller): Calling,
    Name(name): Name,
    request: Request,
) -> Result<impl IntoResponse, Problem> {
    module_limit().check_declared(&request)?;
    let turn = UPLOADS.acquire().await;
    let bytes = module_limit().read(request).await?;
    let upload = async move {
        let _turn = turn;
        app.control.library.upload(&name, bytes, caller.as_owner()).await
    };
    let (module, is_new) = to_the_end(upload).await?;
    let outcome = Extension(Outcome(format!("version {}", module.version)));
    Ok((outcome, created_if(is_new, ModuleVersion::from(module))))
}

/// Describe a module
#[utoipa::path(get, path = "/v1/modules/{name}", tag = "modules",
    params(("name" = String, Path), ("version" = Option<u32>, Query, description = "Default: the latest")),
    responses((status = 200, description = "The module", body = ModuleVersion)))]
pub(super) async fn get_module(
    State(app): AppState,
    Name(name): Name,
    parameters: Parameters,
) -> Result<Json<ModuleVersion>, Problem> {
    let parameters = parameters.only(&["version"])?;
    let version = parameters.last("version", "a version's number", |text| text.parse().ok())?;
    app.control.library.register_stock(|stock| stock == name).await?;
    let module =
        app.control.catalog.module(&name, version).await?.ok_or_else(|| match version {
            Some(version) => ControlError::not_found("module", &format!("{name}@{version}")),
            None => ControlError::not_found("module", &name),
        })?;
    Ok(Json(module.into()))
}

/// List a module's versions, newest first, each with the pipelines that use it
#[utoipa::path(get, path = "/v1/modules/{name}/versions", tag = "modules",
    params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page", body = Page<UsedVersion>)))]
pub(super) async fn list_versions(
    State(app): AppState,
    Name(name): Name,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<UsedVersion>>, Problem> {
    app.control.library.register_stock(|stock| stock == name).await?;
    let pipelines = caller.pipelines(&app.control).await?;
    let mut versions = usage::module_versions(&app.control, &name, &pipelines).await?;
    if versions.is_empty() {
        return Err(ControlError::not_found("module", &name).into());
    }
    versions.retain(|it| paging.after.parse().ok().is_none_or(|after: u32| it.version < after));
    Ok(Json(paging.page(versions, |it| it.version.to_string())))
}

/// Delete every version of a module that no pipeline uses
#[utoipa::path(delete, path = "/v1/modules/{name}", tag = "modules", params(("name" = String, Path)),
    responses((status = 204, description = "Deleted")))]
pub(super) async fn delete_module(
    State(app): AppState,
    Name(name): Name,
) -> Result<StatusCode, Problem> {
    if is_stock(&name) {
        return Err(brooklet_catalog::Error::Stock(name).into());
    }
    let existed = app.control.catalog.delete_module(&name).await?;
    Ok(existed
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ControlError::not_found("module", &name))?)
}

/// List the functions of each module's latest version
#[utoipa::path(get, path = "/v1/functions", tag = "modules", params(Paging),
    responses((status = 200, description = "A page", body = Page<FunctionDescription>)))]
pub(super) async fn list_functions(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<FunctionDescription>>, Problem> {
    app.control.library.register_stock(|_| true).await?;
    let after = &*paging.after;
    let (module, function) = after.split_once('/').unwrap_or((after, ""));
    let mut functions = sorted_functions(usage::modules(&app.control, &caller, Range::ALL).await?);
    functions.retain(|listed| (&*listed.module, &*listed.name) > (module, function));
    Ok(Json(paging.page(functions, |function| format!("{}/{}", function.module, function.name))))
}

fn sorted_functions(
    modules: impl IntoIterator<Item = brooklet_catalog::ModuleVersion>,
) -> Vec<FunctionDescription> {
    let mut functions: Vec<_> =
        modules.into_iter().flat_map(|module| ModuleVersion::from(module).functions).collect();
    functions.sort_by(|a, b| (&a.module, &a.name).cmp(&(&b.module, &b.name)));
    functions
}
