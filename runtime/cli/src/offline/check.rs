//! `brooklet check`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::planner::{PipelineArgs, Planner};
use crate::output::{counted, print, print_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Reports as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut planner = Planner::open(&args.pipeline)?;
    let file = planner.file.path.display().to_string();
    if args.json {
        let problems = planner.try_plan(planner.file.draft.clone())?.err().unwrap_or_default();
        let ok = problems.is_empty();
        print_json(&json!({ "file": file, "ok": ok, "errors": problems.as_slice() }))?;
        return Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let plan = planner.plan()?.plan;
    print(format_args!(
        "{file} is valid: {}, {} and {} in {}",
        counted(plan.pipeline.sources.len(), "source"),
        counted(plan.pipeline.steps.len(), "step"),
        counted(plan.pipeline.sinks.len(), "sink"),
        counted(plan.stages.len(), "stage"),
    ))?;
    Ok(ExitCode::SUCCESS)
}
