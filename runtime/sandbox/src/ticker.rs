//! The thread that interrupts running guests, so that their time can be checked.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);

/// Advances an engine's epoch while any call runs, and sleeps otherwise.
pub(crate) struct Ticker {
    signals: Arc<Signals>,
    thread: Thread,
}

#[derive(Default)]
struct Signals {
    running_calls: AtomicUsize,
    stop: AtomicBool,
}

impl Ticker {
    pub(crate) fn start(engine: Engine) -> std::io::Result<Ticker> {
        let signals = Arc::<Signals>::default();
        let watched = signals.clone();
        let thread = thread::Builder::new().name("sandbox-ticker".into()).spawn(move || {
            while !watched.stop.load(SeqCst) {
                if watched.running_calls.load(SeqCst) == 0 {
                    thread::park();
                }
                // A whole tick follows each waking, so many short calls cost few system calls.
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Ticker { signals, thread: thread.thread().clone() })
    }

    /// Keeps the epoch moving until the result is dropped.
    pub(crate) fn run(&self) -> Running<'_> {
        if self.signals.running_calls.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Running(&self.signals.running_calls)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.signals.stop.store(true, SeqCst);
        self.thread.unpark();
    }
}

pub(crate) struct Running<'a>(&'a AtomicUsize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
