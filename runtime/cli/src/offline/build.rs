//! `brooklet build`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use brooklet_sandbox::Sandbox;
use serde_json::json;

use crate::output::{note, print, print_json};
use crate::project::{self, PipelineFile, module_bytes};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Rust or Python project, or a folder whose pipeline.toml lists some under [modules]
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Reports each module's path, hash and functions as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let sandbox = Sandbox::with_cache(brooklet_sandbox::user_cache())?;
    let mut reports = Vec::new();
    for dir in projects(&args.dir)? {
        let path = project::build(&dir)?;
        let shown = path.display().to_string();
        // A library that exports no functions builds well, and would fail only at deployment.
        let module = sandbox.compile(&module_bytes(&shown, &path)?).context(shown.clone())?;
        let functions = module.functions().iter();
        if args.json {
            let functions: Vec<_> = functions
                .map(|function| json!({ "name": function.name, "kind": function.kind.name() }))
                .collect();
            reports
                .push(json!({ "path": shown, "sha256": module.sha256(), "functions": functions }));
        } else {
            let functions: Vec<_> = functions
                .map(|function| format!("{} {}", function.kind.name(), function.name))
                .collect();
            note(format_args!("functions: {}", functions.join(", ")));
            print(shown)?;
        }
    }
    if args.json {
        print_json(&json!({ "modules": reports }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn projects(dir: &Path) -> Result<Vec<PathBuf>> {
    if project::has_manifest(dir) || !dir.join("pipeline.toml").exists() {
        return Ok(vec![dir.into()]);
    }
    let file = PipelineFile::load(dir, &[])?;
    if !file.draft.problems.is_empty() {
        note(file.explain(file.draft.problems.as_slice()));
        bail!("{} must be mended before its modules can be built", file.path.display());
    }
    let paths = file.draft.pipeline.modules.values().map(|path| file.dir.join(path));
    let projects: Vec<PathBuf> = paths.filter(|path| !path.is_file()).collect();
    if projects.is_empty() {
        note(format_args!("{} lists no project; nothing to build", file.path.display()));
    }
    Ok(projects)
}
