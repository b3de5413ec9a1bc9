//! Builds a Python project into a module.
//!
//! No two builds give the same bytes, and new bytes are a new version of the module. So the last
//! one is kept for as long as all that went into it stays the same.

mod manifest;
mod tools;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use brooklet_record::limits::MODULE_BYTES;
use brooklet_record::text::size;
use brooklet_sandbox::sha256;

use self::manifest::Manifest;
use self::tools::Tools;
use super::text_file;
use crate::output::note;

/// Where a build keeps everything, in the project.
const WORK: &str = "target/python";

/// A file's place in the folder that is built, and its bytes.
type Staged = (PathBuf, Vec<u8>);

pub(super) fn is_project(dir: &Path) -> bool {
    dir.join(manifest::FILE).exists() && !dir.join("Cargo.toml").exists()
}

/// Builds the project in `dir` and gives the path of its `.wasm` file.
pub(super) fn build(dir: &Path) -> Result<PathBuf> {
    let dir = &dir.components().collect::<PathBuf>();
    let own = Manifest::read(dir)?;
    let sdk_dir = dir.join(own.sdk());
    if !sdk_dir.join("python/brooklet").is_dir() {
        bail!(
            "{} holds no Python SDK; copy the folder sdk from a project that \
             `brooklet new --language python` made",
            sdk_dir.display()
        );
    }
    if !dir.join("src").is_dir() {
        bail!("{} holds no folder src; put the functions' files there", dir.display());
    }
    let sdk = Manifest::read(&sdk_dir.join("python"))?;
    let version = (sdk.project.optional_dependencies.values().flatten())
        .find_map(|requirement| requirement.strip_prefix("componentize-py=="))
        .with_context(|| format!("{} names no version of componentize-py", sdk_dir.display()))?;
    let requirements = sdk.project.dependencies.iter().chain(&own.project.dependencies);
    let requirements: Vec<&str> = requirements.map(String::as_str).collect();
    let files = read_sources(&source_folders(dir, &own))?;

    let project = fs::canonicalize(dir)?;
    let work = project.join(WORK);
    let _turn = lock(&work).with_context(|| format!("{} cannot be written", work.display()))?;
    let (tools, app) = (Tools { project: &project, work: &work }, work.join("app"));
    let module = work.join("module.wasm");
    let hashes: Vec<_> = files.iter().map(|(path, bytes)| (path, sha256(bytes))).collect();
    refresh(&module, &format!("{version}\n{requirements:?}\n{hashes:#?}"), || {
        let packages = app.join("packages");
        refresh(&packages, &format!("{requirements:?}"), || {
            remove_folder(&packages)?;
            tools.install_packages(&requirements, &packages)
        })?;
        stage(&files, &app).with_context(|| format!("{} cannot be written", app.display()))?;
        note(format_args!("building {}", dir.display()));
        // Under another name at first, since another command may be reading the last one.
        let unfinished = module.with_extension("part");
        tools.componentize(version, &app.join("wit"), &app, &unfinished)?;
        Ok(fs::rename(unfinished, &module)?)
    })
    .with_context(|| format!("{} could not be built", dir.display()))?;
    Ok(module)
}

/// The files that a build reads, as far as they can be found.
pub(super) fn source_files(dir: &Path) -> Vec<PathBuf> {
    let own = Manifest::read(dir).unwrap_or_default();
    let mut files = vec![dir.join(manifest::FILE)];
    for (_, folder) in source_folders(dir, &own) {
        // The build reports what cannot be listed.
        list(&folder, &mut files).ok();
    }
    files
}

