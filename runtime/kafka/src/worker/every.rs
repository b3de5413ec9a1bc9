use std::time::{Duration, Instant};

/// Something to do now and then.
pub(super) struct Every {
    period: Duration,
    due: Instant,
}

impl Every {
    pub(super) fn millis(period: u64) -> Every {
        Every { period: Duration::from_millis(period), due: Instant::now() }
    }

    pub(super) fn is_due(&mut self) -> bool {
        let now = Instant::now();
        let is_due = now >= self.due;
        if is_due {
            self.due = now + self.period;
        }
        is_due
    }

    pub(super) fn hasten(&mut self) {
        self.due = Instant::now();
    }
}
