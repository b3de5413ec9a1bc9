//! Compiles a Cargo project into a module.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

const TARGET: &str = "wasm32-wasip2";

/// One of cargo's `compiler-artifact` messages.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Builds the project in `dir` and gives the path of its `.wasm` file. Cargo reports on stderr.
pub(super) fn build(dir: &Path) -> Result<PathBuf> {
    let shown = dir.display();
    let Ok(manifest) = fs::canonicalize(dir.join("Cargo.toml")) else {
        bail!(
            "{shown} holds no Cargo.toml or pyproject.toml; name a project, or start one with `brooklet new`"
        );
    };
    let mut cargo = Command::new("cargo");
    // From the project's folder, so that its own toolchain and cargo settings apply.
    cargo.current_dir(dir).args(["build", "--release", "--target", TARGET]);
    cargo.arg("--message-format=json-render-diagnostics");
    if let Some(target_dir) = env::var_os("CARGO_TARGET_DIR").filter(|dir| !dir.is_empty()) {
        cargo.env("CARGO_TARGET_DIR", std::path::absolute(target_dir)?);
    }
    let output = match cargo.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "cargo is not on the PATH; install Rust from https://rustup.rs, \
             then run `rustup target add {TARGET}`"
        ),
        output => output.context("cargo cannot be started")?,
    };
    if !output.status.success() {
        if lacks_target(dir) {
            bail!("Rust's {TARGET} target is not installed; run `rustup target add {TARGET}`");
        }
        bail!("cargo could not build {shown}; its messages are above");
    }
    let modules: Vec<PathBuf> = (output.stdout.split(|byte| *byte == b'\n'))
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|built| fs::canonicalize(&built.manifest_path).is_ok_and(|path| path == manifest))
        .flat_map(|built| built.filenames)
        .filter(|file| file.extension().is_some_and(|ending| ending == "wasm"))
        .collect();
    match &modules[..] {
        [module] => Ok(module.clone()),
        [] => bail!(
            "{shown} built no .wasm file; name the folder of one package, \
             with crate-type = [\"cdylib\"] under [lib] in its Cargo.toml"
        ),
        _ => bail!("{shown} built several .wasm files; move its binaries to another package"),
    }
}

/// The manifests and code under `dir`, without data or output.
pub(super) fn source_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "target" || name == "node_modules" {
            continue;
        }
        // Links to folders are not followed, for they can loop.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(source_files(&entry.path()));
        } else if name == "Cargo.toml" || name.ends_with(".rs") || name.ends_with(".wit") {
            files.push(entry.path());
        }
    }
    files
}

fn lacks_target(dir: &Path) -> bool {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(dir).args(["--print", "target-libdir", "--target", TARGET]);
    rustc.output().is_ok_and(|output| {
        let library = String::from_utf8_lossy(&output.stdout);
        output.status.success() && !Path::new(library.trim()).exists()
    })
}
