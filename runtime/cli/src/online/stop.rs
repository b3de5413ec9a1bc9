//! The request to stop, from SIGTERM, Ctrl-C or a thread of the command's own.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone, Default)]
pub(super) struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    /// From now on, the first signal requests a stop and the second ends the process.
    pub(super) fn on_signals() -> anyhow::Result<Stop> {
        let listen = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
            let signals = {
                let _inside = runtime.enter();
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
            };
            std::io::Result::Ok((runtime, signals))
        };
        let (runtime, (mut terminate, mut interrupt)) =
            listen().context("cannot listen for signals")?;
        let stop = Stop::default();
        let signalled = stop.clone();
        std::thread::spawn(move || {
            let mut next = async || {
                tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
            };
            runtime.block_on(next());
            signalled.request();
            runtime.block_on(next());
            std::process::exit(1);
        });
        Ok(stop)
    }

    pub(super) fn request(&self) {
        let (requested, changed) = &*self.0;
        *requested.lock().unwrap_or_else(PoisonError::into_inner) = true;
        changed.notify_all();
    }

    pub(super) fn is_requested(&self) -> bool {
        self.comes_within(Duration::ZERO)
    }

    /// Sleeps, unless a stop is or becomes requested.
    pub(super) fn comes_within(&self, wait: Duration) -> bool {
        let (requested, changed) = &*self.0;
        let requested = requested.lock().unwrap_or_else(PoisonError::into_inner);
        let woken = changed.wait_timeout_while(requested, wait, |requested| !*requested);
        *woken.unwrap_or_else(PoisonError::into_inner).0
    }

    pub(super) fn wait(&self) {
        while !self.comes_within(Duration::from_secs(3600)) {}
    }
}
