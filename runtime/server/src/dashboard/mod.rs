//! The dashboard. Pages are rendered whole; a small script fetches them again and patches what
//! differs, so there is one renderer, and it escapes everything.
//!
//! No route here changes anything. Buttons and forms call the REST API, as any client would.

mod assets;
mod charts;
mod diff;
mod editor;
mod figures;
mod frame;
mod graph;
mod history;
mod latest;
mod modules;
mod overview;
mod parts;
mod pipeline;
mod records;
mod results;
mod sign_in;
mod topics;
mod trial;
mod windows;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use crate::app::App;

pub(crate) use self::frame::Visit;
pub(crate) use self::history::{History, keep_history};
pub(crate) use self::latest::LatestResults;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(overview::page))
        .route("/pipelines/{name}", get(pipeline::page))
        .route("/pipelines/{name}/{tab}", get(pipeline::page))
        .route("/pipelines/{name}/replay", post(pipeline::replay))
        .route("/editor", get(editor::page))
        .route("/editor/check", post(editor::check))
        .route("/editor/preview", post(editor::preview))
        .route("/modules", get(modules::page))
        .route("/topics", get(topics::list_page))
        .route("/topics/{name}", get(topics::topic_page))
        .route("/windows", get(windows::page))
        .route("/sign-in", get(sign_in::page))
        .route("/assets/{name}", get(assets::serve))
}
