//! Making a pipeline without input cheap. Every request and every wake-up costs CPU.

use std::time::{Duration, Instant};

use super::Outcome;
use super::session::Session;
use crate::native::Wait;

/// With nothing to commit for this long, a worker looks up less often. Input wakes it at once.
const REST_AFTER: Duration = Duration::from_secs(3);
/// With no input for this long, it takes a reader whose fetches wait longer.
const LONG_FETCHES_AFTER: Duration = Duration::from_secs(20);

pub(super) struct Rest {
    pub(super) committed_at: Instant,
    /// When input last came, or a task that has a changelog to read.
    pub(super) stirred_at: Instant,
    wait: Wait,
}

impl Default for Rest {
    fn default() -> Rest {
        Rest { committed_at: Instant::now(), stirred_at: Instant::now(), wait: Wait::Short }
    }
}

impl Session<'_> {
    pub(super) fn is_resting(&self) -> bool {
        !self.tasks.is_dirty
            && self.tasks.restores.is_empty()
            && self.redrive.is_none()
            && self.rest.committed_at.elapsed() > REST_AFTER
    }

    /// A client's wait is fixed when it is made, so changing it takes a new one.
    pub(super) fn fit_reader(&mut self) -> Outcome {
        let wait = match self.rest.stirred_at.elapsed() > LONG_FETCHES_AFTER {
            true => Wait::Long,
            false => Wait::Short,
        };
        if wait != self.rest.wait && self.tasks.restores.is_empty() {
            self.reader = self.job.cluster.reader_in_group(&self.job.layout.group(), wait)?;
            self.reader.start(&self.next_offsets(&self.inputs.fetching))?;
            self.rest.wait = wait;
            tracing::debug!(?wait, "took a new reader");
        }
        Ok(())
    }
}
