//! How far a task is behind its input.

use std::collections::BTreeMap;

use brooklet_record::time::Time;

use super::slot::Slot;
use crate::{Partition, TaskReport};

/// A task's committed place in each input, and a time up to which it has read all that was written
/// there. It outlives a failed task, whose lag goes on growing.
#[derive(Clone, Default)]
pub(super) struct Places(BTreeMap<Partition, (i64, Time)>);

impl Places {
    pub(super) fn follow(&mut self, slot: &Slot, now: Time) {
        for (partition, offset) in slot.committed.positions() {
            if slot.vanished.contains(&partition) {
                self.0.remove(&partition);
                continue;
            }
            let last_read = slot.queues.get(&partition).map_or(Time::NONE, |queue| queue.last_read);
            let place = self.0.entry(partition).or_default();
            *place = (offset, place.1.max(last_read.min(now)));
        }
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.0.keys()
    }

    /// Sets the report's lag. `began` stands in where nothing has been read yet.
    pub(super) fn measure(
        &mut self,
        end_of: impl Fn(&Partition) -> Option<i64>,
        (began, now): (Time, Time),
        report: &mut TaskReport,
    ) {
        let (mut offsets, mut oldest) = (0, now);
        for (partition, (offset, read_up_to)) in &mut self.0 {
            match end_of(partition).map(|end| end - *offset) {
                Some(behind @ 1..) => {
                    offsets += behind.unsigned_abs();
                    oldest = oldest.min(read_up_to.finite().map_or(began, Time));
                }
                Some(0) => *read_up_to = now,
                _ => {}
            }
        }
        (report.lag, report.lag_seconds) = (offsets, (now - oldest).to_duration().as_secs_f64());
    }
}
