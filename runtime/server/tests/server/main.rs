//! Nodes started in this process, on Apache Kafka and Postgres, and driven over HTTP.
#![allow(clippy::unwrap_used)]

mod browser;
mod dashboard;
#[path = "../../../catalog/tests/catalog/database.rs"]
mod database;
mod harness;
mod nodes;
mod pipelines;
mod refusals;
mod registry;
mod relay;