/// Each with its name in the folder that is built, where the SDK's `_guest/app.py` expects it.
fn source_folders(dir: &Path, own: &Manifest) -> [(&'static str, PathBuf); 3] {
    let sdk = dir.join(own.sdk());
    [("src", dir.join("src")), ("brooklet", sdk.join("python/brooklet")), ("wit", sdk.join("wit"))]
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let unreadable = || format!("{} cannot be read", folder.display());
    for entry in fs::read_dir(folder).with_context(unreadable)? {
        let entry = entry.with_context(unreadable)?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_litter = name.starts_with(['.', '#']) || name.ends_with('~');
        if is_litter || name == "__pycache__" || name.ends_with(".egg-info") {
            continue;
        }
        // Links are followed. One that loops ends in the system's error.
        let found =
            path.metadata().with_context(|| format!("{} cannot be read", path.display()))?;
        if found.is_dir() {
            list(&path, files)?;
        } else if found.is_file() {
            files.push(path);
        }
    }
    Ok(())
}

fn read_sources(folders: &[(&str, PathBuf)]) -> Result<Vec<Staged>> {
    let (mut staged, mut total) = (Vec::new(), 0);
    for (name, folder) in folders {
        let mut files = Vec::new();
        list(folder, &mut files)?;
        files.sort();
        for file in files {
            let bytes = text_file::read_bytes(&file, MODULE_BYTES.get(), &MODULE_BYTES.flag())?;
            total += bytes.len();
            if total > MODULE_BYTES.get() {
                let (shown, limit) = (folder.display(), size(MODULE_BYTES.get()));
                bail!("{shown} is past a module's limit of {limit}; move data out of it");
            }
            staged.push((Path::new(name).join(file.strip_prefix(folder)?), bytes));
        }
    }
    Ok(staged)
}

/// The compiler gets copies: it writes beside what it imports, and an editor may save meanwhile.
fn stage(files: &[Staged], app: &Path) -> Result<()> {
    for name in ["src", "brooklet", "wit"] {
        remove_folder(&app.join(name))?;
    }
    for (path, bytes) in files {
        let path = app.join(path);
        fs::create_dir_all(path.parent().unwrap_or(app))?;
        fs::write(path, bytes)?;
    }
    Ok(())
}

/// Runs `make`, unless `product` is there and was made from the same `inputs`.
fn refresh(product: &Path, inputs: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
    let record = product.with_extension("inputs");
    if product.exists() && fs::read_to_string(&record).is_ok_and(|last| last == inputs) {
        return Ok(());
    }
    fs::create_dir_all(record.parent().unwrap_or(product))?;
    fs::write(&record, "")?;
    make()?;
    Ok(fs::write(record, inputs)?)
}

fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("{} cannot be removed", folder.display())),
    }
}

/// Waits for any other build of this project.
fn lock(work: &Path) -> std::io::Result<File> {
    fs::create_dir_all(work)?;
    let file = File::create(work.join("lock"))?;
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_is_made_again_only_if_it_is_missing_stale_or_unfinished() {
        let folder = tempfile::tempdir().unwrap();
        let product = folder.path().join("module.wasm");
        let is_made = |inputs: &str, succeeds: bool| {
            let mut is_made = false;
            let outcome = refresh(&product, inputs, || {
                is_made = true;
                fs::write(&product, inputs)?;
                if succeeds { Ok(()) } else { bail!("interrupted") }
            });
            assert_eq!(outcome.is_ok(), succeeds);
            is_made
        };
        assert_eq!(["a", "a", "b"].map(|inputs| is_made(inputs, true)), [true, false, true]);
        assert!(is_made("c", false) && is_made("b", true));
        fs::remove_file(&product).unwrap();
        assert!(is_made("b", true));
    }

    #[test]
    fn data_under_src_is_source_and_litter_is_not() {
        let project = tempfile::tempdir().unwrap();
        let sources = ["pyproject.toml", "sdk/wit/a.wit", "src/a.py", "src/data/b.csv"];
        let others = ["src/__pycache__/a.pyc", "src/.#a.py", "src/a.py~", "tests/test_a.py"];
        for name in sources.into_iter().chain(others) {
            fs::create_dir_all(project.path().join(name).parent().unwrap()).unwrap();
            fs::write(project.path().join(name), "").unwrap();
        }
        let mut found = source_files(project.path());
        found.sort();
        assert_eq!(found, sources.map(|name| project.path().join(name)));
    }
}
