//! What users registered, in Postgres or SQLite: the state that every node follows.
//!
//! Both databases run the same statements. Every write begins by raising one counter, so writers
//! take turns, and a follower learns from a single number whether anything changed.

mod audit;
mod changes;
mod connect;
mod definitions;
mod desired;
mod error;
mod modules;
mod moves;
mod nodes;
mod orders;
mod pipelines;
mod time_out;
mod tokens;
mod tunnel;

pub use audit::{Act, AuditEntry};
pub use changes::Changes;
pub use connect::Catalog;
pub use desired::{DesiredState, FailedMove, Move, Orders};
pub use error::{Error, Kind};
pub use modules::{ModuleVersion, Upload};
pub use nodes::{Heartbeat, LiveNode};
pub use pipelines::{Deployment, PinnedModule, PinnedSchema, Reason, RetiredLayout, Revision};
pub use tokens::{Scope, Token};

/// Part of a list in order of name: at most `limit` items, from the first name past `after`.
#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    pub after: &'a str,
    pub limit: u32,
}

impl Range<'_> {
    pub const ALL: Range<'static> = Range { after: "", limit: u32::MAX };
}
