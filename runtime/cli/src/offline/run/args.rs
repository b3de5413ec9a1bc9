//! The flags of `brooklet run`.

use std::path::PathBuf;

use super::super::input::InputArgs;
use super::super::planner::PipelineArgs;
use crate::output::OutputFormat;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) pipeline: PipelineArgs,
    /// Files, or - for stdin. Each is one partition [default: the pipeline's [dev] input]
    #[arg(long, short, value_name = "[SOURCE=]FILE", num_args = 1..)]
    pub(super) input: Vec<String>,
    /// Orders each file by time first
    #[arg(long)]
    pub(super) sort: bool,
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    pub(super) output_format: OutputFormat,
    /// Prints only this sink's records; may be repeated
    #[arg(long, value_name = "SINK")]
    pub(super) sink: Vec<String>,
    /// Keeps late records in this file
    #[arg(long, value_name = "FILE")]
    pub(super) late: Option<PathBuf>,
    /// Keeps failed records and unreadable rows in this file
    #[arg(long, value_name = "FILE")]
    pub(super) dead_letters: Option<PathBuf>,
    /// Exits with 1 if any record was late or failed, not only if most were
    #[arg(long)]
    pub(super) strict: bool,
    /// Prints on stderr what comes out of this source or step; may be repeated
    #[arg(long, value_name = "STEP")]
    pub(super) trace: Vec<String>,
    /// Gives the last line on stderr as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) files: InputArgs,
}
