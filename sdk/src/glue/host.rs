//! Calls to the host.

use std::cell::Cell;
use std::fmt::Arguments;

use super::bindings::Level;
use super::bindings::brooklet::function::host;

const IN_SANDBOX: bool = cfg!(target_arch = "wasm32");

thread_local! {
    static MUTED: Cell<bool> = const { Cell::new(false) };
}

pub fn log(level: Level, text: Arguments<'_>) {
    match (MUTED.get(), IN_SANDBOX) {
        (true, _) => {}
        (false, true) => host::log(level, &text.to_string()),
        (false, false) => eprintln!("{level:?}: {text}"),
    }
}

/// Outside the sandbox there are none.
pub(super) fn clocks() -> Vec<i64> {
    if IN_SANDBOX { host::clocks() } else { Vec::new() }
}

pub(super) fn late(rows: &[u32]) {
    if IN_SANDBOX && !rows.is_empty() {
        host::late(rows);
    }
}

pub(super) fn skipped(rows: &[u32]) {
    if IN_SANDBOX && !rows.is_empty() {
        host::skipped(rows);
    }
}

pub(super) fn state_parameters(marked: &[(String, Vec<String>)]) {
    if IN_SANDBOX && !marked.is_empty() {
        host::state_parameters(marked);
    }
}

pub(super) fn merges_in_any_order(names: &[String]) {
    if IN_SANDBOX && !names.is_empty() {
        host::merges_in_any_order(names);
    }
}

/// Runs code that has run before, without logging its lines again.
pub(super) fn muted(run: impl FnOnce()) {
    MUTED.set(true);
    run();
    MUTED.set(false);
}

/// A panic ends in a trap, which carries no message, so the host is told beforehand.
pub(super) fn report_panics() {
    if IN_SANDBOX {
        std::panic::set_hook(Box::new(|panic| {
            let message = panic.payload_as_str().unwrap_or("no message");
            let place = panic.location().map(|place| format!(" (at {place})")).unwrap_or_default();
            host::panicked(&format!("{}{place}", clip(message)));
        }));
    }
}

/// The start of a message, which may quote a whole payload.
pub(super) fn clip(message: &str) -> String {
    const SHOWN_CHARACTERS: usize = 500;
    match message.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &message[..end]),
        None => message.into(),
    }
}
