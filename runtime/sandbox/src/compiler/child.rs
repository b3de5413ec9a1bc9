//! The compiling process. It reads a module from stdin and writes its native code to stdout.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, panic, process, thread};

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::crash::readable;
use crate::journal::printable;

/// The first argument of a child. The module's size and the memory limit follow, in bytes.
pub(super) const ARGUMENT: &str = "--compile-stdin";
/// The exit code for a module that wasmtime refuses. Stderr then holds the reason.
pub(super) const INVALID: i32 = 65;
/// The byte that a child writes first, once it runs.
pub(super) const READY: u8 = b'\n';
/// Allocators and threads reserve far more than they use.
const RESERVED_BYTES: u64 = 2 << 30;

static ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets sandboxes compile in a child process, within the limits on time and memory.
///
/// Call it first in `main`. If this process is such a child, it does that work and exits.
pub fn enable_child_compiler() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != ARGUMENT) {
        return ENABLED.store(true, Ordering::Relaxed);
    }
    let (code, problem) = match compile(arguments.map_while(|text| text.to_str()?.parse().ok())) {
        Ok(Ok(())) => process::exit(0),
        Ok(Err(refusal)) => (INVALID, refusal),
        Err(error) => (1, error),
    };
    io::stderr().write_all(readable(&problem).as_bytes()).ok();
    process::exit(code)
}

pub(super) fn is_enabled() -> bool {
    ENABLED.load(Ordering::Relaxed)
}

/// The inner error is the module's fault.
fn compile(mut numbers: impl Iterator<Item = u64>) -> wasmtime::Result<wasmtime::Result<()>> {
    let (Some(module_bytes), Some(memory_bytes)) = (numbers.next(), numbers.next()) else {
        wasmtime::bail!("{ARGUMENT} is for Brooklet's own use");
    };
    confine(memory_bytes);
    // Nothing reads stderr until the end, and a panic's message may hold a whole function.
    panic::set_hook(Box::new(|panic| {
        let message = printable(panic.payload_as_str().unwrap_or_default(), 200);
        io::stderr().write_all(message.as_bytes()).ok();
        process::exit(1)
    }));
    let mut stdout = io::stdout();
    stdout.write_all(&[READY]).and_then(|()| stdout.flush())?;
    let mut wasm = Vec::new();
    io::stdin().take(module_bytes).read_to_end(&mut wasm)?;
    // The parent holds stdin open, so its end means that the parent is gone.
    thread::Builder::new().spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        process::exit(1)
    })?;
    let code = match super::engine()?.precompile_component(&wasm) {
        Ok(code) => code,
        Err(refusal) => return Ok(Err(refusal)),
    };
    stdout.write_all(&code).and_then(|()| stdout.flush())?;
    Ok(Ok(()))
}

/// The parent watches the memory in use. These hold even if it is slow to look; each is skipped
/// where the system lacks it, or has a lower limit already.
fn confine(memory_bytes: u64) {
    let at_most = |bytes| Rlimit { current: Some(bytes), maximum: Some(bytes) };
    setrlimit(Resource::Core, at_most(0)).ok();
    let mapped_bytes = memory_bytes.saturating_mul(2).saturating_add(RESERVED_BYTES);
    setrlimit(Resource::Data, at_most(mapped_bytes)).ok();
    // A machine that runs out of memory first should lose this process, and not the node.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
}
