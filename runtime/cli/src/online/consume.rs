//! `brooklet consume`

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use brooklet_formats::Decoder;
use brooklet_kafka::StoredRecord;
use brooklet_record::text::suggest;
use brooklet_registry::Registry;

use super::brokers::{BrokerArgs, topic_name};
use super::formats::FormatArgs;
use super::stop::Stop;
use crate::output::{OutputFormat, Whereabouts, counted, note, printable, write_record};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The topic, which is read from its beginning
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Wait for more at the end
    #[arg(long, short)]
    follow: bool,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Print each value alone, or whole records
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "values")]
    output_format: OutputFormat,
    #[command(flatten)]
    brokers: BrokerArgs,
    #[command(flatten)]
    formats: FormatArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (formats, (cluster, registry)) = (args.formats.read()?, args.brokers.connect()?);
    let mut decoder = Decoder::for_display(&formats, &Registry::payloads(registry.as_ref()));
    let topics = cluster.topics()?;
    if !topics.contains_key(&args.topic) {
        let hint = suggest(&args.topic, topics.keys().map(String::as_str));
        bail!("there is no topic {:?}{hint}", args.topic);
    }
    let mut tail = cluster.tail(std::slice::from_ref(&args.topic), true)?;
    // A signal is how following ends. Otherwise it cuts the output short, which is no success.
    let stop = if args.follow { Stop::on_signals()? } else { Stop::default() };
    let mut wanted = args.count.unwrap_or(usize::MAX);
    let (mut last_heard, mut unreadable) = (Instant::now(), 0);
    while wanted > 0 && !stop.is_requested() && (args.follow || !tail.is_at_end()) {
        let mut records = tail.poll(Duration::from_millis(100))?;
        if !records.is_empty() {
            last_heard = Instant::now();
        } else if last_heard.elapsed() > Duration::from_secs(10) {
            // To a reader, a broker that has gone looks like a quiet topic.
            match cluster.topics() {
                Err(error) if args.follow => note(format_args!("note: {error}; still trying")),
                Err(error) => return Err(error.into()),
                Ok(topics) if !topics.contains_key(&args.topic) => bail!("the topic was deleted"),
                Ok(_) if args.follow => (),
                Ok(_) => note("note: not at the end yet; an open transaction may hide the rest"),
            }
            last_heard = Instant::now();
        }
        records.truncate(wanted);
        wanted -= records.len();
        unreadable += decode(&mut records, &mut decoder, &args.topic)?;
        print(&records, None, args.output_format)?;
    }
    ensure!(unreadable == 0, "{} could not be decoded", counted(unreadable, "record"));
    Ok(())
}

/// Those that cannot be are reported, and stay as they are. Returns how many that was.
pub(super) fn decode(
    records: &mut [StoredRecord],
    decoder: &mut Decoder,
    topic: &str,
) -> anyhow::Result<usize> {
    let each = records.iter_mut().map(|stored| &mut stored.record).collect();
    let failures = decoder.read_all(each, topic).map_err(|cause| anyhow!(cause))?;
    for (index, reason) in &failures {
        let StoredRecord { partition, offset, .. } = records[*index];
        note(format_args!("partition {partition}, offset {offset}: {}", printable(reason)));
    }
    Ok(failures.len())
}

pub(super) fn print(
    records: &[StoredRecord],
    sink: Option<&str>,
    format: OutputFormat,
) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    for stored in records {
        let whereabouts =
            Whereabouts { sink, partition: Some(stored.partition), offset: Some(stored.offset) };
        write_record(&mut stdout, format, stored.record.row(), whereabouts)?;
    }
    stdout.flush()
}
