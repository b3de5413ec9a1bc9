//! What the whole sensor job costs, exactly-once, next to only reading its input.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::node::Node;
use crate::process::{Process, Usage};
use crate::readings::Readings;
use crate::site::{PARTITIONS, Site};
use crate::summaries::Summaries;

const NAME: &str = "drain";
pub(crate) const SENSORS: i64 = 1000;
const GRACE_MS: i64 = 2000;

pub(crate) const PIPELINE: &str = r#"
[sources.readings]
topic = "${name}.readings"
time = "timestamp"
grace = "2s"

[steps.per_second]
from = "readings"
aggregate = "sensor-aggregator/summary"
window = { tumbling = "1s" }

[sinks.metrics]
from = "per_second"
topic = "${name}.metrics"
"#;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many readings to load
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(i64).range(400_000..))]
    readings: i64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    site.create_topics(NAME, &["readings", "metrics"], PARTITIONS)?;
    let topic = format!("{NAME}.readings");
    let readings = Readings::ending_now(SENSORS, args.readings / SENSORS, 10)?;
    eprintln!(
        "Loading {} readings of {SENSORS} sensors into {PARTITIONS} partitions",
        readings.count()
    );
    readings.write_to_topic(site.cluster.writer(&topic)?)?;

    eprintln!("Draining with the bare reader");
    let bare = read_bare(&site.services.brokers, &topic, readings.count())?;
    eprintln!("Draining with the whole job");
    let (job, windows) = run_job(&site.start_node("1")?, (NAME, PIPELINE), readings)?;

    println!("{} readings; all {windows} closed windows are right.\n", readings.count());
    println!(
        "| Entrant | CPU, ns a record | Steady | Records/s | Steady | Peak MiB | First output |"
    );
    println!("|---|---|---|---|---|---|---|");
    let records = readings.count() as f64;
    for (entrant, drain) in [("Bare reader", &bare), ("Sensor job", &job)] {
        let (whole, steady) = (drain.whole(records), drain.steady(records));
        println!(
            "| {entrant} | {:.0} | {} | {:.0} | {} | {:.0} | {:.2} s |",
            whole.cpu_ns,
            or_dash(steady.map(|rate| rate.cpu_ns), 0),
            whole.per_second,
            or_dash(steady.map(|rate| rate.per_second), 0),
            drain.end.peak_mib,
            drain.samples.first().context("there was no output")?.1.seconds,
        );
    }
    let steady = job.steady(records).zip(bare.steady(records));
    println!(
        "\nThe job takes {:.2} times the bare reader's CPU a record; steady, {}.",
        job.end.cpu_seconds / bare.end.cpu_seconds,
        or_dash(steady.map(|(job, bare)| job.cpu_ns / bare.cpu_ns), 2),
    );
    println!("Steady is from 40% to 95% of the output. All else counts from the process's start.");
    Ok(())
}

fn or_dash(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or_else(|| "-".into(), |figure| format!("{figure:.decimals$}"))
}

pub(crate) struct Drain {
    /// The share of the input that the output so far stands for, and the usage by then.
    samples: Vec<(f64, Usage)>,
    pub(crate) end: Usage,
}

#[derive(Clone, Copy)]
struct Rate {
    cpu_ns: f64,
    per_second: f64,
}

impl Rate {
    fn between(from: Usage, to: Usage, records: f64) -> Rate {
        Rate {
            cpu_ns: (to.cpu_seconds - from.cpu_seconds) * 1e9 / records,
            per_second: records / (to.seconds - from.seconds),
        }
    }
}

impl Drain {
    fn whole(&self, records: f64) -> Rate {
        Rate::between(Usage::default(), self.end, records)
    }

    /// None if the output came in too few steps to tell.
    fn steady(&self, records: f64) -> Option<Rate> {
        let all = self.samples.last()?.0;
        let reaching = |share: f64| self.samples.iter().find(|(done, _)| *done >= share * all);
        let (from, to) = (reaching(0.40)?, reaching(0.95)?);
        (to.1.cpu_seconds - from.1.cpu_seconds >= 0.1)
            .then(|| Rate::between(from.1, to.1, (to.0 - from.0) * records))
    }
}

fn read_bare(brokers: &str, topic: &str, records: i64) -> Result<Drain> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut process =
        Process::start(command.args(["bare-reader", brokers, topic, &records.to_string()]))?;
    let mut samples = Vec::new();
    for line in process.lines()? {
        let (read, usage) = (line?.parse::<i64>()?, process.usage()?);
        samples.push((read as f64 / records as f64, usage));
        if read >= records {
            ensure!(read == records, "the bare reader read {read} of {records} records");
            return Ok(Drain { samples, end: usage });
        }
    }
    bail!("the bare reader failed:\n{}", process.log())
}

pub(crate) fn run_job(
    node: &Node<'_>,
    (name, file): (&str, &str),
    readings: Readings,
) -> Result<(Drain, usize)> {
    let mut summaries = Summaries::expect(readings, 1000, readings.last_time() - GRACE_MS);
    let windows = summaries.expected();
    let share_of_a_window = (1000 / readings.every_ms) as f64 / readings.count() as f64;
    node.api.deploy(name, file)?;
    let mut samples: Vec<(f64, Usage)> = Vec::new();
    node.collect(
        (name, "metrics"),
        (readings.count(), windows),
        |summary| summaries.check(summary),
        |seen| {
            let (done, usage) = (seen as f64 * share_of_a_window, node.process.usage()?);
            // One commit arrives in several batches, and was all computed when the first came.
            match samples.last_mut() {
                Some(last) if usage.seconds - last.1.seconds < 0.1 => last.0 = done,
                _ => samples.push((done, usage)),
            }
            Ok(())
        },
    )?;
    // The last readings close no window, so the CPU is taken once they too are known to be read.
    // That news comes with a heartbeat, which is no measure of time.
    let seconds = samples.last().context("there was no output")?.1.seconds;
    Ok((Drain { samples, end: Usage { seconds, ..node.process.usage()? } }, windows))
}
