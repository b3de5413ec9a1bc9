//! The control plane: deploying, modules, supervision, status and inspection.
//!
//! A change only writes to the catalog. The supervisor of every node, this one included, follows
//! the catalog and starts or stops workers. Heartbeats carry their reports back, so any node can
//! answer for the whole cluster.

pub mod audit;
pub mod blocking;
mod caller;
pub mod change;
mod context;
pub mod data_dir;
pub mod deploy;
mod error;
mod generation;
pub mod heartbeat;
pub mod inspect;
pub mod library;
mod module_set;
mod moves;
pub mod node_pass;
pub mod plans;
mod precondition;
pub mod retire;
pub mod schemas;
mod secrets;
pub mod status;
pub mod supervisor;
pub mod tokens;
pub mod topic_formats;
mod topics;
pub mod types;
pub mod usage;

pub use caller::{Caller, Intent};
pub use context::Control;
pub use error::{Error, ErrorKind, Particulars};
pub use module_set::ModuleSet;
pub use precondition::{Precondition, Tags};
pub use secrets::Secrets;
