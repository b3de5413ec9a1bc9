//! Embeds the files that `brooklet new` writes: the SDKs, the templates and the examples.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

const EXAMPLES: [&str; 4] = ["sensors", "pollution", "mentions", "alibi"];

/// Only these parts of a folder are embedded and watched, so building in it adds and triggers nothing.
const PARTS: [&str; 9] = [
    "Cargo.toml",
    "README.md",
    "input.csv",
    "input.jsonl",
    "input.records",
    "pipeline.toml",
    "src",
    "tests",
    "wit",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let crate_dir = env::current_dir()?;
    let root = crate_dir.join("../..");
    let mut code = String::new();
    let sdk = embed(&root.join("sdk"), &["Cargo.toml", "src", "wit"])?;
    writeln!(code, "const RUST_SDK: Files = {sdk};")?;
    let sdk = embed(&root.join("sdk"), &["python/pyproject.toml", "python/brooklet", "wit"])?;
    writeln!(code, "const PYTHON_SDK: Files = {sdk};")?;
    let templates = embed(&crate_dir.join("templates"), &["shared", "rust", "python"])?;
    writeln!(code, "const TEMPLATES: Files = {templates};")?;
    writeln!(code, "const EXAMPLES: &[(&str, Files)] = &[")?;
    for name in EXAMPLES {
        writeln!(code, "({name:?}, {}),", embed(&root.join("examples").join(name), &PARTS)?)?;
    }
    writeln!(code, "];")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded.rs"), code)?)
}

/// A Rust expression that lists the relative path and the text of each file under `parts`.
fn embed(folder: &Path, parts: &[&str]) -> io::Result<String> {
    fs::metadata(folder)
        .map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
    let mut files = Vec::new();
    for part in parts.iter().filter(|part| folder.join(part).exists()) {
        println!("cargo::rerun-if-changed={}", folder.join(part).display());
        list(folder, part, &mut files)?;
    }
    files.sort();
    let entries: Vec<String> = files
        .iter()
        .map(|file| format!("({file:?}, include_str!({:?}))", folder.join(file)))
        .collect();
    Ok(format!("&[{}]", entries.join(", ")))
}

fn list(folder: &Path, relative: &str, files: &mut Vec<String>) -> io::Result<()> {
    let path = folder.join(relative);
    if !path.is_dir() {
        files.push(relative.into());
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && name != "target" && name != "__pycache__" {
            list(folder, &format!("{relative}/{name}"), files)?;
        }
    }
    Ok(())
}
