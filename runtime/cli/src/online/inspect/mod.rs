//! The commands that look into a deployed pipeline.

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(super) fn run(command: Command) -> anyhow::Result<()> {
    match command {}
}
