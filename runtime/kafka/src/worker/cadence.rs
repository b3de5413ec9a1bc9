//! When a worker commits.
//!
//! Nobody sees a result before its commit, and each commit writes every changed key once more. So a
//! worker that keeps up commits its results at once, and one that is behind commits once a second.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::queue::size;
use crate::{Fetched, Partition};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A commit that takes no longer than this may take up half of a worker's time; others, a tenth.
const CHEAP: Duration = Duration::from_millis(25);
/// A worker is behind once this much input waits for it.
const BACKLOG_BYTES: usize = 4 << 20;

pub(super) struct Cadence {
    pub(super) last_ended: Instant,
    /// How long the last commits took. The least is their cost, for one may have met a stall.
    took: [Duration; 3],
    /// When a task last started here. Someone is then likely to be looking for its first results.
    pub(super) task_started: Instant,
    /// About how much each partition held beyond its last fetch, where that was anything.
    unfetched: BTreeMap<Partition, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    Behind,
    /// It keeps up, and has written something that readers are waiting for.
    HasOutput,
    /// It keeps up, and only its state and its place have changed.
    Quiet,
}

impl Cadence {
    pub(super) fn new(now: Instant) -> Cadence {
        let (took, unfetched) = Default::default();
        Cadence { last_ended: now, took, task_started: now, unfetched }
    }

    pub(super) fn note_commit(&mut self, began: Instant, ended: Instant) {
        (self.last_ended, self.took) = (ended, [self.took[1], self.took[2], ended - began]);
    }

    /// `end_of` tells where a partition ended at its last fetch.
    pub(super) fn note_fetch(&mut self, run: &Fetched, end_of: impl Fn(&Partition) -> Option<i64>) {
        let partition = (run.topic.clone(), run.partition);
        let end = end_of(&partition).filter(|_| !run.reaches_end).unwrap_or(0);
        match usize::try_from(end - run.next_offset) {
            Ok(offsets @ 1..) => {
                let bytes = offsets.saturating_mul(size(run) / run.batch.len().max(1));
                self.unfetched.insert(partition, bytes.min(BACKLOG_BYTES))
            }
            _ => self.unfetched.remove(&partition),
        };
    }

    pub(super) fn is_behind(&self, fetching: &BTreeSet<Partition>, queued_bytes: usize) -> bool {
        let unfetched = self.unfetched.iter().filter(|(partition, _)| fetching.contains(partition));
        queued_bytes + unfetched.map(|(_, bytes)| bytes).sum::<usize>() >= BACKLOG_BYTES
    }

    pub(super) fn next_commit(&self, load: Load) -> Instant {
        let cost = self.took.into_iter().min().unwrap_or_default();
        let pause = match load {
            Load::Behind => self.last_ended.saturating_duration_since(self.task_started) / 2,
            Load::HasOutput if cost <= CHEAP => cost,
            Load::HasOutput | Load::Quiet => 9 * cost,
        };
        self.last_ended + pause.min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use brooklet_record::batch::Row;

    use super::*;

    /// The milliseconds after a commit that ended `at` so many after a task's start. It met a
    /// stall, and those before it `took` so many.
    fn pause(at: u64, took: u64, load: Load) -> u128 {
        let start = Instant::now();
        let mut cadence = Cadence::new(start);
        let ended = start + Duration::from_millis(at);
        for took in [took, took, 10 * took] {
            cadence.note_commit(ended - Duration::from_millis(took), ended);
        }
        (cadence.next_commit(load) - ended).as_millis()
    }

    #[test]
    fn results_wait_only_where_committing_is_costly() {
        assert_eq!([5, 50, 500].map(|took| pause(9000, took, Load::HasOutput)), [5, 450, 1000]);
        assert_eq!(pause(9000, 5, Load::Quiet), 45);
    }

    #[test]
    fn a_backlog_shows_its_first_results_soon_and_then_commits_each_second() {
        assert_eq!([300, 800, 9000].map(|at| pause(at, 20, Load::Behind)), [150, 400, 1000]);
    }

    #[test]
    fn a_backlog_is_judged_by_bytes_and_ends_with_its_partition() {
        let value = vec![0; 1 << 20];
        let batch = [Row { value: Some(&value), ..Row::default() }].into_iter().collect();
        let run =
            Fetched { topic: "in".into(), partition: 0, batch, next_offset: 1, reaches_end: false };
        let fetching = [("in".into(), 0)].into();
        let mut cadence = Cadence::new(Instant::now());
        for (end, is_behind) in [(2, false), (9, true)] {
            cadence.note_fetch(&run, |_| Some(end));
            assert_eq!(cadence.is_behind(&fetching, 0), is_behind);
        }
        assert!(!cadence.is_behind(&BTreeSet::new(), 0), "the partition has been given up");
        cadence.note_fetch(&Fetched { reaches_end: true, ..run }, |_| Some(9));
        assert!(!cadence.is_behind(&fetching, 0), "the rest is another's open transaction");
    }
}
