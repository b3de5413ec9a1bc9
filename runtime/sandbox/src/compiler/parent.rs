//! Starts the compiling process, and ends it when it passes a limit.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use brooklet_record::limits::{COMPILE_MEMORY_BYTES, COMPILE_TIME, MODULE_BYTES};

use super::NativeCode;
use super::child::{ARGUMENT, INVALID, READY};
use crate::Error;
use crate::crash::MESSAGE_BYTES;
use crate::journal::printable;

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// The child gets no other variable, since some hold passwords.
const INHERITED: [&str; 3] = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "RAYON_NUM_THREADS"];

/// The node must hold the code, and a small module can be made to yield gigabytes of it.
fn most_code_bytes() -> usize {
    (4 * MODULE_BYTES.get()).max(64 << 20)
}

pub(super) fn compile_in_child(wasm: &[u8]) -> Result<NativeCode, Error> {
    let mut child = start(wasm.len()).map_err(cannot_compile)?;
    let (Some(mut stdin), Some(mut stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("the child was started with three pipes");
    };
    // Until it runs, a child may still show this process's memory as its own.
    let mut first = [0];
    let is_ready = stdout.read_exact(&mut first).is_ok() && first == [READY];
    let (mut code, mut said) = (Vec::new(), Vec::new());
    let ended = thread::scope(|scope| {
        let exchange =
            thread::Builder::new().name("compiler-pipe".into()).spawn_scoped(scope, || {
                stdin.write_all(wasm)?;
                stdout.take(most_code_bytes() as u64 + 1).read_to_end(&mut code)
            });
        let ended = if exchange.is_ok() { watch(&mut child) } else { Err(no_thread()) };
        child.kill().and_then(|()| child.wait()).ok();
        let exchanged = exchange.is_ok_and(|exchange| matches!(exchange.join(), Ok(Ok(_))));
        ended.map(|status| (status, exchanged))
    });
    if code.len() > most_code_bytes() {
        return Err(Error::CodeTooLarge { limit: most_code_bytes() });
    }
    let (status, exchanged) = ended?;
    // What it says is short enough to wait in the pipe.
    stderr.read_to_end(&mut said).map_err(cannot_compile)?;
    let said = printable(String::from_utf8_lossy(&said).trim(), MESSAGE_BYTES);
    match status.code() {
        Some(0) if is_ready && exchanged => Ok(NativeCode(code)),
        Some(INVALID) => Err(Error::Invalid(said)),
        _ if said.contains("memory allocation of") => Err(Error::CompileMemory),
        _ => Err(Error::CompilerStopped(format!("{status} {said}").trim_end().into())),
    }
}

fn cannot_compile(error: io::Error) -> Error {
    Error::Runtime(format!("cannot run the compiler: {error}"))
}

fn no_thread() -> Error {
    Error::Runtime("cannot start a thread for the compiler".into())
}

fn start(module_bytes: usize) -> io::Result<Child> {
    // This name still leads to the running program after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    Command::new(if running.exists() { running } else { env::current_exe()? })
        .arg0("brooklet")
        .arg(ARGUMENT)
        .args([module_bytes, COMPILE_MEMORY_BYTES.get()].map(|bytes| bytes.to_string()))
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// Waits until the child ends, or passes a limit.
fn watch(child: &mut Child) -> Result<ExitStatus, Error> {
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait().map_err(cannot_compile)? {
            return Ok(status);
        }
        if peak_bytes(child).is_some_and(|bytes| bytes > COMPILE_MEMORY_BYTES.get()) {
            return Err(Error::CompileMemory);
        }
        if started.elapsed() > COMPILE_TIME.get().to_duration() {
            return Err(Error::CompileTime);
        }
        thread::sleep(LOOK_EVERY);
    }
}

/// The most memory that it has held so far. Only Linux tells.
fn peak_bytes(child: &Child) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    peak.trim().strip_suffix(" kB")?.parse::<usize>().ok().map(|kibibytes| kibibytes << 10)
}
