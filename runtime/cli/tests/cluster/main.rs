//! The real binary, on Apache Kafka and Postgres. `scripts/test` starts both; otherwise run
//! `eval "$(scripts/services up)"` first.
#![allow(clippy::unwrap_used)]

mod commands;
mod delivery;
mod dev;
mod examples;
mod harness;
mod record_faults;
mod state_faults;
mod time_faults;
mod topologies;
mod walkthrough;
mod weather;
mod window_keys;
