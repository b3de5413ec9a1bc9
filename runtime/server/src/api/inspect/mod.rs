//! The routes that look into a pipeline.

mod letters;
mod live;
mod preview;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;

pub(super) fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(live::get_state))
        .routes(routes!(live::tail_step))
        .routes(routes!(live::get_logs))
        .routes(routes!(letters::list_dead_letters))
        .routes(routes!(letters::list_late_records))
        .routes(routes!(letters::replay_dead_letter))
        .routes(routes!(preview::preview_pipeline))
}
