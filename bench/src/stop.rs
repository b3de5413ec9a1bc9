//! Ending a run early, on a signal or on any thread's failure. Every wait passes through here, so
//! all threads return, and what they started is stopped as it is dropped.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::signal::unix::{SignalKind, signal};

/// So long without progress, a run has failed.
pub(crate) const PATIENCE: Duration = Duration::from_secs(150);

const INTERRUPTED: &str = "interrupted";

static CAUSE: OnceLock<String> = OnceLock::new();

pub(crate) fn on_signals_and_panics() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate, mut hangup) = {
        let _inside = runtime.enter();
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        )
    };
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => (),
                _ = terminate.recv() => (),
                _ = hangup.recv() => (),
            }
        });
        CAUSE.get_or_init(|| INTERRUPTED.into());
    });
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        CAUSE.get_or_init(|| panic.to_string());
        report(panic);
    }));
    Ok(())
}

pub(crate) fn was_interrupted() -> bool {
    CAUSE.get().is_some_and(|cause| cause == INTERRUPTED)
}

/// Fails once the run is to end.
pub(crate) fn check() -> Result<()> {
    CAUSE.get().map_or(Ok(()), |cause| Err(anyhow!("{cause}")))
}

/// An error ends the other threads too. All of them then give the first error that there was.
pub(crate) fn all_on_error<T>(outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| anyhow!("{}", CAUSE.get_or_init(|| format!("{error:#}"))))
}

pub(crate) fn pause(length: Duration) -> Result<()> {
    let until = Instant::now() + length;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        check()?;
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
    check()
}

/// Looks until there is something to see.
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(found) = look().with_context(|| format!("while waiting for {what}"))? {
            return Ok(found);
        }
        ensure!(started.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        pause(Duration::from_millis(10))?;
    }
}

/// A holder's panic ends the run, so what it left behind is only read on the way out.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
