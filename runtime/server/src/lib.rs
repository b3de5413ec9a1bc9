//! A node: the REST API, the dashboard, and the supervisor of this process's workers.
//!
//! The API only writes to the catalog. The supervisor of every node, this one included, follows
//! the catalog and starts or stops workers. Heartbeats carry their reports back to any node's API.

mod access;
mod advertise;
pub mod api;
mod app;
mod blocking;
mod control;
mod dashboard;
mod data_dir;
mod deploy;
mod heartbeat;
mod inspect;
mod library;
mod metrics;
mod module_set;
mod node;
mod plans;
mod retire;
mod status;
mod supervisor;

pub use access::{BadToken, Tokens};
pub use module_set::ModuleSet;
pub use node::{Error, Node, NodeConfig};
