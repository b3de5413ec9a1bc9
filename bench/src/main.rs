//! Benchmarks of the real `brooklet` binary. A figure is printed only once the results behind it
//! have been checked. Linux only: CPU time and memory are read from `/proc`.

mod bare_reader;
mod drain;
mod files;
mod node;
mod process;
mod readings;
mod state_size;
mod summaries;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

// As in `brooklet`, so that the bare reader is a fair floor.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Brooklet. The exit code is 1 if any result is wrong.
#[derive(Parser)]
struct Cli {
    /// The binary to measure [default: the one beside this program]
    #[arg(long, global = true, value_name = "PATH")]
    brooklet: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Drain sensor readings from Kafka with the bare reader, then with the whole job
    Drain(drain::Args),
    /// Compare the CPU a result of hopping 1 h and 1 min, both every 1 s
    Hopping(files::HoppingArgs),
    /// Compare the time and memory of a file and of one ten times as long
    FileLength(files::LengthArgs),
    /// Compare a join's and a dedupe's state after some input and after ten times as much
    StateSize(state_size::Args),
    #[command(hide = true)]
    BareReader(bare_reader::Args),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let brooklet = cli.brooklet.unwrap_or(std::env::current_exe()?.with_file_name("brooklet"));
    let brooklet = || {
        ensure!(
            brooklet.is_file(),
            "{} is missing; build it or pass --brooklet",
            brooklet.display()
        );
        Ok(brooklet.as_path())
    };
    match &cli.benchmark {
        Benchmark::Drain(args) => drain::run(brooklet()?, args),
        Benchmark::Hopping(args) => files::hopping(brooklet()?, args),
        Benchmark::FileLength(args) => files::length(brooklet()?, args),
        Benchmark::StateSize(args) => state_size::run(brooklet()?, args),
        Benchmark::BareReader(args) => bare_reader::run(args),
    }
}
