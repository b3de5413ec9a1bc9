//! Words for why a guest stopped: one line, and then its frames as lines of `  at NAME`.

use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::journal::printable;
use crate::stop::Stop;

/// How much of a message from a guest is kept.
pub(crate) const MESSAGE_BYTES: usize = 2048;
/// Begins each frame, innermost first.
const FRAME: &str = "\n  at ";
const SHOWN_FRAMES: usize = 16;
const FRAME_BYTES: usize = 200;
/// Enough to reach past the frames of a panic itself.
pub(crate) const CAPTURED_FRAMES: usize = 48;

/// What a guest said before it trapped. An interpreter's own frames tell its users nothing, so it
/// may end its message with theirs.
pub(crate) struct LastWords {
    message: String,
    frames: Vec<String>,
}

impl LastWords {
    pub(crate) fn new(text: &str) -> LastWords {
        let mut parts = text.split(FRAME);
        LastWords {
            message: printable(parts.next().unwrap_or_default(), MESSAGE_BYTES),
            frames: parts.take(SHOWN_FRAMES).map(|frame| printable(frame, FRAME_BYTES)).collect(),
        }
    }
}

/// A guest's error for one record, which may end with frames too.
pub(crate) fn failure_message(text: &str) -> String {
    let LastWords { message, frames } = LastWords::new(text);
    with_frames(message, &frames)
}

pub(crate) fn explain(error: &wasmtime::Error, panic: Option<LastWords>) -> String {
    let mut frames = frames(error);
    let place = frames.first().map(|name| format!(" in {name}")).unwrap_or_default();
    let what = if let Some(stop) = error.downcast_ref::<Stop>() {
        stop.to_string()
    } else if let Some(panic) = panic {
        if !panic.frames.is_empty() {
            frames = panic.frames;
        }
        format!("panicked: {}", panic.message)
    } else if let Some(I32Exit(status)) = error.downcast_ref() {
        format!("exited with status {status}; return an error instead")
    } else {
        match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => {
                format!("overflowed its stack{place}; look for endless recursion")
            }
            // Rust keeps part of its stack at the start of memory, and runs off that end.
            Some(Trap::MemoryOutOfBounds) => {
                format!("overflowed its stack, or otherwise reached outside its memory{place}")
            }
            Some(trap) => format!("stopped{place}: {trap}"),
            None => match error.root_cause().to_string() {
                // Wasmtime does not export this error's type.
                cause if cause.contains("fuel allocated for hostcalls") => {
                    "handed the host more than twice its memory limit at once; give less".into()
                }
                cause => format!("was stopped: {}", printable(&cause, MESSAGE_BYTES)),
            },
        }
    };
    with_frames(format!("the function {what}"), &frames)
}

fn with_frames(message: String, frames: &[String]) -> String {
    frames.iter().fold(message, |text, frame| text + FRAME + frame)
}

fn frames(error: &wasmtime::Error) -> Vec<String> {
    // A backtrace shows demangled names only as text, one frame a line: `0: 0x1f - module!name`.
    let backtrace = error.downcast_ref::<WasmBacktrace>().map(ToString::to_string);
    let lines = backtrace.iter().flat_map(|text| text.lines());
    let mut names: Vec<_> = lines.filter_map(|line| Some(line.split_once('!')?.1)).collect();
    names.dedup();
    let panicking = names.iter().rposition(|name| name.contains("::panicking::"));
    let own = names.into_iter().skip(panicking.map_or(0, |last| last + 1));
    own.take(SHOWN_FRAMES).map(|name| printable(&without_hashes(name), FRAME_BYTES)).collect()
}

/// Rust's symbols tell crates apart as `name[1a2b]::f`, or end in a hash: `name::f::h1a2b`.
fn without_hashes(name: &str) -> String {
    let is_hash = |text: &str| text.len() > 10 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name =
        name.rsplit_once("::h").filter(|(_, end)| is_hash(end)).map_or(name, |(name, _)| name);
    let mut parts = name.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |shown, part| match part.split_once(']') {
        Some((inside, rest)) if is_hash(inside) => shown + rest,
        _ => shown + "[" + part,
    })
}

/// One of wasmtime's errors and its causes, on one line. They may quote names from a module.
pub(crate) fn readable(error: &wasmtime::Error) -> String {
    let text = format!("{error:#}");
    let words: Vec<_> = text.split_whitespace().take(MESSAGE_BYTES).collect();
    printable(&words.join(" "), MESSAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_frames_begin_a_line() {
        let message = failure_message("no\nway\n  at f (a.py:1)\n  at g\r");
        assert_eq!(message, "no\\nway\n  at f (a.py:1)\n  at g\\r");
        assert_eq!(failure_message(&FRAME.repeat(1000)).lines().count(), 1 + SHOWN_FRAMES);
    }

    #[test]
    fn hashes_are_left_out_of_names() {
        assert_eq!(without_hashes("rides::add::h0123456789abcdef"), "rides::add");
        assert_eq!(
            without_hashes("<[u8] as a[0123456789abcdef]::B>::hash"),
            "<[u8] as a::B>::hash"
        );
    }
}
