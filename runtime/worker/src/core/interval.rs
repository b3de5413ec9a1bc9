use std::time::Duration;

use super::protocol::Now;

/// Something to do every so many milliseconds. At first it is due.
#[derive(Default)]
pub(super) struct Interval<const MILLIS: u64> {
    done_at: Option<Duration>,
}

impl<const MILLIS: u64> Interval<MILLIS> {
    /// If so, it counts as done.
    pub(super) fn is_due(&mut self, now: Now) -> bool {
        self.is_due_slowed(1, now)
    }

    /// The same, were the period so many times as long.
    pub(super) fn is_due_slowed(&mut self, times: u32, now: Now) -> bool {
        let period = times * Duration::from_millis(MILLIS);
        let is_due = self.done_at.is_none_or(|done_at| now.uptime >= done_at + period);
        if is_due {
            self.done_at = Some(now.uptime);
        }
        is_due
    }

    pub(super) fn hasten(&mut self) {
        self.done_at = None;
    }
}
