//! The dashboard. Pages are rendered whole; a small script fetches them again and patches what
//! differs, so there is one renderer, and it escapes everything.

mod figures;
mod frame;
mod latest;
mod overview;
mod pipeline;
mod results;
mod waiting;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};

use self::latest::LatestResults;
use crate::app::App;

#[derive(Default)]
pub(crate) struct Memory {
    latest_results: LatestResults,
}

pub(crate) async fn keep_history(_: Arc<App>) {}

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::page))
        .route("/pipelines/{name}", get(pipeline::page))
        .route("/assets/live.js", asset("text/javascript", include_str!("../../assets/live.js")))
        .route("/assets/style.css", asset("text/css", include_str!("../../assets/style.css")))
        .route("/assets/logo.svg", asset("image/svg+xml", include_str!("../../assets/logo.svg")))
}

fn asset(media_type: &'static str, content: &'static str) -> MethodRouter<Arc<App>> {
    get(move || async move { ([(CONTENT_TYPE, media_type)], content) })
}
