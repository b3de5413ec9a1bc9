//! Nodes started in this process, on Apache Kafka and Postgres, and driven over HTTP.
#![allow(clippy::unwrap_used)]

mod access;
mod browser;
mod control;
mod dashboard;
#[path = "../../../catalog/tests/catalog/database.rs"]
mod database;
mod harness;
mod inspect;
mod metrics;
mod nodes;
mod pipelines;
mod refusals;
mod registry;
mod relay;
#[allow(dead_code, reason = "the command line's tests use the rest")]
#[path = "../../../cli/tests/cluster/harness/services.rs"]
mod services;
mod teams;
