//! How the cost of `brooklet run` grows with a window's length, and with a file's.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use crate::process::{Process, Usage};
use crate::readings::Readings;
use crate::summaries::Summaries;

#[derive(clap::Args)]
pub(crate) struct HoppingArgs {
    /// The input's length. From 4 on, most one-hour windows are full
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(i64).range(1..))]
    hours: i64,
    /// How many sensors give a reading each second
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(i64).range(1..))]
    sensors: i64,
}

#[derive(clap::Args)]
pub(crate) struct LengthArgs {
    /// How many readings the shorter file has
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i64).range(100..))]
    readings: i64,
}

pub(crate) fn hopping(brooklet: &Path, args: &HoppingArgs) -> Result<()> {
    let readings = Readings::ending_now(args.sensors, args.hours * 3600, 1000)?;
    let start = start_up(brooklet)?;
    println!("| Hopping, every 1 s | Readings | Results | CPU, s | CPU, µs a result | Peak MiB |");
    println!("|---|---|---|---|---|---|");
    let measure = |label: &str, size_ms: i64| {
        let (usage, results) = summarise(brooklet, readings, size_ms)?;
        let micros = (usage.cpu_seconds - start.cpu_seconds) * 1e6 / results as f64;
        let Usage { cpu_seconds, peak_mib, .. } = usage;
        let count = readings.count();
        println!(
            "| {label} | {count} | {results} | {cpu_seconds:.2} | {micros:.2} | {peak_mib:.0} |"
        );
        anyhow::Ok(micros)
    };
    let (minute, hour) = (measure("1 min", 60_000)?, measure("1 h", 3_600_000)?);
    println!("\nA result of 1 h takes {:.2} times the CPU of one of 1 min.", hour / minute);
    println!("CPU a result leaves out the {:.2} s of starting.", start.cpu_seconds);
    Ok(())
}

pub(crate) fn length(brooklet: &Path, args: &LengthArgs) -> Result<()> {
    const SENSORS: i64 = 100;
    let start = start_up(brooklet)?;
    println!("| Readings | Results | Time, s | CPU, s | Peak MiB |");
    println!("|---|---|---|---|---|");
    let measure = |times: i64| {
        let readings = Readings::ending_now(SENSORS, args.readings / SENSORS * times, 10)?;
        let (usage, results) = summarise(brooklet, readings, 1000)?;
        let Usage { seconds, cpu_seconds, peak_mib } = usage;
        let count = readings.count();
        println!("| {count} | {results} | {seconds:.2} | {cpu_seconds:.2} | {peak_mib:.0} |");
        anyhow::Ok(usage)
    };
    let (short, long) = (measure(1)?, measure(10)?);
    println!(
        "\nTen times the input takes {:.1} times the time ({:.1} without the {:.2} s of starting) \
         and {:.2} times the memory.",
        long.seconds / short.seconds,
        (long.seconds - start.seconds) / (short.seconds - start.seconds),
        start.seconds,
        long.peak_mib / short.peak_mib,
    );
    Ok(())
}

/// What a run costs whatever its input. Left in, it would make any two runs look alike.
fn start_up(brooklet: &Path) -> Result<Usage> {
    let one_reading = Readings::ending_now(1, 1, 1000)?;
    // The first run also loads the binary from disk.
    summarise(brooklet, one_reading, 1000)?;
    Ok(summarise(brooklet, one_reading, 1000)?.0)
}

/// Runs windows that begin every second over a file. Returns how many there were, all checked.
fn summarise(brooklet: &Path, readings: Readings, size_ms: i64) -> Result<(Usage, usize)> {
    let window = match size_ms {
        1000 => r#"tumbling = "1s""#.into(),
        _ => format!(r#"hopping = "{size_ms}ms", every = "1s""#),
    };
    let pipeline = format!(
        r#"
        name = "bench"
        sources.readings = {{ topic = "in", time = "timestamp", key = "sensorId", grace = "2s" }}
        sinks.metrics = {{ from = "summaries", topic = "out" }}

        [steps.summaries]
        from = "readings"
        aggregate = "sensor-aggregator/summary"
        window = {{ {window} }}
        "#
    );
    let folder = tempfile::tempdir()?;
    let input = folder.path().join("readings.jsonl");
    std::fs::write(folder.path().join("pipeline.toml"), pipeline)?;
    readings.write_to_file(&input)?;

    let mut summaries = Summaries::expect(readings, size_ms, i64::MAX);
    let mut command = Command::new(brooklet);
    let mut process =
        Process::start(command.arg("run").arg(folder.path()).arg("--input").arg(&input))?;
    // Only gathered for now, so that checking does not slow the run down.
    let lines = process.lines()?;
    let gathering = std::thread::spawn(move || lines.collect::<Result<Vec<_>, _>>());
    let usage = process.finish()?;
    for line in gathering.join().map_err(|_| anyhow!("reading the results panicked"))?? {
        summaries.check(line.as_bytes())?;
    }
    let (seen, expected) = (summaries.seen, summaries.expected());
    ensure!(seen == expected, "{seen} of {expected} results came");
    Ok((usage, seen))
}
