//! `brooklet simulate`

use brooklet_record::time::Span;

use super::brokers::{BrokerArgs, find_or_create, topic_name};
use super::sensors::{self, Sensors};
use super::stop::Stop;
use crate::online::values::positive_span;
use crate::output::note;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Simulation {
    /// Readings {sensorId, timestamp, measurement}, with mean 1 and deviation 0.25
    Sensors,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// What to make up
    #[arg(value_enum)]
    simulation: Simulation,
    /// The topic, which is created if it is missing
    #[arg(long, default_value = sensors::TOPIC, value_parser = topic_name)]
    topic: String,
    /// How many partitions a missing topic gets [default: the broker's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    partitions: Option<u32>,
    /// How many sensors there are
    #[arg(long, value_name = "N", default_value_t = sensors::COUNT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    sensors: u32,
    /// The time between two readings of one sensor
    #[arg(long, value_name = "DURATION", default_value_t = sensors::EVERY, value_parser = positive_span)]
    every: Span,
    /// Write this many readings at full speed, as a backlog that ends just before now
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The same seed gives the same measurements
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    brokers: BrokerArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let Args { simulation: Simulation::Sensors, topic, every, .. } = args;
    let mut sensors = Sensors::new(args.sensors, *every, args.seed);
    let start = args.count.map(|readings| sensors.backlog_start(readings)).transpose()?;
    let (cluster, _) = args.brokers.connect()?;
    find_or_create(&cluster, topic, args.partitions)?;
    let mut writer = cluster.writer(topic)?;
    let stop = Stop::on_signals()?;
    let written = match start.zip(args.count) {
        Some((start, readings)) => sensors.write_backlog(&mut writer, start, readings, &stop)?,
        None => {
            note(format_args!(
                "Writing a reading a sensor every {every} to {topic}. Ctrl-C stops."
            ));
            sensors.write_live(&mut writer, &stop)?
        }
    };
    note(format_args!("Wrote {written} readings to {topic}."));
    anyhow::ensure!(args.count.is_none_or(|count| written == count), "stopped before the end");
    Ok(())
}
