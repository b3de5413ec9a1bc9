#![allow(clippy::unwrap_used)]

mod calendar;
mod cases;
mod damage;
mod debezium;
mod ends;
mod failures;
mod findings;
mod foreign_keys;
mod formats;
mod functions;
mod harness;
mod inspect;
mod join_model;
mod joined_keys;
mod keys;
mod moves;
mod pipeline_file;
mod process;
mod redeploy;
mod redrive;
mod spread_keys;
mod sql;
mod table_model;
mod tables;
mod time_rules;
mod window_model;
