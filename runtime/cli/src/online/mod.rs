//! The commands that talk to a broker or to a node.

mod audit;
mod brokers;
mod client;
mod completions;
mod consume;
mod control;
mod deploy;
mod dev;
mod formats;
mod inspect;
mod node;
mod produce;
mod schema;
mod sensors;
mod serve;
mod simulate;
mod status;
mod stop;
mod token;
mod values;
mod wait;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a pipeline on an embedded broker, print its results, and redeploy on each change
    Dev(Box<dev::Args>),
    /// Run a node: the REST API, the dashboard and a share of every pipeline
    Serve(Box<serve::Args>),
    /// Build, upload and register a pipeline, and wait until it runs
    Deploy(deploy::Args),
    /// Show the deployed pipelines, or one in detail
    Status(status::Args),
    #[command(flatten)]
    Control(control::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Make, list and revoke tokens that keep a team to its own pipelines and topics
    #[command(subcommand)]
    Token(token::Command),
    /// Show who has asked for which change, and what came of it
    Audit(audit::Args),
    /// Write a file to a topic
    Produce(Box<produce::Args>),
    /// Print a topic's committed records
    Consume(Box<consume::Args>),
    /// Print Rust or Python types for a schema, for a function to take
    Schema(schema::Args),
    /// Write made-up readings to a topic
    Simulate(simulate::Args),
    /// Print a script that completes commands and flags in your shell
    Completions(completions::Args),
}

pub(crate) fn run(command: Command, whole: fn() -> clap::Command) -> anyhow::Result<ExitCode> {
    let outcome = match command {
        Command::Dev(args) => dev::run(&args),
        Command::Serve(args) => serve::run(*args),
        Command::Deploy(args) => deploy::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Control(command) => control::run(command),
        Command::Inspect(command) => inspect::run(command),
        Command::Token(command) => token::run(command),
        Command::Audit(args) => audit::run(&args),
        Command::Produce(args) => produce::run(&args),
        Command::Consume(args) => consume::run(&args),
        Command::Schema(args) => schema::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Completions(args) => completions::run(&args, whole()),
    };
    outcome.map(|()| ExitCode::SUCCESS)
}
