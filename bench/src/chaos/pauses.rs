//! How long after a fault every partition of every sink has results again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const LONGEST_ALLOWED: Duration = Duration::from_secs(30);
/// No fault begins while some partition has been silent for longer, so each pause has an end.
const FLOWING_WITHIN: Duration = Duration::from_secs(12);

#[derive(Default)]
pub(super) struct Pauses {
    /// By topic and partition.
    last_results: BTreeMap<(String, i32), Instant>,
    last_fault: Option<Instant>,
    /// Counted from the latest fault's beginning, or the last result if that came later.
    pub(super) longest: Duration,
}

impl Pauses {
    pub(super) fn note_result(&mut self, topic: &str, partition: i32) {
        self.last_results.insert((topic.into(), partition), Instant::now());
    }

    pub(super) fn note_fault(&mut self) {
        self.last_fault = Some(Instant::now());
    }

    pub(super) fn partitions_seen(&self) -> usize {
        self.last_results.len()
    }

    pub(super) fn is_flowing(&self) -> bool {
        self.last_results.values().all(|at| at.elapsed() < FLOWING_WITHIN)
    }

    pub(super) fn has_recovered(&self) -> bool {
        self.is_flowing() && self.last_fault.is_none_or(|at| at.elapsed() > FLOWING_WITHIN)
    }

    pub(super) fn check(&mut self) -> Result<()> {
        let quietest = self.last_results.iter().min_by_key(|(_, at)| **at);
        let Some((((topic, partition), at), fault)) = quietest.zip(self.last_fault) else {
            return Ok(());
        };
        self.longest = self.longest.max(fault.max(*at).elapsed());
        ensure!(
            self.longest <= LONGEST_ALLOWED,
            "STUCK: partition {partition} of {topic} has had no result for {LONGEST_ALLOWED:?} since the last fault"
        );
        Ok(())
    }
}
