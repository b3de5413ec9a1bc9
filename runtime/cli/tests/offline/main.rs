//! The commands that need no broker, through the real binary.

#![allow(clippy::unwrap_used)]

mod binary;
mod check;
mod examples;
mod formats;
mod limits;
mod mistakes;
mod ordinary;
mod projects;
mod public_data;
mod python;
mod released;
mod run;
mod test_files;
