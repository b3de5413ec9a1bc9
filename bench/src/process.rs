//! A child process, and what it has used.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::stop::{self, wait_for};

/// Killed when dropped.
pub(crate) struct Process {
    child: Child,
    started: Instant,
    log: File,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    /// User and system time of all its threads, and of the children that it has waited for.
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

pub(crate) struct Thread {
    pub(crate) name: String,
    pub(crate) cpu_seconds: f64,
    pub(crate) wakeups: f64,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Process> {
        Process::spawn(command, tempfile::tempfile()?)
    }

    pub(crate) fn start_with_log(command: &mut Command, log: &Path) -> Result<Process> {
        Process::spawn(command, File::create_new(log)?)
    }

    fn spawn(command: &mut Command, log: File) -> Result<Process> {
        // Settings from the environment would make it something other than the default.
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("BROOKLET_") {
                command.env_remove(name);
            }
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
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
        let mut bytes = vec![0; self.log.metadata().map_or(0, |file| file.len() as usize)];
        let length = self.log.read_at(&mut bytes, 0).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..length]).into()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds: cpu_seconds(self.id())?,
            peak_mib: memory_mib(self.id(), "VmHWM")?,
        })
    }

    /// By their ids.
    pub(crate) fn threads(&self) -> Result<BTreeMap<String, Thread>> {
        let read = |folder: &Path| {
            let status = fs::read_to_string(folder.join("status")).ok()?;
            let scheduled = fs::read_to_string(folder.join("schedstat")).ok()?;
            Some(Thread {
                name: field(&status, "Name")?.into(),
                cpu_seconds: scheduled.split(' ').next()?.parse::<f64>().ok()? / 1e9,
                wakeups: field(&status, "voluntary_ctxt_switches")?.parse().ok()?,
            })
        };
        // A thread may end while they are listed.
        let listed = fs::read_dir(format!("/proc/{}/task", self.id()))?.flatten();
        Ok(listed
            .filter_map(|task| Some((task.file_name().into_string().ok()?, read(&task.path())?)))
            .collect())
    }

    /// Leaves the process unreaped, so that its times can still be read.
    pub(crate) fn has_ended(&self) -> Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?.is_some())
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        // That fails for a child that was reaped, whose id may be another process's by now.
        ensure!(!self.has_ended()?, "a process ended by itself:\n{}", self.last_words());
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub(crate) fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("a process to end", || Ok(self.child.try_wait()?))
    }

    /// Waits for it to succeed. The peak is that of the last look, at most 5 ms before the end.
    pub(crate) fn finish(mut self) -> Result<Usage> {
        let mut peak_mib = 0.0_f64;
        while !self.has_ended()? {
            peak_mib = peak_mib.max(self.usage()?.peak_mib);
            stop::pause(Duration::from_millis(5))?;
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

pub(crate) fn cpu_seconds(id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    // After the name come eleven fields, then utime, stime, cutime and cstime.
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks: f64 = fields.skip(11).take(4).map(str::parse::<f64>).sum::<Result<_, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// A line of `/proc/ID/status`, such as `RssAnon`. A process that has ended has none of these.
pub(crate) fn memory_mib(id: u32, line: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let kib = field(&status, line).and_then(|amount| amount.strip_suffix(" kB"));
    Ok(kib.map_or(Ok(0.0), str::parse::<f64>)? / 1024.0)
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// The most anonymous memory that each process held during `work`, in MiB. The kernel keeps no
/// such peak, so it is sampled.
pub(crate) fn with_anonymous_peaks<T>(
    ids: &[u32],
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<f64>)> {
    let (is_done, mut peaks) = (AtomicBool::new(false), vec![0.0_f64; ids.len()]);
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut sample = || {
                while !is_done.load(Ordering::Relaxed) {
                    for (id, peak) in ids.iter().zip(&mut peaks) {
                        *peak = peak.max(memory_mib(*id, "RssAnon")?);
                    }
                    stop::pause(Duration::from_millis(20))?;
                }
                Ok(())
            };
            stop::all_on_error(sample())
        });
        let outcome = stop::all_on_error(work());
        is_done.store(true, Ordering::Relaxed);
        outcome
    })?;
    stop::check()?;
    Ok((outcome, peaks))
}
