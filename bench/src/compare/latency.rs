//! The time from sending a record to its result's coming out of a `read_committed` poll.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::report::{Figure, Figures};
use super::results::Results;
use super::running::{Run, usage};
use crate::follower::Isolation;
use crate::process::Process;
use crate::site::PARTITIONS;
use crate::stop::{PATIENCE, all_on_error, pause, wait_for};

/// 10,000 records a second.
const GAP: Duration = Duration::from_micros(100);
/// Sent at once. A result of theirs shows that the entrant has started.
const OPENING: usize = 100;

pub(super) fn measure(run: &Run<'_>) -> Result<Figures> {
    run.site.create_topics(&run.topics, &["readings"], PARTITIONS)?;
    let mut results = Results::expect(run.input);
    let output = run.site.follow(&[run.output()], Isolation::Committed)?;
    let records = run.input.records() as usize;
    let warm = records / 3 * 2;
    run.during(|process| {
        let (has_started, mut arrivals) = (AtomicBool::new(false), Vec::new());
        let (sent, mut figures) = std::thread::scope(|scope| {
            let feeder = scope.spawn(|| all_on_error(feed(run, process, &has_started, warm)));
            let mut read = || {
                let mut last_progress = Instant::now();
                while results.missing() > 0 {
                    output.poll(|result| {
                        last_progress = Instant::now();
                        has_started.store(true, Ordering::Relaxed);
                        arrivals.extend(results.check(result)?.map(|at| (at, last_progress)));
                        Ok(())
                    })?;
                    let missing = results.missing();
                    ensure!(last_progress.elapsed() < PATIENCE, "{missing} results are missing");
                }
                Ok(())
            };
            all_on_error(read())?;
            feeder.join().ok().context("sending panicked")?
        })?;
        output.read_to_end(|result| results.check(result).map(drop))?;

        let measured = arrivals.iter().filter(|(number, _)| *number >= warm);
        let mut delays: Vec<_> = measured.map(|(number, at)| *at - sent[*number]).collect();
        delays.sort();
        for (figure, percent) in [(Figure::Median, 50), (Figure::Tail, 99)] {
            let delay = delays.get(delays.len() * percent / 100).context("nothing passed")?;
            figures.insert(figure, delay.as_secs_f64() * 1e3);
        }
        Ok(figures)
    })
}

/// Returns when each record was sent, and what the entrant used from the record `warm` on.
fn feed(
    run: &Run<'_>,
    process: &Process,
    has_started: &AtomicBool,
    warm: usize,
) -> Result<(Vec<Instant>, Figures)> {
    let (feed, topic) = (run.site.feed()?, format!("{}.readings", run.topics));
    let (mut sent, mut due, mut before) = (Vec::new(), Instant::now(), usage(process)?);
    for (number, (key, _, value)) in run.input.readings.all().enumerate() {
        if number == OPENING {
            wait_for("the first result", || {
                ensure!(!process.has_ended()?, "it ended by itself:\n{}", process.last_words());
                Ok(has_started.load(Ordering::Relaxed).then_some(()))
            })?;
            due = Instant::now();
        } else if number == warm {
            before = usage(process)?;
        }
        due += GAP;
        if due > Instant::now() {
            // Ten at a time, since waking for each would take much of a core.
            pause(10 * GAP)?;
        }
        sent.push(Instant::now());
        feed.send(&topic, None, &key, &value)?;
    }
    let after = usage(process)?;
    feed.flush()?;
    let cpu = (after.cpu_seconds - before.cpu_seconds) * 1e6 / (sent.len() - warm) as f64;
    Ok((sent, Figures::from([(Figure::SteadyCpu, cpu), (Figure::Memory, after.peak_mib)])))
}
