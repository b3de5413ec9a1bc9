//! Clauses on single records and groups, without the engine.

#![allow(clippy::unwrap_used)]

mod duckdb;
mod harness;
mod limits;
mod records;
mod states;
