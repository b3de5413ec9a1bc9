//! `brooklet test`: plays each `tests/*.toml` beside a pipeline.

mod compare;
mod file;
mod player;
mod records;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use serde_json::json;

use self::file::TestFile;
use super::planner::{PipelineArgs, Planner};
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Runs only the tests whose file names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Reports as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict {
    name: String,
    passed: bool,
    failure: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut planner = Planner::open(&args.pipeline)?;
    let paths = find_tests(&planner.file.dir.join("tests"), args.filter.as_deref())?;
    let tests: Vec<_> = paths.iter().map(|path| TestFile::load(path)).collect();
    // A test's variables may complete the pipeline. Without any, its mistakes are reported once.
    if tests.iter().flatten().all(|test| test.vars.is_empty()) {
        planner.plan()?;
    }
    let mut verdicts = Vec::new();
    for (path, test) in paths.iter().zip(tests) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let failure = match test {
            Ok(test) => run_one(&mut planner, &test)?.err(),
            Err(error) => Some(error),
        };
        let failure = failure.map(|error| format!("{error:#}"));
        match &failure {
            _ if args.json => {}
            None => print(format_args!("ok      {name}"))?,
            Some(failure) => print(format_args!("FAILED  {name}\n{failure}\n"))?,
        }
        verdicts.push(Verdict { name, passed: failure.is_none(), failure });
    }
    let passed = verdicts.iter().filter(|verdict| verdict.passed).count();
    let failed = verdicts.len() - passed;
    if args.json {
        print_json(&json!({ "passed": passed, "failed": failed, "tests": verdicts }))?;
    } else {
        print(format_args!("{passed} passed, {failed} failed"))?;
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The outer error is a module that cannot be built, which would fail every test alike.
fn run_one(planner: &mut Planner, test: &TestFile) -> Result<Result<()>> {
    // A test's expectations rest on its own variables, so they win over the command line's.
    let mut vars = planner.file.vars.clone();
    vars.extend(test.vars.clone());
    let (draft, _) = planner.file.read_with(&vars);
    Ok(match planner.try_plan(draft)? {
        Ok(planned) => player::play(test, &planned),
        Err(problems) => Err(anyhow!(planner.file.explain(problems.as_slice()))),
    })
}

fn find_tests(folder: &Path, filter: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.to_lowercase().ends_with(".toml")
            && !name.starts_with('.')
            && filter.is_none_or(|filter| name.contains(filter))
        {
            paths.push(entry.path());
        }
    }
    paths.sort();
    match filter {
        _ if !paths.is_empty() => Ok(paths),
        Some(filter) => bail!("no test in {} has {filter:?} in its name", folder.display()),
        None => bail!(
            "there are no tests: {} holds no .toml file; `brooklet new` writes one to copy from",
            folder.display()
        ),
    }
}
