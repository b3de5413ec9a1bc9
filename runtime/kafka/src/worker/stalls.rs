//! Noticing a partition that cannot be read on, because a transaction stays open in it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::session::Session;
use crate::Partition;

/// Longer than a worker's transaction can last, and a broker take to abort it.
const STALLED_AFTER: Duration = Duration::from_secs(25);

/// The offset at which each blocked partition stands, and since when.
#[derive(Default)]
pub(super) struct Stalls(BTreeMap<Partition, (i64, Instant)>);

impl Stalls {
    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        let stalled = self.0.iter().filter(|(_, (_, since))| since.elapsed() > STALLED_AFTER);
        stalled.map(|((topic, number), (offset, _))| {
            format!(
                "partition {number} of {topic:?} cannot be read past offset {offset}, where a \
                 transaction is still open; if its producer has gone, end it with \
                 `kafka-transactions.sh abort --topic {topic} --partition {number} --start-offset {offset}`"
            )
        })
    }
}

impl Session<'_> {
    pub(super) fn review_stalls(&mut self) {
        let restores = self.tasks.restores.values().filter(|restore| restore.remaining() > 0);
        let mut blocked: Vec<_> = restores.map(|it| (&it.changelog, it.position)).collect();
        for slot in self.tasks.slots.values() {
            for partition in &slot.reading {
                let (queue, position) = (&slot.queues[partition], slot.positions[partition]);
                if !queue.has_backlog() && self.reader.known_end(partition) > Some(position) {
                    blocked.push((partition, position));
                }
            }
        }
        let earlier = std::mem::take(&mut self.status.stalls.0);
        // While Kafka does not answer, that is the reason.
        for (partition, offset) in blocked.into_iter().filter(|_| self.status.trouble.is_none()) {
            let unmoved = earlier.get(partition).filter(|(was, _)| *was == offset);
            let stall = unmoved.copied().unwrap_or((offset, Instant::now()));
            self.status.stalls.0.insert(partition.clone(), stall);
        }
    }
}
