//! The steady part of a run, from samples of where its output's partitions end.
//!
//! Some entrants write all the time, and others only as they commit, each worker at its own moment.
//! A partition's end tells the work done only just after a burst of writing. So each partition's
//! progress is a line through those moments, and the run's is the sum of the lines. The last burst
//! is left out, since it may have waited for a commit with nothing left to do.

use std::ops::Range;

/// A shorter silence is part of a burst, and a longer burst is cut in pieces.
const QUIET_SECONDS: f64 = 0.1;
const LONGEST_BURST_SECONDS: f64 = 0.5;
/// A smaller share of a partition's output may be commit markers alone.
const LEAST_GROWTH: f64 = 0.001;
/// Samples and the kernel's CPU clock are too coarse for less.
const LEAST_SECONDS: f64 = 0.5;

pub(super) struct Sample {
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) ends: Vec<i64>,
}

pub(super) struct Stretch {
    /// Of the whole output.
    pub(super) share: f64,
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
}

/// As much of `shares` of the output as lies between bursts. None if that is too little.
pub(super) fn within(samples: &[Sample], shares: &Range<f64>) -> Option<Stretch> {
    let totals = &samples.last()?.ends;
    let lines: Vec<_> = (0..totals.len())
        .map(|partition| bursts(samples, partition, totals[partition] as f64, shares.end))
        .collect();
    let all = totals.iter().sum::<i64>() as f64;
    let share_at = |sample: &Sample| {
        let ends = lines.iter().map(|line| interpolate(line, sample.seconds));
        Some(ends.sum::<Option<f64>>()? / all)
    };
    let known = samples.iter().filter_map(|sample| Some((share_at(sample)?, sample)));
    let mut steady = known.filter(|(share, _)| *share >= shares.start);
    let ((first_share, first), (last_share, last)) = (steady.next()?, steady.next_back()?);
    let stretch = Stretch {
        share: last_share - first_share,
        seconds: last.seconds - first.seconds,
        cpu_seconds: last.cpu_seconds - first.cpu_seconds,
    };
    (stretch.seconds >= LEAST_SECONDS).then_some(stretch)
}

/// When each burst was over and where the partition then ended, up to a share of its `total`.
fn bursts(samples: &[Sample], partition: usize, total: f64, up_to: f64) -> Vec<(f64, f64)> {
    let mut bursts: Vec<(f64, f64)> = Vec::new();
    let mut began = 0.0;
    for sample in samples {
        let (now, end) = (sample.seconds, sample.ends[partition] as f64);
        let (then, before) = bursts.last().copied().unwrap_or((f64::MIN, 0.0));
        if end - before < (total * LEAST_GROWTH).max(2.0) {
            continue;
        }
        if now - then < QUIET_SECONDS && now - began < LONGEST_BURST_SECONDS {
            bursts.pop();
        } else {
            began = now;
        }
        bursts.push((now, end));
    }
    bursts.retain(|(_, end)| *end <= total * up_to);
    bursts
}

fn interpolate(line: &[(f64, f64)], at: f64) -> Option<f64> {
    let pair = line.windows(2).find(|pair| (pair[0].0..=pair[1].0).contains(&at))?;
    let ((from, low), (to, high)) = (pair[0], pair[1]);
    Some(low + (high - low) * (at - from) / (to - from))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After 2 s of starting, two workers each use a core for `lasts` seconds. They show their work
    /// every `commit` seconds, out of step, and with a marker each time.
    fn samples(lasts: f64, commit: f64) -> Vec<Sample> {
        let sample = |step: i32| {
            let seconds = f64::from(step) * 0.025;
            let worked = |until: f64| (until - 2.0).clamp(0.0, lasts);
            let end = |phase: f64| {
                let commits = (seconds / commit - phase).floor();
                (worked((commits + phase) * commit) * 1e5 + commits.max(0.0)) as i64
            };
            Sample { seconds, cpu_seconds: 2.0 * worked(seconds), ends: vec![end(0.1), end(0.7)] }
        };
        (0..400).map(sample).collect()
    }

    #[test]
    fn the_slope_is_the_same_however_seldom_work_shows() {
        for (lasts, commit) in [(4.2, 0.01), (4.2, 1.0), (3.3, 1.0), (6.0, 0.3)] {
            let steady = within(&samples(lasts, commit), &(0.4..0.95)).unwrap();
            let (time, cpu) = (steady.seconds / steady.share, steady.cpu_seconds / steady.share);
            assert!((time / lasts - 1.0).abs() < 0.03, "{time} s for {lasts}, {commit}");
            assert!((cpu / lasts - 2.0).abs() < 0.06, "{cpu} s of CPU for {lasts}, {commit}");
        }
    }

    #[test]
    fn a_run_of_one_or_two_commits_has_no_slope() {
        assert!(within(&samples(1.0, 1.0), &(0.4..0.95)).is_none());
    }
}
