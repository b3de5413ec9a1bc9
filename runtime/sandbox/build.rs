//! Builds the stock modules for the sandbox, with a cargo of their own.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";
const PROFILE: &str = "guest";
const PACKAGES: [&str; 6] =
    ["alibi-detector", "faulty", "hostile", "pollution-alert", "sensor-aggregator", "toolkit"];
const INPUTS: [&str; 8] = [
    "Cargo.lock",
    "Cargo.toml",
    "functions",
    "runtime/json",
    "runtime/sandbox/tests/modules",
    "sdk/Cargo.toml",
    "sdk/src",
    "sdk/wit",
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot build the stock modules: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<()> {
    let manifest_dir = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace = manifest_dir.ancestors().nth(2).ok_or("this crate is outside its workspace")?;
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let sysroot = sysroot()?;
    if !sysroot.join("lib/rustlib").join(TARGET).is_dir() {
        return Err(
            format!("the target {TARGET} is missing; run `rustup target add {TARGET}`").into()
        );
    }

    // Clippy, dev and release builds share one directory. The outer cargo has locked its own.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let target_dir = out_dir.ancestors().find(|dir| dir.join("CACHEDIR.TAG").exists());
    let guest_dir = target_dir.unwrap_or(&out_dir).join("guest");
    let status = Command::new(env::var("CARGO")?)
        .current_dir(workspace)
        .args(["build", "--locked", "--profile", PROFILE, "--target", TARGET, "--target-dir"])
        .arg(&guest_dir)
        .args(PACKAGES.iter().flat_map(|package| ["--package", package]))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("RUSTFLAGS")
        .env("CARGO_ENCODED_RUSTFLAGS", path_remappings(workspace, &sysroot))
        .stdout(std::io::stderr())
        .status()?;
    if !status.success() {
        return Err("cargo failed; its messages are above".into());
    }
    for package in PACKAGES {
        let built = guest_dir.join(TARGET).join(PROFILE).join(package.replace('-', "_") + ".wasm");
        fs::copy(built, out_dir.join(format!("{package}.wasm")))?;
    }
    Ok(())
}

fn sysroot() -> Result<PathBuf> {
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    Ok(String::from_utf8(printed)?.trim_end().into())
}

/// Flags that keep this machine's paths out of the modules' panic messages.
fn path_remappings(workspace: &Path, sysroot: &Path) -> String {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    // Each registry has a directory named after its host. Later flags take precedence.
    let registries = cargo_home.iter().flat_map(|home| fs::read_dir(home.join("registry/src")));
    let mut registries: Vec<_> = registries.flatten().flatten().map(|entry| entry.path()).collect();
    registries.sort();
    let prefixes = [(workspace, "brooklet"), (sysroot, "rust")].into_iter();
    let prefixes = prefixes.chain(cargo_home.iter().map(|home| (home.as_path(), "cargo")));
    let prefixes = prefixes.chain(registries.iter().map(|registry| (registry.as_path(), "crates")));
    let flags = prefixes.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    flags.collect::<Vec<_>>().join("\x1f")
}
