//! What a node's handlers share.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use brooklet_control::{Caller, Control};

use crate::access::{Access, Viewer};
use crate::dashboard::{History, LatestResults};
use crate::readiness::Readiness;

pub(crate) type AppState = State<Arc<App>>;

pub(crate) struct App {
    pub(crate) control: Arc<Control>,
    pub(crate) access: Access,
    pub(crate) history: History,
    pub(crate) latest_results: Arc<LatestResults>,
    pub(crate) readiness: Arc<Readiness>,
}

/// Who made a request, as the control plane takes it.
pub(crate) struct Calling(pub(crate) Caller);

impl FromRequestParts<Arc<App>> for Calling {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        app: &Arc<App>,
    ) -> Result<Calling, Self::Rejection> {
        Ok(Calling(Viewer::from_request_parts(parts, app).await?.caller(&app.control)))
    }
}
