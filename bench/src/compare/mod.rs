//! The same jobs on Brooklet, Kafka Streams and Flink, in turn and all exactly-once.

mod chart;
mod drain;
mod entrants;
mod jobs;
mod latency;
pub(crate) mod nexmark;
mod report;
mod results;
mod running;
mod slope;
mod topics;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::entrants::{Entrant, Family};
use self::jobs::{Input, Job};
use self::report::Row;
use self::running::Run;
use crate::site::Site;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    jobs: Vec<Job>,
    /// Separated by commas. A peer runs in every shape that suits the job [default: all]
    #[arg(long, value_delimiter = ',')]
    entrants: Vec<Family>,
    /// Take turns with this other build of Brooklet, in place of the peers
    #[arg(long, value_name = "PATH", conflicts_with_all = ["entrants", "chart"])]
    baseline: Option<PathBuf>,
    /// How often each entrant runs each job
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The size of the sensor job's input. Hopping and each side of the join get a fifth of it,
    /// and latency is taken over a hundredth
    #[arg(long, default_value_t = 10_000_000)]
    #[arg(value_parser = clap::value_parser!(i64).range(100_000..=1_000_000_000))]
    records: i64,
    /// Write a bar chart of CPU a record
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
    /// Profile each run of Brooklet with `perf record`, into this folder
    #[arg(long, value_name = "FOLDER")]
    perf: Option<PathBuf>,
}

/// Does what can fail before Kafka is started.
pub(crate) fn prepare(args: &Args) -> Result<()> {
    if let Some(folder) = &args.perf {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    if let Some(file) = &args.chart {
        chart::write(file, &[])?;
    }
    if args.baseline.is_none()
        && chosen(&args.entrants).iter().any(|family| *family != Family::Brooklet)
    {
        entrants::build_peers()?;
    }
    Ok(())
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let (families, mut finished) = (chosen(&args.entrants), Vec::new());
    for job in chosen(&args.jobs) {
        let mut entrants = entrants::of(job);
        entrants.retain(|entrant| families.contains(&entrant.family));
        if let Some(binary) = &args.baseline {
            entrants.retain(|entrant| entrant.family == Family::Brooklet);
            entrants.push(entrants::baseline(binary.clone()));
        }
        if entrants.is_empty() {
            eprintln!("Skipping {job}, which is for Brooklet alone");
            continue;
        }
        let input = Input::of(job, args.records)?;
        let mut rows = measure(site, args, &input, &entrants)?;
        if let (Some(_), [row, baseline]) = (&args.baseline, &rows[..]) {
            println!("{}", report::beside_baseline(&input, row, baseline));
            continue;
        }
        if job == Job::Tenfold {
            let longer = Input::of(job, args.records * 10)?;
            rows.extend(measure(site, args, &longer, &entrants)?);
            rows[1].label += ", ten times the input";
        }
        println!("{}", report::markdown(&input, &rows));
        finished.push((job, rows));
        if let Some(file) = &args.chart {
            chart::write(file, &finished)?;
        }
    }
    println!("{}", report::LEGEND);
    Ok(())
}

/// Each of them once, or all if none was named.
fn chosen<T: ValueEnum + Copy + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter().copied();
    all.filter(|one| named.is_empty() || named.contains(one)).collect()
}

fn measure(site: &Site, args: &Args, input: &Input, entrants: &[Entrant]) -> Result<Vec<Row>> {
    let job = input.job;
    if job != Job::Latency {
        eprintln!("Loading {} records for {job}", input.records());
        input.load(site)?;
    }
    let mut rows: Vec<_> = entrants.iter().map(Row::of).collect();
    // In rounds, so that a slow minute of the machine's falls on no entrant's every run.
    for round in 1..=args.runs {
        for (number, (entrant, row)) in entrants.iter().zip(&mut rows).enumerate() {
            let name = format!("{}-{round}-{number}", input.name());
            let run = Run::prepare(site, name, input, entrant, args.perf.as_deref())?;
            let figures = match job {
                Job::Latency => latency::measure(&run),
                _ => drain::measure(&run),
            };
            let figures = figures.with_context(|| format!("{job} on {}", entrant.label))?;
            ensure!(figures.values().all(|figure| figure.is_finite()), "no sense in {figures:?}");
            eprintln!("  {}", report::in_a_line(&figures));
            row.runs.push(figures);
            topics::delete(site, |topic| topic.contains(&run.name))?;
        }
    }
    topics::delete(site, |topic| topic.starts_with(&input.name()))?;
    Ok(rows)
}
