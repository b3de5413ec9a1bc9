//! The sandbox, the SDK and the stock modules together, through real WebAssembly.

#![allow(clippy::unwrap_used)]

mod budget;
mod calls;
mod compiling;
mod faults;
mod harness;
mod logs;
mod stock_functions;
