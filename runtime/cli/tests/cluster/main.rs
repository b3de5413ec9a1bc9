//! The real binary, on Apache Kafka and Postgres. `scripts/test` starts both; otherwise run
//! `eval "$(scripts/services up)"` first.
#![allow(clippy::unwrap_used)]

mod backfills;
mod commands;
mod confluent;
mod delivery;
mod dev;
mod examples;
mod hangs;
mod harness;
mod helpers;
mod hosted;
mod hostile;
mod https;
mod java_consumer;
mod limits;
mod losses;
mod memory;
mod moves;
mod notices;
mod ownership_faults;
mod python;
mod record_faults;
mod registry;
mod repairs;
mod replicated;
mod resets;
mod scale_faults;
mod secrets;
mod secured;
mod shop;
mod sink_partitions;
mod spread_keys;
mod state_faults;
mod stored_formats;
mod tables;
mod time_faults;
mod topologies;
mod upgrades;
mod walkthrough;
mod weather;
mod window_keys;
