//! `brooklet new`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use brooklet_plan::definition::check_name;
use brooklet_sandbox::stock;
use clap::builder::PossibleValuesParser;

use crate::output::{WrongUsage, note, print};
use crate::project::Language;

/// Relative paths, with their text.
type Files = &'static [(&'static str, &'static str)];

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to make. Its last part names the pipeline
    name: PathBuf,
    /// Starts from a copy of this example
    #[arg(long, value_parser = PossibleValuesParser::new(EXAMPLES.iter().map(|(name, _)| *name)))]
    example: Option<String>,
    /// What the functions are written in
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    language: Language,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let (dir, shown) = (&args.name, args.name.display());
    let whole = fs::canonicalize(dir).unwrap_or_else(|_| dir.clone());
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name).map_err(|problem| WrongUsage(format!("the project's name: {problem}")))?;
    if args.example.is_some() && args.language == Language::Python {
        bail!(WrongUsage("the examples are in Rust; leave out --example or --language".into()));
    }
    if dir.exists() && !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{shown} already exists, and is not an empty folder; choose another name");
    }
    let example = EXAMPLES.iter().find(|(name, _)| Some(*name) == args.example.as_deref());
    let mut files = match example {
        Some((example, files)) => from_example(example, files, &name),
        None => from_template(args.language, &name),
    };
    let (manifest, sdk, ignored) = match args.language {
        Language::Rust => ("Cargo.toml", RUST_SDK, ""),
        Language::Python => ("pyproject.toml", PYTHON_SDK, ".venv/\n__pycache__/\n"),
    };
    if files.iter().any(|(path, _)| path == manifest) {
        files.extend(sdk.iter().map(|(path, text)| (format!("sdk/{path}"), (*text).into())));
    }
    files.push((".gitignore".into(), format!("target/\n.brooklet/\n{ignored}")));
    for (path, text) in files {
        let path = dir.join(path);
        create(&path, &text).with_context(|| format!("{} cannot be written", path.display()))?;
    }
    print(format_args!("created {shown}"))?;
    note(format_args!("next: `brooklet test {shown}`, then `brooklet dev {shown}`"));
    Ok(ExitCode::SUCCESS)
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}

fn from_template(language: Language, name: &str) -> Vec<(String, String)> {
    let folder = match language {
        Language::Rust => "rust/",
        Language::Python => "python/",
    };
    let module = module_name(name);
    let fill = |(path, text): &(&str, &str)| {
        let path = path.strip_prefix("shared/").or(path.strip_prefix(folder))?;
        // A manifest is stored as NAME.in, so that no tool takes the template for a package.
        let path = path.trim_end_matches(".in");
        Some((path.into(), text.replace("{{name}}", name).replace("{{module}}", &module)))
    };
    TEMPLATES.iter().filter_map(fill).collect()
}

fn from_example(example: &str, files: Files, name: &str) -> Vec<(String, String)> {
    let rename = |text: &str, name: &str| {
        text.replacen(&format!("name = \"{example}\""), &format!("name = \"{name}\""), 1)
    };
    let adapt = |(path, text): &(&str, &str)| {
        let text = match *path {
            "pipeline.toml" => rename(text, name),
            "Cargo.toml" => rename(text, &module_name(name)).replace("\"../../sdk\"", "\"sdk\""),
            _ => (*text).into(),
        };
        ((*path).into(), text)
    };
    files.iter().map(adapt).collect()
}

/// The project's name, unless a crate or a module cannot have it.
fn module_name(name: &str) -> String {
    const CRATES: [&str; 7] =
        ["alloc", "brooklet_sdk", "core", "serde", "serde_json", "std", "test"];
    let is_taken = CRATES.contains(&name.replace('-', "_").as_str())
        || stock::MODULES.iter().any(|(stock, _)| *stock == name);
    if is_taken || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return format!("my-{name}");
    }
    name.into()
}
