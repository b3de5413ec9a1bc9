//! When a worker commits.
//!
//! Nobody sees a result before its commit, and each commit writes every changed key once more. So a
//! worker that keeps up commits its results at once, and one that is behind commits once a second.

use std::time::Duration;

use super::tasks::Tasks;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A commit that takes no longer than this may take up half of a worker's time; others, a tenth.
const CHEAP: Duration = Duration::from_millis(25);
/// A worker is behind once this much input waits for it.
const BACKLOG_BYTES: usize = 4 << 20;
/// A commit comes early once this much state has changed, which bounds its size.
const CHANGED_BYTES: usize = 24 << 20;

/// All of its times are uptimes.
pub(super) struct Cadence {
    pub(super) last_ended: Duration,
    /// How long the last commits took. The least is their cost, for one may have met a stall.
    took: [Duration; 3],
    /// When a task last started here. Someone is then likely to be looking for its first results.
    pub(super) task_started: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    /// So much has changed that it cannot wait.
    Full,
    Behind,
    /// It keeps up, and has written something that readers are waiting for.
    HasOutput,
    /// It keeps up, and only its state and its place have changed.
    Quiet,
}

impl Load {
    pub(super) fn of(tasks: &Tasks, has_output: bool) -> Load {
        let waiting = tasks.inputs().map(|(_, input)| {
            let unfetched = if input.is_fetching { input.unfetched_bytes } else { 0 };
            input.queued_bytes() + unfetched.min(BACKLOG_BYTES)
        });
        match () {
            () if tasks.changed_bytes() >= CHANGED_BYTES => Load::Full,
            () if waiting.sum::<usize>() >= BACKLOG_BYTES => Load::Behind,
            () if has_output => Load::HasOutput,
            () => Load::Quiet,
        }
    }
}

impl Cadence {
    pub(super) fn new(now: Duration) -> Cadence {
        Cadence { last_ended: now, took: Default::default(), task_started: now }
    }

    pub(super) fn note_commit(&mut self, began: Duration, ended: Duration) {
        (self.last_ended, self.took) = (ended, [self.took[1], self.took[2], ended - began]);
    }

    pub(super) fn next_commit(&self, load: Load) -> Duration {
        let cost = self.took.into_iter().min().unwrap_or_default();
        let pause = match load {
            Load::Full => Duration::ZERO,
            Load::Behind => self.last_ended.saturating_sub(self.task_started) / 2,
            Load::HasOutput if cost <= CHEAP => cost,
            Load::HasOutput | Load::Quiet => 9 * cost,
        };
        self.last_ended + pause.min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds after a commit that ended `at` so many after a task's start. It met a
    /// stall, and those before it `took` so many.
    fn pause(at: u64, took: u64, load: Load) -> u128 {
        let (mut cadence, ended) = (Cadence::new(Duration::ZERO), Duration::from_millis(at));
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
}
