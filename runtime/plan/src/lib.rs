//! From a pipeline file to the plan that runs it.
//!
//! A file is read into a [`definition::Pipeline`]. The planner checks it against the functions that
//! it names, and cuts it into stages wherever records must come to their key's task:
//!
//! ```text
//! orders → filter → count by customer → sink        the file
//!
//! stage "orders"   source → filter → send           the plan
//! stage "count"    inbox → key → aggregate → finish → sink
//! ```
//!
//! A stage is a graph of nodes that one task can run without talking to another. It reads one
//! source, or a repartition topic that earlier stages send to. A step becomes one or more nodes.
//! Each revision stores its [`Plan`], and the next revision's is compared with it.

mod aggregate;
mod builder;
mod clauses;
mod conflicts;
mod declarations;
pub mod definition;
mod flow;
mod foreign_key;
mod former_names;
mod gathering;
mod globs;
mod join;
mod lineage;
mod loading;
mod node;
mod placement;
mod plan;
mod renames;
mod state_kind;
mod steps;
mod stored;
mod succession;
mod tables;

pub use builder::Registry;
pub use conflicts::{Conflict, Unless};
pub use declarations::{FunctionInfo, Kind, check_declarations};
pub use globs::Globs;
pub use node::{
    Aggregation, Call, Input, KeyCheck, Node, NullKey, Operation, RowGuard, Sender, Ttl, id_of,
};
pub use placement::Placement;
pub use plan::{FunctionUse, KeyRules, Plan, SqlUse, Stage};
pub use renames::Renames;
pub use stored::Heritage;
pub use succession::{Fate, Newcomer, Part, Succession};
