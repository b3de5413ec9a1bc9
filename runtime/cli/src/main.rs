//! The `brooklet` command.

mod limits;
mod offline;
mod online;
mod output;
mod project;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::limits::LimitArgs;
use crate::output::{WrongUsage, note};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs WebAssembly functions over Kafka topics, or over files.
///
/// A PIPELINE is a file, or a folder that holds pipeline.toml. The exit code is 0 on success, 1 on
/// failure and 2 on wrong usage.
#[derive(Parser)]
#[command(name = "brooklet", version, after_long_help = limits::defaults())]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Offline(offline::Command),
    #[command(flatten)]
    Online(online::Command),
}

fn main() -> ExitCode {
    brooklet_sandbox::enable_child_compiler();
    let Cli { command, limits } = Cli::parse();
    let outcome = limits.apply().and_then(|()| match command {
        Command::Offline(command) => {
            log_to_stderr();
            offline::run(command)
        }
        Command::Online(command) => online::run(command, <Cli as clap::CommandFactory>::command),
    });
    outcome.unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        note(format_args!("error: {error:#}"));
        ExitCode::from(if error.is::<WrongUsage>() { 2 } else { 1 })
    })
}

/// Shows what functions log, and warnings. `RUST_LOG` chooses otherwise.
fn log_to_stderr() {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("warn,{}=info", brooklet_sandbox::LOG_TARGET)));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}
