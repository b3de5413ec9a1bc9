//! The commands that need no broker and no server.

mod build;
mod check;
mod describe;
pub(crate) mod input;
mod new;
mod planner;
mod run;
mod test;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Starts a project with a function, a pipeline and a test
    New(new::Args),
    /// Compiles a module, and prints the path of its .wasm file
    Build(build::Args),
    /// Reports all of a pipeline's mistakes
    Check(check::Args),
    /// Draws a pipeline's stages, steps and internal topics
    Describe(describe::Args),
    /// Runs a pipeline over files, with no broker
    Run(Box<run::Args>),
    /// Runs the tests in the folder `tests` beside a pipeline
    Test(test::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Describe(args) => describe::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Test(args) => test::run(&args),
    }
}
