//! The REST API.

mod audit;
mod conditional;
mod control;
pub(crate) mod extract;
mod guard;
mod inspect;
mod modules;
mod nodes;
pub(crate) mod pipelines;
mod problem;
mod recording;
mod records;
mod tokens;
mod topics;
mod windows;

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use brooklet_control::types;
use brooklet_record::text::quote;
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, PathItem, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::{Rule, sign_in};
use crate::app::App;
use crate::dashboard::{self, Visit};
use crate::metrics;

pub(crate) use self::problem::Problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "Brooklet", description = "Runs WebAssembly functions over Kafka topics."),
    components(schemas(types::ProblemDetails))
)]
struct Description;

pub(crate) fn router(app: Arc<App>) -> Router {
    let (api, mut description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(modules::list_modules))
        .routes(routes!(modules::put_module, modules::get_module, modules::delete_module))
        .routes(routes!(modules::list_versions))
        .routes(routes!(modules::list_functions))
        .routes(routes!(topics::list_topics))
        .routes(routes!(topics::put_topic, topics::get_topic, topics::delete_topic))
        .routes(routes!(records::post_records, records::latest_records))
        .routes(routes!(windows::list_windows))
        .routes(routes!(windows::put_window, windows::get_window, windows::delete_window))
        .routes(routes!(pipelines::list_pipelines))
        .routes(routes!(
            pipelines::put_pipeline,
            pipelines::get_pipeline,
            pipelines::delete_pipeline
        ))
        .merge(control::routes())
        .merge(inspect::routes())
        .routes(routes!(tokens::list_tokens))
        .routes(routes!(tokens::create_token, tokens::revoke_token))
        .routes(routes!(audit::list_audit_entries))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::healthz))
        .routes(routes!(nodes::readyz))
        .split_for_parts();
    describe_problems(&mut description);
    describe_tokens(&mut description);
    let description = Arc::new(description);
    api.route("/openapi.json", get(move || async move { Json(description) }))
        .route("/metrics", get(metrics::scrape))
        .merge(dashboard::routes())
        .merge(sign_in::routes())
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

/// Any operation can fail, and all fail in one shape.
fn describe_problems(description: &mut utoipa::openapi::OpenApi) {
    let problem = ResponseBuilder::new()
        .description("What went wrong, as RFC 9457 problem details")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("ProblemDetails"))))
        .build();
    for operation in description.paths.paths.values_mut().flat_map(operations) {
        operation.responses.responses.insert("default".into(), problem.clone().into());
    }
}

fn describe_tokens(description: &mut utoipa::openapi::OpenApi) {
    const SCHEME: &str = "token";
    let mut bearer = Http::new(HttpAuthScheme::Bearer);
    bearer.description =
        Some("The node's --token, if it has one; for a GET, its --read-token; or a token within its scope".into());
    let components = description.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, SecurityScheme::Http(bearer));
    let guarded =
        description.paths.paths.iter_mut().filter(|(path, _)| Rule::of(path) != Some(Rule::Open));
    for operation in guarded.flat_map(|(_, path)| operations(path)) {
        operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
    }
}

fn operations(path: &mut PathItem) -> impl Iterator<Item = &mut Operation> {
    [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten()
}

async fn no_such_route(visit: Visit, uri: Uri) -> Response {
    let path = quote(uri.path().as_bytes());
    let detail = format!("there is no route {path}; see /openapi.json");
    visit.gone_astray(Problem::new(StatusCode::NOT_FOUND, detail))
}

async fn no_such_method(visit: Visit, method: Method, uri: Uri) -> Response {
    let (method, path) = (quote(method.as_str().as_bytes()), quote(uri.path().as_bytes()));
    let detail = format!("{path} does not take {method}; the Allow header lists what it takes");
    visit.gone_astray(Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail))
}
