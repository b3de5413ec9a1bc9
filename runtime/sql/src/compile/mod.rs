//! From a syntax tree to what is evaluated. All that the tree may hold and a step cannot do is
//! refused here.

mod aggregates;
mod calls;
mod columns;
mod compiler;
mod expressions;
mod names;

pub use self::aggregates::has_aggregate;
pub(crate) use self::compiler::Compiler;
pub use self::compiler::{Grouping, Setting};
