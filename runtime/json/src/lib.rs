//! Reads single fields out of JSON text, for the host and the stock functions alike.
//!
//! A source reads a time or a key from every record, so [`Path::find`] builds nothing. It stops at the
//! first member of the name, and checks no more of the document than it needs to get there.

mod canonical;
mod number;
mod path;
mod scanner;
mod value;

pub use number::Decimal;
pub use path::{Path, paths_in};
pub use value::{Json, Unreadable, is_same};
