//! Noticing that a worker has work and commits nothing, whatever the cause.

use std::time::Duration;

use brooklet_record::time::{Span, Time};

use super::protocol::{Now, Published};

const STALLED_AFTER: Span = Span::seconds(60);
/// After an error a new session has no work until it has fetched some, which shows no recovery.
const RECOVERED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Stall {
    waiting_since: Option<Time>,
    last_error: Option<String>,
    /// The uptimes at which it last had work, and last met an error.
    last_waited: Duration,
    last_failed: Duration,
}

impl Stall {
    pub(super) fn note_error(&mut self, cause: &str, now: Now) {
        (self.last_error, self.last_failed) = (Some(cause.into()), now.uptime);
        self.observe(true, now);
    }

    /// After an error, markers and watermarks are committed before the records that failed.
    pub(super) fn note_commit(&mut self, has_records: bool, now: Now) {
        if has_records
            || self.last_error.is_none()
            || now.uptime > self.last_failed + RECOVERED_AFTER
        {
            *self = Stall::default();
        }
    }

    pub(super) fn observe(&mut self, has_work: bool, now: Now) {
        if has_work {
            self.waiting_since.get_or_insert(now.wall);
            self.last_waited = now.uptime;
        } else if self.last_error.is_none() || now.uptime > self.last_waited + RECOVERED_AFTER {
            *self = Stall::default();
        }
    }

    pub(super) fn waiting(&self) -> Option<(Time, Option<String>)> {
        Some((self.waiting_since?, self.last_error.clone()))
    }
}

impl Published {
    /// Judged by whoever reads the report, since the worker may be stuck in a call.
    pub(crate) fn stall(&self, now: Time) -> Option<String> {
        let (since, error) = self.waiting.as_ref().filter(|it| now - it.0 >= STALLED_AFTER)?;
        let error = error.as_ref().map(|error| format!("; the last error: {error}"));
        Some(format!(
            "it has had work and committed nothing since {since}{}",
            error.unwrap_or_default()
        ))
    }
}
