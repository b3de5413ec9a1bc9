//! The dashboard. Pages are rendered whole; a small script fetches them again and patches what
//! differs, so there is one renderer, and it escapes everything.
//!
//! No route here changes anything. Buttons and forms call the REST API, as any client would.

mod assets;
mod audit;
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
mod tokens;
mod topics;
mod trial;
mod windows;

use std::sync::Arc;

use axum::Router;
use axum::routing::{MethodRouter, get, post};

use crate::app::App;

pub(crate) use self::frame::Visit;
pub(crate) use self::history::{History, keep_history};
pub(crate) use self::latest::LatestResults;

fn handlers() -> [(&'static str, MethodRouter<Arc<App>>); 15] {
    [
        ("/", get(overview::page)),
        ("/pipelines/{name}", get(pipeline::page)),
        ("/pipelines/{name}/{tab}", get(pipeline::page)),
        ("/pipelines/{name}/replay", post(pipeline::replay)),
        ("/editor", get(editor::page)),
        ("/editor/check", post(editor::check)),
        ("/editor/preview", post(editor::preview)),
        ("/modules", get(modules::page)),
        ("/topics", get(topics::list_page)),
        ("/topics/{name}", get(topics::topic_page)),
        ("/windows", get(windows::page)),
        ("/tokens", get(tokens::page)),
        ("/audit", get(audit::page)),
        ("/sign-in", get(sign_in::page)),
        ("/assets/{name}", get(assets::serve)),
    ]
}

pub(crate) fn routes() -> Router<Arc<App>> {
    handlers()
        .into_iter()
        .fold(Router::new(), |router, (path, handler)| router.route(path, handler))
}

/// Every route of the dashboard, with each of a pipeline's tabs. `/openapi.json` lists the others.
pub fn page_routes() -> Vec<String> {
    let tabs = || {
        pipeline::TABS
            .iter()
            .map(|(tab, _)| *tab)
            .chain([pipeline::EDIT])
            .filter(|tab| !tab.is_empty())
    };
    let spelt_out = |path: &str| match path.strip_suffix("{tab}") {
        Some(pipeline) => tabs().map(|tab| format!("{pipeline}{tab}")).collect(),
        None => vec![path.to_owned()],
    };
    handlers().iter().flat_map(|(path, _)| spelt_out(path)).collect()
}
