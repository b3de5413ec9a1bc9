//! Samples of what steps give, for live tails.
//!
//! A worker copies a step's records into one small ring, at a bounded rate, however many follow it.
//! It never waits for a follower. Records are seen before they are committed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use brooklet_kafka::lock;
use brooklet_record::Record;
use brooklet_record::batch::Batch;
use brooklet_record::limits::TAIL_EVENTS_PER_SECOND;

const PERIOD: Duration = Duration::from_secs(1);
const BYTES_PER_PERIOD: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Taps(Mutex<BTreeMap<String, Weak<Mutex<Ring>>>>);

struct Ring {
    /// Each with its number among all that the step has given.
    records: VecDeque<(u64, Arc<Record>)>,
    bytes: usize,
    given: u64,
    period_start: Instant,
    copied: usize,
    copied_bytes: usize,
}

pub struct Tap {
    ring: Arc<Mutex<Ring>>,
    next: u64,
}

impl Taps {
    pub(crate) fn open(&self, step: &str) -> Tap {
        let mut rings = lock(&self.0);
        rings.retain(|_, ring| ring.strong_count() > 0);
        let ring = rings.get(step).and_then(Weak::upgrade).unwrap_or_else(|| {
            let ring = Arc::new(Mutex::new(Ring::new(Instant::now())));
            rings.insert(step.into(), Arc::downgrade(&ring));
            ring
        });
        let next = lock(&ring).given;
        Tap { ring, next }
    }

    pub(crate) fn offer(&self, step: &str, batch: &Batch) {
        let ring = lock(&self.0).get(step).and_then(Weak::upgrade);
        if let Some(ring) = ring {
            lock(&ring).offer(batch, Instant::now());
        }
    }
}

impl Ring {
    fn new(period_start: Instant) -> Ring {
        let records = VecDeque::new();
        Ring { records, bytes: 0, given: 0, period_start, copied: 0, copied_bytes: 0 }
    }

    fn offer(&mut self, batch: &Batch, now: Instant) {
        if now - self.period_start >= PERIOD {
            (self.period_start, self.copied, self.copied_bytes) = (now, 0, 0);
        }
        let most = TAIL_EVENTS_PER_SECOND.get() as usize;
        for (number, row) in (self.given..).zip(batch.rows()) {
            if self.copied >= most || self.copied_bytes >= BYTES_PER_PERIOD {
                break;
            }
            while (self.records.len() >= most || self.bytes >= BYTES_PER_PERIOD)
                && let Some((_, oldest)) = self.records.pop_front()
            {
                self.bytes -= oldest.row().bytes();
            }
            let record = Record::from_row(&row);
            self.copied += 1;
            self.copied_bytes += record.row().bytes();
            self.bytes += record.row().bytes();
            self.records.push_back((number, Arc::new(record)));
        }
        self.given += batch.len() as u64;
    }
}

impl Tap {
    /// What the step has given since the last call, and how many of those records were dropped.
    pub fn take(&mut self) -> (Vec<Record>, u64) {
        let ring = lock(&self.ring);
        let first = ring.records.partition_point(|(number, _)| *number < self.next);
        let new: Vec<_> = ring.records.range(first..).map(|(_, record)| record.clone()).collect();
        let dropped = ring.given - self.next - new.len() as u64;
        self.next = ring.given;
        drop(ring);
        (new.into_iter().map(Arc::unwrap_or_clone).collect(), dropped)
    }
}

#[cfg(test)]
mod tests {
    use brooklet_record::batch::Row;

    use super::*;

    #[test]
    fn every_record_is_either_seen_or_counted_as_dropped() {
        let batch = |rows| (0..rows).map(|_| Row::default()).collect::<Batch>();
        let counts = |tap: &mut Tap| {
            let (records, dropped) = tap.take();
            (records.len(), dropped)
        };
        let taps = Taps::default();
        taps.offer("step", &batch(5));
        let (mut quick, mut slow) = (taps.open("step"), taps.open("step"));
        let start = lock(&quick.ring).period_start;
        lock(&quick.ring).offer(&batch(600), start);
        assert_eq!(counts(&mut quick), (600, 0));
        lock(&quick.ring).offer(&batch(600), start);
        assert_eq!(counts(&mut quick), (400, 200));
        lock(&quick.ring).offer(&batch(300), start + PERIOD);
        assert_eq!(counts(&mut quick), (300, 0));
        assert_eq!(counts(&mut slow), (1000, 500));
    }
}
