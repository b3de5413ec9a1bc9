//! The one Python project that the offline and cluster tests share, since a build is costly.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What `brooklet new` makes, with the sensor aggregate, the SDK's probes and a dependency added.
/// It is made afresh for each new binary. Only one test of a test binary may use it.
pub(crate) fn shared_project() -> PathBuf {
    let binary = env!("CARGO_BIN_EXE_brooklet");
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python/mine");
    let made_by = format!("{:?}", fs::metadata(binary).unwrap().modified().unwrap());
    if fs::read_to_string(dir.join(".made-by")).ok().as_ref() != Some(&made_by) {
        fs::remove_dir_all(&dir).ok();
        let made = Command::new(binary).arg("new").arg(&dir).arg("--language=python").output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        let manifest = fs::read_to_string(dir.join("pyproject.toml")).unwrap();
        let manifest =
            manifest.replace("dependencies = []", r#"dependencies = ["tzdata==2026.6"]"#);
        fs::write(dir.join("pyproject.toml"), manifest).unwrap();
        fs::write(dir.join(".made-by"), made_by).unwrap();
    }
    let sdk = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sdk/python");
    fs::copy(sdk.join("examples/sensors/src/sensors.py"), dir.join("src/sensors.py")).unwrap();
    fs::copy(sdk.join("tests/probes.py"), dir.join("src/probes.py")).unwrap();
    dir
}
