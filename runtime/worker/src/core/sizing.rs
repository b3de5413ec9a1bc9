//! How much goes into one transaction, so that it ends before its broker aborts it.
//!
//! Normally the cadence alone decides that. A quota, a slow broker or a slow function can make such
//! a transaction outlast its time-out, and every retry with it. So one that failed late is tried
//! smaller, and one that cannot be smaller gets more time. A quota's delay is waited out between
//! transactions, where it costs none of theirs.

use std::time::Duration;

use super::protocol::Now;

/// A dead owner's open transaction holds up its successor for this long.
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(320);
/// With no time-out for this long, a longer one is given up.
const SAFE_AFTER: Duration = Duration::from_secs(600);
/// A quota counts as in force for this long after it has held a write back.
const THROTTLE_MEMORY: Duration = Duration::from_secs(30);
const TOLERABLE_THROTTLE: Duration = Duration::from_secs(1);

const SMALLEST_BYTES: usize = 8 << 10;
/// Less than the outbox holds, so that no function runs while the transaction is open.
const BYTES_AFTER_TIMEOUT: usize = 128 << 10;
const UNLIMITED_FROM_BYTES: usize = 64 << 20;

pub(super) struct Sizing {
    /// About how many bytes a transaction may have.
    pub(super) budget: Option<usize>,
    pub(super) timeout: Duration,
    /// An uptime, as is the next.
    pub(super) throttled_until: Option<Duration>,
    timed_out_at: Duration,
    has_committed_since: bool,
}

impl Default for Sizing {
    fn default() -> Sizing {
        Sizing {
            budget: None,
            timeout: USUAL_TIMEOUT,
            throttled_until: None,
            timed_out_at: Duration::ZERO,
            has_committed_since: true,
        }
    }
}

impl Sizing {
    pub(super) fn is_throttled(&self, now: Now) -> bool {
        self.throttled_until.is_some_and(|until| now.uptime < until + THROTTLE_MEMORY)
    }

    /// `written` is what the transaction holds so far.
    pub(super) fn note_throttle(&mut self, wait: Duration, written: usize, now: Now) {
        // One delay is heard of after each request that meets it.
        let known = self.throttled_until.unwrap_or_default().saturating_sub(now.uptime);
        if wait > known + TOLERABLE_THROTTLE {
            self.shrink_to(written / 2);
        }
        self.throttled_until = Some(now.uptime + wait.max(known));
    }

    /// A transaction that had been `open_for` so long has failed.
    pub(super) fn note_failure(&mut self, open_for: Duration, written: usize, now: Now) {
        let is_held_back = self.throttled_until.is_some_and(|until| until > now.uptime);
        if open_for < self.timeout / 2 && !is_held_back {
            return;
        }
        if !self.has_committed_since && self.budget == Some(SMALLEST_BYTES) {
            self.timeout = (2 * self.timeout).min(LONGEST_TIMEOUT);
        }
        self.shrink_to(
            (self.budget.unwrap_or(usize::MAX).min(written) / 4).min(BYTES_AFTER_TIMEOUT),
        );
        (self.timed_out_at, self.has_committed_since) = (now.uptime, false);
    }

    fn shrink_to(&mut self, bytes: usize) {
        self.budget = Some(self.budget.unwrap_or(usize::MAX).min(bytes).max(SMALLEST_BYTES));
    }

    pub(super) fn note_commit(&mut self, open_for: Duration, now: Now) {
        self.has_committed_since = true;
        if open_for < self.timeout / 4 {
            let growth = |bytes| if self.is_throttled(now) { bytes / 8 } else { bytes };
            let grown = self.budget.map(|bytes| bytes + growth(bytes));
            self.budget = grown.filter(|bytes| *bytes < UNLIMITED_FROM_BYTES);
        }
        if open_for > USUAL_TIMEOUT / 2 {
            self.timed_out_at = now.uptime;
        } else if now.uptime > self.timed_out_at + SAFE_AFTER {
            self.timeout = USUAL_TIMEOUT;
        }
    }
}
