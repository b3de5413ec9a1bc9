#![allow(clippy::unwrap_used)]

mod cases;
mod damage;
mod failures;
mod functions;
mod harness;
mod inspect;
mod join_model;
mod pipeline_file;
mod process;
mod redrive;
mod tables;
mod time_rules;
mod window_model;
