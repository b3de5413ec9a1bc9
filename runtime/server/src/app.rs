//! What a node's handlers share.

use std::sync::Arc;

use axum::extract::State;
use brooklet_control::Control;

use crate::access::Access;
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
