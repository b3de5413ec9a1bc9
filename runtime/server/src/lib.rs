//! A node as others meet it: the REST API, the dashboard, metrics, and who may use them.
//!
//! The handlers read a request, and hand it to `brooklet_control`.

mod access;
mod advertise;
mod api;
mod app;
mod dashboard;
mod listener;
mod metrics;
mod node;
mod readiness;

pub use access::{BadToken, Tokens};
pub use dashboard::page_routes;
pub use listener::Tls;
pub use node::{Error, Node, NodeConfig};
