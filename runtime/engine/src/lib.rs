//! Brooklet's engine: what a pipeline means, apart from where its records come from.
//!
//! A pipeline file is read into a [`definition::Pipeline`], which the planner checks and cuts into
//! the stages of a [`plan::Plan`]. A stage runs as [`task::Task`]s: synchronous state machines that
//! are handed records and the time of day, and hand back records. Nothing here does I/O or reads a
//! clock, so Kafka workers, `brooklet run` and `brooklet test` all drive the same code.

pub mod batch;
pub mod definition;
pub mod fields;
pub mod function;
pub mod inspect;
pub mod limits;
pub mod local;
mod operators;
pub mod partitioner;
pub mod plan;
pub mod record;
pub mod state;
pub mod task;
pub mod text;
pub mod time;
pub mod wire;
