//! A user's project on disk: its pipeline file and its modules.

mod cargo;
mod python;
pub(crate) mod text_file;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_control::types::Bundle;
use brooklet_plan::definition::{Draft, Problem, Syntax};
use brooklet_record::limits::{MODULE_BYTES, PIPELINE_FILE_BYTES};
use brooklet_record::text::size;

use crate::output::WrongUsage;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct VarArgs {
    /// Overrides one of the file's [vars]; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    pub(crate) vars: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Language {
    Rust,
    Python,
}

#[derive(Clone, Debug)]
pub(crate) struct PipelineFile {
    pub(crate) path: PathBuf,
    /// What the file's own paths are relative to.
    pub(crate) dir: PathBuf,
    pub(crate) text: String,
    pub(crate) syntax: Syntax,
    pub(crate) vars: BTreeMap<String, String>,
    /// With the file's mistakes, which are reported together with those that planning finds.
    pub(crate) draft: Draft,
    /// The schema files that it names, and those that they import.
    pub(crate) schema_files: BTreeMap<String, String>,
}

impl PipelineFile {
    /// Reads a file, or the one in a folder. `vars` are as `--var` takes them.
    pub(crate) fn load(path: &Path, vars: &[String]) -> Result<PipelineFile> {
        let vars = vars.iter().map(|var| assignment("--var", var)).collect::<Result<_>>()?;
        let path = locate(path)?;
        let text = text_file::read(&path, &PIPELINE_FILE_BYTES)?;
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        let syntax = if is_json { Syntax::Json } else { Syntax::Toml };
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty());
        let dir = dir.unwrap_or(Path::new(".")).to_owned();
        let (draft, schema_files) = Default::default();
        let file = PipelineFile { path, dir, text, syntax, vars, draft, schema_files };
        let (draft, schema_files) = file.read_with(&file.vars);
        Ok(PipelineFile { draft, schema_files, ..file })
    }

    /// Its draft under `vars`, and the schema files of that.
    pub(crate) fn read_with(
        &self,
        vars: &BTreeMap<String, String>,
    ) -> (Draft, BTreeMap<String, String>) {
        let (mut draft, mut files) = (Draft::read(&self.text, self.syntax, vars), BTreeMap::new());
        let mut read = |path: &str| text_file::read_schema(&self.dir.join(path));
        draft.resolve_schemas(|used| used.read_file(&mut read, &mut files));
        (draft, files)
    }

    /// The media type and the body of a request that deploys it.
    pub(crate) fn body(
        &self,
        stand_ins: &BTreeMap<String, Vec<u8>>,
    ) -> Result<(&'static str, Vec<u8>)> {
        let modules = BTreeMap::from_iter(
            stand_ins.iter().map(|(name, wasm)| (name.clone(), BASE64.encode(wasm))),
        );
        let (pipeline, files) = (self.text.clone(), self.schema_files.clone());
        Ok(match self.syntax {
            _ if !files.is_empty() || !modules.is_empty() => {
                (Bundle::MEDIA_TYPE, serde_json::to_vec(&Bundle { pipeline, files, modules })?)
            }
            Syntax::Toml => ("application/toml", pipeline.into()),
            Syntax::Json => ("application/json", pipeline.into()),
        })
    }

    /// The bytes of every entry under `[modules]`.
    pub(crate) fn build_modules(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let build = |(name, path): (&String, &String)| {
            Ok((name.clone(), module_bytes(name, &self.dir.join(path))?))
        };
        self.draft.pipeline.modules.iter().map(build).collect()
    }

    /// Each problem as `FILE:LINE: message`, above its line of the file.
    pub(crate) fn explain(&self, problems: &[Problem]) -> String {
        let explain = |problem: &Problem| {
            text_file::point_at(&self.path, &self.text, problem.line as usize, &problem.message)
        };
        problems.iter().map(explain).collect::<Vec<_>>().join("\n")
    }
}

/// Splits the `NAME=VALUE` that was given to `flag`.
pub(crate) fn assignment(flag: &str, text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => bail!(WrongUsage(format!("{flag} takes NAME=VALUE, not {text:?}"))),
    }
}

fn locate(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let names = ["pipeline.toml", "pipeline.json"];
    names.into_iter().map(|name| path.join(name)).find(|file| file.exists()).with_context(|| {
        format!(
            "{} holds no pipeline.toml; name a pipeline file, or start one with `brooklet new`",
            path.display()
        )
    })
}

/// Whether `dir` is a project in a language that can be built.
pub(crate) fn has_manifest(dir: &Path) -> bool {
    dir.join("Cargo.toml").exists() || python::is_project(dir)
}

/// Builds the project in `dir` and gives the path of its `.wasm` file.
pub(crate) fn build(dir: &Path) -> Result<PathBuf> {
    if python::is_project(dir) { python::build(dir) } else { cargo::build(dir) }
}

/// The files whose change calls for a new build of a project. A plain file is its own source.
pub(crate) fn source_files(module: &Path) -> Vec<PathBuf> {
    if !module.is_dir() {
        vec![module.into()]
    } else if python::is_project(module) {
        python::source_files(module)
    } else {
        cargo::source_files(module)
    }
}

/// Builds a project, or reads a `.wasm` file.
pub(crate) fn module_bytes(name: &str, path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let file = if path.is_dir() { build(path)? } else { path.into() };
        let shown = file.display();
        let bytes = fs::metadata(&file)
            .with_context(|| format!("{shown} must be a Rust or Python project, or a .wasm file"))?
            .len();
        if bytes > MODULE_BYTES.get() as u64 {
            bail!(
                "{shown} has {bytes} bytes, past the limit of {}; split it, or raise {}",
                size(MODULE_BYTES.get()),
                MODULE_BYTES.flag()
            );
        }
        text_file::read_bytes(&file, MODULE_BYTES.get(), &MODULE_BYTES.flag())
    };
    read().with_context(|| format!("module {name:?}"))
}
