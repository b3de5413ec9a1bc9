//! Keeps a worker's report up to date.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use brooklet_engine::task::Counters;

use super::every::Every;
use super::session::Session;
use super::slot::{Slot, TaskId};
use crate::{Report, TaskReport, lock};

/// Rates are taken over this long, which is several commits.
const RATE_WINDOW: Duration = Duration::from_secs(5);

pub(super) struct Status {
    review: Every,
    history: BTreeMap<TaskId, VecDeque<(Instant, Counters)>>,
    /// Why the last question to Kafka got no answer.
    pub(super) trouble: Option<String>,
}

impl Default for Status {
    fn default() -> Status {
        Status { review: Every::millis(250), history: BTreeMap::new(), trouble: None }
    }
}

impl Status {
    pub(super) fn hasten(&mut self) {
        self.review.hasten();
    }
}

impl Session<'_> {
    pub(super) fn review_status(&mut self) {
        if self.status.review.is_due() {
            self.publish_status();
        }
    }

    pub(super) fn publish_status(&mut self) {
        let now = Instant::now();
        self.status.history.retain(|id, _| self.slots.contains_key(id));
        for slot in self.slots.values() {
            let history = self.status.history.entry(slot.id).or_default();
            history.retain(|(then, _)| now - *then <= RATE_WINDOW);
            history.push_back((now, slot.committed.task.counters));
        }
        let restoring = self.restores.iter().map(|(id, restore)| TaskReport {
            restore_remaining: Some(restore.remaining()),
            ..self.named(*id)
        });
        let tasks =
            self.slots.values().map(|slot| self.report_on(slot, now)).chain(restoring).collect();
        let expiring = self.transaction.expiring_sinks.iter().map(|sink| {
            let sink = &self.job.plan.pipeline.sinks[*sink];
            format!(
                "sink {:?} writes results that are older than the retention of {:?}, so Kafka will soon delete them; \
                 raise retention.ms, or set timestamp = \"now\"",
                sink.name, sink.topic
            )
        });
        *lock(&self.link.report) = Report {
            failure: None,
            notices: expiring.chain(self.status.trouble.clone()).collect(),
            tasks,
        };
    }

    fn named(&self, (stage, task): TaskId) -> TaskReport {
        TaskReport {
            stage: self.job.plan.stages[stage].name.clone(),
            task,
            ..TaskReport::default()
        }
    }

    fn report_on(&self, slot: &Slot, now: Instant) -> TaskReport {
        let counters = slot.committed.task.counters;
        let (then, earlier) =
            self.status.history[&slot.id].front().copied().unwrap_or((now, counters));
        let seconds = (now - then).as_secs_f64().max(1.0);
        let behind =
            slot.committed.positions().into_iter().filter_map(|(partition, offset)| {
                Some(self.reader.known_end(&partition)? - offset)
            });
        let (watermark, held_by) = slot.task.watermark();
        TaskReport {
            lag: behind.map(|offsets| offsets.max(0).unsigned_abs()).sum(),
            counters,
            read_per_second: counters.read.saturating_sub(earlier.read) as f64 / seconds,
            written_per_second: counters.written.saturating_sub(earlier.written) as f64 / seconds,
            watermark: watermark.finite(),
            held_by,
            ..self.named(slot.id)
        }
    }
}
