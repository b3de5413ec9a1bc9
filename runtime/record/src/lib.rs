//! Records, and what every other crate needs to talk about them: times, fields, limits and text.
//!
//! A [`Record`] owns its bytes, and suits one record at a time. On the way through a pipeline,
//! thousands travel together in the columns of a [`batch::Batch`].

pub mod batch;
pub mod calendar;
pub mod fields;
pub mod limits;
pub mod partitioner;
mod record;
pub mod text;
pub mod time;
pub mod wire;

pub use record::*;
