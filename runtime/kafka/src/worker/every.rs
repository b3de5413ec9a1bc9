use std::time::{Duration, Instant};

/// Something to do now and then.
pub(super) struct Every {
    period: Duration,
    /// None if it is due at once.
    done_at: Option<Instant>,
}

impl Every {
    pub(super) fn millis(period: u64) -> Every {
        Every { period: Duration::from_millis(period), done_at: None }
    }

    pub(super) fn is_due(&mut self) -> bool {
        self.is_due_slowed(1)
    }

    /// The same, were the period so many times as long.
    pub(super) fn is_due_slowed(&mut self, times: u32) -> bool {
        let now = Instant::now();
        let is_due = self.done_at.is_none_or(|done_at| now - done_at >= times * self.period);
        if is_due {
            self.done_at = Some(now);
        }
        is_due
    }

    pub(super) fn hasten(&mut self) {
        self.done_at = None;
    }
}
