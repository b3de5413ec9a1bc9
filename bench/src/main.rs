//! Benchmarks and a chaos run of the real `brooklet` binary. A figure is printed only once the
//! results behind it have been checked. Linux only: CPU time and memory are read from `/proc`.

mod api;

mod bare_reader;
mod chaos;
mod cluster;
mod compare;
mod counting;
mod drain;
mod feed;
mod files;
mod follower;
mod frozen_broker;
mod idle;
mod keys;
mod node;
mod partitions;
mod process;
mod readings;
mod rescale;
mod services;
mod site;
mod state_size;
mod steady;
mod stop;
mod summaries;
mod takeover;
mod targets;
mod upgrade;
mod variants;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use crate::site::Site;

// As in `brooklet`, so that the bare reader is a fair floor.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Brooklet. The exit code is 1 if any result is wrong.
#[derive(Parser)]
struct Cli {
    /// The binary to measure [default: the one beside this program]
    #[arg(long, global = true, value_name = "PATH")]
    brooklet: Option<PathBuf>,
    /// Keep the logs of the nodes and the services, as a run that fails does
    #[arg(long, global = true)]
    keep_logs: bool,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Run the same jobs on Brooklet, Kafka Streams and Flink
    Compare(compare::Args),
    /// Run twenty queries of the Nexmark suite on Brooklet and Flink SQL
    Nexmark(compare::nexmark::Args),
    /// Drain sensor readings from Kafka with the bare reader, then with the whole job
    Drain(drain::Args),
    /// Compare the sensor job's CPU as a module and as SQL, on JSON and on Avro
    Variants(variants::Args),
    /// The pause in the output while one broker of three is frozen, beside a plain producer's
    FrozenBroker(frozen_broker::Args),
    /// Compare the CPU a result of hopping 1 h and 1 min, both every 1 s
    Hopping(files::HoppingArgs),
    /// Compare the time and memory of a file and of one ten times as long
    FileLength(files::LengthArgs),
    /// Compare a join's and a dedupe's state after some input and after ten times as much
    StateSize(state_size::Args),
    /// Time a takeover after SIGKILL and after SIGTERM
    Takeover(takeover::Args),
    /// Compare memory, CPU and restores with some keys in state and with ten times as many
    Keys(keys::Args),
    /// Time the pause in output while some keys move to other tasks, and ten times as many
    Rescale(rescale::Args),
    /// Compare the CPU of a re-key over some partitions and over ten times as many
    Partitions(partitions::Args),
    /// Drain a backlog of sensor readings with three nodes
    Cluster(cluster::Args),
    /// Measure a node whose pipelines have nothing to do
    Idle(idle::Args),
    /// Time the pause in output across an upgrade and a rollback
    Upgrade(upgrade::Args),
    /// Check every result of five jobs while they are reshaped, and nodes, brokers and Postgres fail
    Chaos(chaos::Args),
    #[command(hide = true)]
    BareReader(bare_reader::Args),
}

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(cli: Cli) -> Result<()> {
    let brooklet = cli.brooklet.unwrap_or(std::env::current_exe()?.with_file_name("brooklet"));
    let brooklet = || {
        ensure!(
            brooklet.is_file(),
            "{} is missing; build it or pass --brooklet",
            brooklet.display()
        );
        Ok(brooklet.as_path())
    };
    let on_site = |work: &dyn Fn(&Site) -> Result<()>| {
        stop::on_signals_and_panics()?;
        let is_replicated =
            matches!(cli.benchmark, Benchmark::Chaos(_) | Benchmark::FrozenBroker(_));
        Site::run(brooklet()?, if is_replicated { 3 } else { 1 }, cli.keep_logs, work)
    };
    match &cli.benchmark {
        Benchmark::Compare(args) => {
            compare::prepare(args)?;
            on_site(&|site| compare::run(site, args))
        }
        Benchmark::Nexmark(args) => {
            let suite = compare::nexmark::Suite::prepare(brooklet()?, args)?;
            on_site(&|site| suite.run(site))
        }
        Benchmark::Drain(args) => on_site(&|site| drain::run(site, args)),
        Benchmark::Variants(args) => on_site(&|site| variants::run(site, args)),
        Benchmark::FrozenBroker(args) => on_site(&|site| frozen_broker::run(site, args)),
        Benchmark::Hopping(args) => files::hopping(brooklet()?, args),
        Benchmark::FileLength(args) => files::length(brooklet()?, args),
        Benchmark::StateSize(args) => on_site(&|site| state_size::run(site, args)),
        Benchmark::Takeover(args) => on_site(&|site| takeover::run(site, args)),
        Benchmark::Keys(args) => on_site(&|site| keys::run(site, args)),
        Benchmark::Rescale(args) => on_site(&|site| rescale::run(site, args)),
        Benchmark::Partitions(args) => on_site(&|site| partitions::run(site, args)),
        Benchmark::Cluster(args) => on_site(&|site| cluster::run(site, args)),
        Benchmark::Idle(args) => on_site(&|site| idle::run(site, args)),
        Benchmark::Upgrade(args) => on_site(&|site| upgrade::run(site, args)),
        Benchmark::Chaos(args) => on_site(&|site| chaos::run(site, args)),
        Benchmark::BareReader(args) => bare_reader::run(args),
    }
}
