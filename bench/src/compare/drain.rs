//! Times an entrant over a backlog. While it runs only its output's offsets are watched; reading
//! and checking the output come afterwards, so that they take no CPU from it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::report::{Figure, Figures};
use super::results::Results;
use super::running::{Run, usage};
use super::slope::{self, Sample};
use crate::follower::Isolation;
use crate::process::Process;
use crate::site::PARTITIONS;
use crate::stop::{PATIENCE, pause};

const LOOK_EVERY: Duration = Duration::from_millis(25);

pub(super) fn measure(run: &Run<'_>) -> Result<Figures> {
    let mut results = Results::expect(run.input);
    let written = Ends::of(run, "read_uncommitted")?;
    let committed = Ends::of(run, "read_committed")?;
    run.during(|process| {
        let figures = watch(run, process, (&written, &committed), results.expected())?;
        let output = run.site.follow(&[run.output()], Isolation::Committed)?;
        let mut last_progress = Instant::now();
        while results.missing() > 0 {
            if output.poll(|result| results.check(result).map(drop))? > 0 {
                last_progress = Instant::now();
            }
            ensure!(
                last_progress.elapsed() < PATIENCE,
                "{} results are missing",
                results.missing()
            );
        }
        output.read_to_end(|result| results.check(result).map(drop))?;
        Ok(figures)
    })
}

fn watch(
    run: &Run<'_>,
    process: &Process,
    (written, committed): (&Ends, &Ends),
    expected: usize,
) -> Result<Figures> {
    let (mut samples, mut last_progress) = (Vec::<Sample>::new(), Instant::now());
    let (mut first_output, mut peak_mib) = (None, 0.0_f64);
    let end = loop {
        pause(LOOK_EVERY)?;
        let ends = written.now()?;
        let total: i64 = ends.iter().sum();
        // Commit markers take offsets too, so this can be true some records before the last.
        let is_written = total >= expected as i64;
        let asks = is_written || (total > 0 && first_output.is_none());
        let visible: i64 = if asks { committed.now()?.iter().sum() } else { 0 };
        let now = usage(process)?;
        peak_mib = peak_mib.max(now.peak_mib);
        if visible > 0 {
            first_output.get_or_insert(now.seconds);
        }
        if samples.last().is_some_and(|last| last.ends != ends) {
            last_progress = Instant::now();
        }
        samples.push(Sample { seconds: now.seconds, cpu_seconds: now.cpu_seconds, ends });
        if is_written && visible >= total {
            break now;
        }
        ensure!(
            last_progress.elapsed() < PATIENCE,
            "about {total} of {expected} results came:\n{}",
            process.last_words()
        );
    };

    let records = run.input.records() as f64;
    let mut figures = Figures::from([
        (Figure::WholeCpu, end.cpu_seconds * 1e6 / records),
        (Figure::WholeTime, end.seconds),
        (Figure::Memory, peak_mib),
    ]);
    figures.extend(first_output.map(|seconds| (Figure::FirstOutput, seconds)));
    if let Some(steady) = run.input.steady_shares().and_then(|at| slope::within(&samples, &at)) {
        figures.insert(Figure::SteadyRate, steady.share * records / steady.seconds);
        figures.insert(Figure::SteadyCpu, steady.cpu_seconds * 1e6 / (steady.share * records));
    }
    Ok(figures)
}

/// Where the output's partitions end, to a reader of one isolation level.
struct Ends {
    consumer: BaseConsumer,
    asked: TopicPartitionList,
}

impl Ends {
    fn of(run: &Run<'_>, level: &str) -> Result<Ends> {
        let mut asked = TopicPartitionList::new();
        for partition in 0..PARTITIONS.cast_signed() {
            asked.add_partition_offset(&run.output(), partition, Offset::End)?;
        }
        let ends =
            Ends { consumer: run.site.client(&[("isolation.level", level)]).create()?, asked };
        // The connection is made, and the new topic has leaders, before the clock starts.
        crate::stop::wait_for("the output topic", || Ok(ends.now().ok()))?;
        Ok(ends)
    }

    fn now(&self) -> Result<Vec<i64>> {
        let answer =
            self.consumer.offsets_for_times(self.asked.clone(), Duration::from_secs(30))?;
        let ends = answer.elements().into_iter().map(|entry| match entry.offset() {
            Offset::Offset(offset) => Ok(offset),
            _ => Err(anyhow::anyhow!("Kafka did not say where {} ends", entry.topic())),
        });
        ends.collect()
    }
}
