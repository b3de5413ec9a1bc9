//! A child process, and what it has used.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// Killed when dropped.
pub(crate) struct Process {
    child: Child,
    started: Instant,
    log: tempfile::NamedTempFile,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    /// User and system time of all its threads, and of the children that it has waited for.
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Process> {
        let log = tempfile::NamedTempFile::new()?;
        // Settings from the environment would make it something other than the default.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("BROOKLET_") {
                command.env_remove(name);
            }
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen()?);
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        Ok(Process { child, started, log })
    }

    pub(crate) fn lines(
        &mut self,
    ) -> Result<impl Iterator<Item = std::io::Result<String>> + use<>> {
        Ok(BufReader::new(self.child.stdout.take().context("stdout is taken")?).lines())
    }

    /// What it has written to stderr.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap_or_default()
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        let read = |file: &str| fs::read_to_string(format!("/proc/{}/{file}", self.child.id()));
        let stat = read("stat")?;
        // After the name come eleven fields, then utime, stime, cutime and cstime.
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: f64 = fields.skip(11).take(4).map(str::parse::<f64>).sum::<Result<_, _>>()?;
        // A process that has ended no longer has this line.
        let status = read("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(Usage {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds: ticks / rustix::param::clock_ticks_per_second() as f64,
            peak_mib: peak.map_or(Ok(0.0), |kib| kib.trim().parse::<f64>())? / 1024.0,
        })
    }

    /// Leaves the process unreaped, so that its times can still be read.
    pub(crate) fn has_ended(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?.is_some())
    }

    /// Waits for it to succeed. The peak is that of the last look, at most 5 ms before the end.
    pub(crate) fn finish(mut self) -> Result<Usage> {
        let mut peak_mib = 0.0_f64;
        while !self.has_ended()? {
            peak_mib = peak_mib.max(self.usage()?.peak_mib);
            std::thread::sleep(Duration::from_millis(5));
        }
        let usage = Usage { peak_mib, ..self.usage()? };
        match self.child.wait()? {
            status if status.success() => Ok(usage),
            status => bail!("the measured process ended with {status}:\n{}", self.log()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
