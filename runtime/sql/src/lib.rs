//! The `where` and `select` of a step.
//!
//! A clause is parsed and compiled once, into a [`Query`] that reads records' JSON as it is.
//! Expressions mean what they mean in DuckDB, but each value has a type of its own.

mod aggregate;
mod arithmetic;
mod compile;
mod expr;
mod functions;
mod pattern;
mod projection;
mod query;
mod scope;
mod syntax;
mod value;

pub use aggregate::{Accumulator, NoteValue};
pub use compile::{Grouping, Setting, has_aggregate};
pub use query::{Clause, Query};
pub use scope::Scope;
pub use syntax::Mistake;
