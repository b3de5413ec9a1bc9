//! The limits on compiling, and the cache that spares it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use brooklet_sandbox::stock::HOSTILE;

use super::{brooklet, hostile_folder, pipeline};
use crate::binary::{Folder, Ran};

/// Too short for any module, so a command that succeeds under it has compiled nothing.
const NO_TIME: &str = "compile-time=1ms";

fn check(folder: &Folder, limits: &str) -> Ran {
    brooklet(folder, &["check", "--limit", limits])
}

fn entries(folder: &Folder) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.path("cache/brooklet/compiled")).unwrap();
    let paths = paths.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "code")).collect()
}

#[test]
fn compiling_is_limited_and_only_intact_code_of_this_cache_is_loaded() {
    let folder = hostile_folder();
    folder.write("pipeline.toml", pipeline("", "", "map = 'hostile/map'"));
    let must_compile =
        || check(&folder, NO_TIME).exits(1).says("1ms; split it, or raise --limit compile-time");
    must_compile();
    check(&folder, "compile-memory=1MiB").exits(1).says("of 1 MiB").says("--limit compile-memory");
    check(&folder, "compile-time=2m,compile-memory=256MiB").exits(0);
    check(&folder, NO_TIME).exits(0);

    let [entry] = entries(&folder).try_into().unwrap();
    let code = fs::read(&entry).unwrap();
    let mut changed = code.clone();
    changed[code.len() / 2] ^= 1;
    for damaged in [&changed[..], &code[..code.len() - 1], &[]] {
        fs::write(&entry, damaged).unwrap();
        must_compile().says("is damaged or was not written here");
    }
    fs::write(&entry, &code).unwrap();

    let dir = entry.parent().unwrap();
    fs::set_permissions(dir, Permissions::from_mode(0o777)).unwrap();
    must_compile().says("other users can reach it");
    fs::set_permissions(dir, Permissions::from_mode(0o700)).unwrap();
    check(&folder, NO_TIME).exits(0);

    // With another secret, it is as if the entry had been copied in from another node.
    fs::remove_file(dir.join("secret")).unwrap();
    must_compile().says("is damaged or was not written here");
    check(&folder, &format!("compile-cache={}", code.len() - 1)).exits(0);
    must_compile();
    check(&folder, &format!("compile-cache={}", code.len())).exits(0);
    check(&folder, NO_TIME).exits(0);

    // An empty custom section makes another module, for which the first must make room.
    folder.write("hostile.wasm", [HOSTILE, b"\0\x02\x01x"].concat());
    must_compile();
    check(&folder, &format!("compile-cache={}", code.len() * 3 / 2)).exits(0);
    let [kept] = entries(&folder).try_into().unwrap();
    assert_ne!(kept, entry);

    folder.write("hostile.wasm", &HOSTILE[..5000]);
    brooklet(&folder, &["check"]).exits(1).says("the module is damaged").says("end-of-file");
}
