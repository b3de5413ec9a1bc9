//! The commands that look into a deployed pipeline.

mod dead_letters;
mod logs;
mod preview;
mod show;
mod state;
mod tail;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a changed pipeline beside the deployed one, and show where their outputs differ
    Preview(preview::Args),
    /// Follow the records that a source or step gives
    Tail(tail::Args),
    /// Show what a step holds for a key
    State(state::Args),
    /// Show what a pipeline's functions have logged
    Logs(logs::Args),
    /// List, reproduce and repair the records that failed
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
}

pub(super) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Preview(args) => preview::run(&args),
        Command::Tail(args) => tail::run(&args),
        Command::State(args) => state::run(&args),
        Command::Logs(args) => logs::run(&args),
        Command::DeadLetters(command) => dead_letters::run(&command),
    }
}
