//! Native code on disk, by the module's hash and the settings that it was compiled with.
//!
//! Loading an entry runs it, so the directory must be this user's alone, and each entry ends with
//! a seal made from the directory's secret, its own name and its code. One that was cut short,
//! changed, renamed or copied in from elsewhere is compiled again. Any failure is a miss.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use brooklet_record::limits::COMPILE_CACHE_BYTES;
use sha2::{Digest, Sha256};
use wasmtime::Engine;

use super::NativeCode;

const SECRET_FILE: &str = "secret";
const ENTRY: &str = "code";
const UNFINISHED: &str = "part";
const SEAL_BYTES: usize = 32;

/// Where commands other than `serve` keep compiled modules. None for a user with no home.
pub fn user_cache() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = chosen.filter(|dir| dir.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("brooklet/compiled"))
}

pub(super) struct Cache {
    dir: PathBuf,
    secret: [u8; 32],
    /// Of wasmtime's version and settings, and the processor's features.
    engine_hash: u64,
}

impl Cache {
    pub(super) fn open(dir: PathBuf, engine: &Engine) -> Option<Cache> {
        if COMPILE_CACHE_BYTES.get() == 0 {
            return None;
        }
        let secret = make_private(&dir).and_then(|()| read_or_make_secret(&dir));
        let secret = secret.inspect_err(|error| warn_unkept(&dir, error)).ok()?;
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let engine_hash = hasher.hash_one(engine.precompile_compatibility_hash());
        Some(Cache { dir, secret, engine_hash })
    }

    pub(super) fn load(&self, sha256: &str) -> Option<NativeCode> {
        let name = self.name(sha256);
        let mut file = File::open(self.dir.join(&name)).ok()?;
        let mut code = Vec::new();
        file.read_to_end(&mut code).ok()?;
        let seal = code.split_off(code.len().saturating_sub(SEAL_BYTES));
        if seal != self.seal(&name, &code) {
            let dir = self.dir.display();
            tracing::warn!("{name} in {dir} is damaged or was not written here; compiling again");
            return None;
        }
        file.set_modified(SystemTime::now()).ok();
        Some(NativeCode(code))
    }

    pub(super) fn store(&self, sha256: &str, NativeCode(code): &NativeCode) {
        let Some(room) = COMPILE_CACHE_BYTES.get().checked_sub(code.len() + SEAL_BYTES) else {
            return;
        };
        let name = self.name(sha256);
        (self.shrink_to(room as u64))
            .and_then(|()| write_whole(&self.dir.join(&name), &[code, &self.seal(&name, code)]))
            .unwrap_or_else(|error| warn_unkept(&self.dir, &error));
    }

    fn name(&self, sha256: &str) -> String {
        format!("{sha256}-{:016x}.{ENTRY}", self.engine_hash)
    }

    fn seal(&self, name: &str, code: &[u8]) -> [u8; SEAL_BYTES] {
        let parts = [self.secret, Sha256::digest(name).into(), Sha256::digest(code).into()];
        Sha256::digest(parts.as_flattened()).into()
    }

    /// Deletes the entries that were used longest ago. What a crash left unfinished goes with them.
    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let is_ours =
            |path: &PathBuf| path.extension().is_some_and(|end| end == ENTRY || end == UNFINISHED);
        let paths = fs::read_dir(&self.dir)?.flatten().map(|entry| entry.path()).filter(is_ours);
        let mut entries: Vec<_> =
            paths.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
        entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut held = 0;
        for (metadata, path) in entries {
            held += metadata.len();
            if held > bytes {
                // Another process that shares the directory may have been quicker.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

fn warn_unkept(dir: &Path, error: &io::Error) {
    tracing::warn!("compiled modules are not kept in {}: {error}", dir.display());
}

fn make_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let metadata = dir.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users can reach it; delete it, or give it mode 700"));
    }
    Ok(())
}

/// If two processes make one at once, the loser's entries are compiled once more.
fn read_or_make_secret(dir: &Path) -> io::Result<[u8; 32]> {
    let path = dir.join(SECRET_FILE);
    if let Ok(Ok(secret)) = fs::read(&path).map(TryInto::try_into) {
        return Ok(secret);
    }
    let secret = random()?;
    write_whole(&path, &[&secret]).map(|()| secret)
}

fn random<const BYTES: usize>() -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    File::open("/dev/urandom")?.read_exact(&mut bytes).map(|()| bytes)
}

/// Readers see the old file or the new one. What a power cut tears fails its seal, so nothing is synced.
fn write_whole(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let unfinished =
        path.with_extension(format!("{:x}.{UNFINISHED}", u64::from_le_bytes(random()?)));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&unfinished)?;
    let written = parts.iter().try_for_each(|part| file.write_all(part));
    written.and_then(|()| fs::rename(&unfinished, path)).inspect_err(|_| {
        fs::remove_file(&unfinished).ok();
    })
}
