//! `brooklet completions`

use std::io::Write;

use clap_complete::Shell;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub(super) fn run(args: &Args, mut whole: clap::Command) -> anyhow::Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut whole, "brooklet", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
