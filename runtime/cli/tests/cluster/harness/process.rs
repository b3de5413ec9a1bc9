//! Child processes, whose output goes to files so that they never block on it.

use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait_for;

/// The binary under test, without any settings that the developer's shell has for it.
pub(crate) fn brooklet(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_brooklet"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("BROOKLET_") && name != "BROOKLET_LOG" {
            command.env_remove(name);
        }
    }
    command.args(args);
    command
}

/// Runs a command that must succeed, and returns its stdout.
#[track_caller]
pub(crate) fn run(command: &mut Command, stdin: &str) -> String {
    let mut process = Process::start(command, stdin);
    assert!(process.wait().success(), "{command:?} failed");
    process.stdout()
}

/// Killed when dropped. If the test is failing then, its output is shown.
pub(crate) struct Process {
    child: Child,
    command: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command, stdin: &str) -> Process {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(stdin.as_bytes()).and_then(|()| input.rewind()).unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(input).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Process { child, command: format!("{command:?}"), stdout, stderr }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// The whole lines so far.
    pub(crate) fn stdout(&self) -> String {
        whole_lines(&self.stdout)
    }

    pub(crate) fn stderr(&self) -> String {
        whole_lines(&self.stderr)
    }

    /// Waits until stderr has `text`, and returns the rest of that line.
    #[track_caller]
    pub(crate) fn wait_until_it_says(&mut self, text: &str) -> String {
        let look = || (self.child.try_wait().unwrap(), whole_lines(&self.stderr));
        let (_, said) = wait_for(text, look, |(end, said)| end.is_some() || said.contains(text));
        let (_, rest) = said.split_once(text).unwrap_or_else(|| panic!("it never said {text:?}"));
        rest.lines().next().unwrap().trim().into()
    }

    /// Waits until stdout has at least `count` lines, and returns them all.
    #[track_caller]
    pub(crate) fn wait_for_lines(&mut self, count: usize) -> Vec<String> {
        let look = || {
            let end = self.child.try_wait().unwrap();
            (end, whole_lines(&self.stdout).lines().map(String::from).collect::<Vec<_>>())
        };
        let (_, lines) =
            wait_for("output", look, |(end, lines)| end.is_some() || lines.len() >= count);
        assert!(lines.len() >= count, "it ended after {} of {count} lines", lines.len());
        lines
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        wait_for("a process to end", || self.child.try_wait().unwrap(), Option::is_some).unwrap()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may be another process's.
        assert_eq!(self.child.try_wait().unwrap(), None, "it has ended already");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and expects a clean end.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0), "the exit code after SIGTERM");
    }
}

fn whole_lines(file: &NamedTempFile) -> String {
    let mut bytes = std::fs::read(file.path()).unwrap();
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
    String::from_utf8_lossy(&bytes).into()
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            for (name, text) in [("stdout", self.stdout()), ("stderr", self.stderr())] {
                let lines: Vec<_> = text.lines().collect();
                if !lines.is_empty() {
                    eprintln!("--- the end of the {name} of {}", self.command);
                    for line in &lines[lines.len().saturating_sub(60)..] {
                        eprintln!("{line:.600}");
                    }
                }
            }
        }
    }
}
