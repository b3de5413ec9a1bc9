//! Runs pip and componentize-py, from a virtual environment that belongs to the build.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::output::{note, printable};

const COMPILER: &str = "componentize-py";

/// Both paths are absolute.
pub(super) struct Tools<'a> {
    pub(super) project: &'a Path,
    pub(super) work: &'a Path,
}

impl Tools<'_> {
    /// Installs `requirements`, and nothing else, in `folder`.
    pub(super) fn install_packages(&self, requirements: &[&str], folder: &Path) -> Result<()> {
        let mut pip = self.pip_install()?;
        pip.args(["--no-compile", "--target"]).arg(folder);
        install(pip, requirements)
    }

    /// Runs the app in `app` up to its first call, and saves it as the component `module`.
    pub(super) fn componentize(
        &self,
        version: &str,
        wit: &Path,
        app: &Path,
        module: &Path,
    ) -> Result<()> {
        // Without an environment of its own, it would let in whatever this machine has installed.
        let empty = self.work.join("no-packages");
        fs::create_dir_all(empty.join("site-packages"))?;
        let mut command = self.command(&self.compiler(version)?);
        command.env("VIRTUAL_ENV", empty).arg("--wit-path").arg(wit);
        command.args(["--quiet", "--world", "module", "componentize", "brooklet._guest.app"]);
        command.arg("--python-path").arg(app).arg("--output").arg(module);
        let output = command.output().with_context(|| format!("{COMPILER} cannot be started"))?;
        if !output.status.success() {
            for line in cause(&String::from_utf8_lossy(&output.stderr)).lines() {
                note(printable(line));
            }
            bail!("{COMPILER} ended with {}; its messages are above", output.status);
        }
        Ok(())
    }

    fn compiler(&self, version: &str) -> Result<PathBuf> {
        let own = self.work.join("venv/bin").join(COMPILER);
        let places = [own.clone(), self.project.join(".venv/bin").join(COMPILER), COMPILER.into()];
        let fits = |program: &PathBuf| {
            self.command(program).arg("--version").output().is_ok_and(|output| {
                String::from_utf8_lossy(&output.stdout).split_whitespace().last() == Some(version)
            })
        };
        if let Some(found) = places.into_iter().find(fits) {
            return Ok(found);
        }
        let mut pip = self.pip_install()?;
        // After the project has moved, it is installed and yet its script does not start.
        pip.arg("--force-reinstall");
        install(pip, &[&format!("{COMPILER}=={version}")])?;
        Ok(own)
    }

    fn pip_install(&self) -> Result<Command> {
        let venv = self.work.join("venv");
        let pip = || {
            let mut pip = self.command(&venv.join("bin/python"));
            pip.args(["-I", "-m", "pip"]);
            pip
        };
        if !pip().arg("--version").output().is_ok_and(|output| output.status.success()) {
            self.create(&venv)?;
        }
        let mut pip = pip();
        pip.args(["install", "--quiet", "--disable-pip-version-check", "--no-input"]);
        Ok(pip)
    }

    fn create(&self, venv: &Path) -> Result<()> {
        const REMEDY: &str =
            "install Python 3.11 or later with its venv module (on Debian, python3-venv)";
        let mut python = self.command(Path::new("python3"));
        match python.args(["-I", "-m", "venv", "--clear"]).arg(venv).stdout(io::stderr()).status() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("python3 is not on the PATH; {REMEDY}")
            }
            Err(error) => Err(error).context("python3 cannot be started"),
            Ok(status) if status.success() => Ok(()),
            Ok(_) => bail!("python3 could not make a virtual environment; {REMEDY}"),
        }
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // From the project's folder, so that its own choice of Python applies.
        command.current_dir(self.project).stdin(Stdio::null());
        command
    }
}

fn install(mut pip: Command, requirements: &[&str]) -> Result<()> {
    let listed = requirements.join(", ");
    note(format_args!("installing {}", printable(&listed)));
    pip.arg("--").args(requirements).stdout(io::stderr());
    if !pip.status().context("pip cannot be started")?.success() {
        bail!("pip could not install {listed}; its messages are above");
    }
    Ok(())
}

/// What the app said before it exited, without the compiler's own backtraces around that.
fn cause(stderr: &str) -> &str {
    let said = stderr.split_once("AssertionError: ").map_or(stderr, |(_, said)| said);
    let exit = said.rsplit_once("\nCaused by:\n").filter(|(_, why)| why.contains("i32 exit"));
    exit.map_or(said, |(said, _)| said).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exit_loses_its_backtrace() {
        let failed = |why: &str| {
            format!(
                "Traceback (most recent call last):\n  sys.exit(script())\n\
                 AssertionError: AssertionError: mine\n\n\nCaused by:\n    0: {why}\n"
            )
        };
        assert_eq!(cause(&failed("Exited with i32 exit status 1")), "AssertionError: mine");
        assert!(cause(&failed("call stack exhausted")).ends_with("call stack exhausted"));
        assert_eq!(cause("error: no such world\n"), "error: no such world");
    }
}
