//! `brooklet produce`

use anyhow::{Context, bail, ensure};
use brooklet_files::{Item, Reader};
use brooklet_formats::{Encoder, Formats};
use brooklet_record::Record;
use brooklet_registry::Registry;

use super::brokers::{BrokerArgs, find_or_create, topic_name};
use super::formats::FormatArgs;
use crate::offline::input::{InputArgs, name_of};
use crate::output::{counted, note, printable};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The topic, which is created if it is missing
    #[arg(value_parser = topic_name)]
    topic: String,
    /// The file, or - for stdin
    file: String,
    /// Write to this partition, and not by the hash of the key
    #[arg(long, value_name = "N")]
    partition: Option<u32>,
    /// How many partitions a missing topic gets [default: the broker's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    partitions: Option<u32>,
    #[command(flatten)]
    brokers: BrokerArgs,
    /// Where the values' schema is, or is registered [default: TOPIC-value]
    #[arg(long, value_name = "NAME", requires = "format")]
    subject: Option<String>,
    /// The same for keys [default: TOPIC-key]
    #[arg(long, value_name = "NAME", requires = "key_format")]
    key_subject: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    formats: FormatArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let Args { topic, file, .. } = args;
    let (reader, mut formats) = (args.input.open(file, None)?, args.formats.read()?);
    (formats.key.subject, formats.value.subject) = (args.key_subject.clone(), args.subject.clone());
    let (cluster, registry) = args.brokers.connect()?;
    Registry::prepare(registry.as_ref(), &mut formats, topic)?;
    let mut rows = Rows::new(reader, file, formats);
    let partitions = find_or_create(&cluster, topic, args.partitions)?;
    if let Some(partition) = args.partition.filter(|&partition| partition >= partitions) {
        bail!("{topic} has no partition {partition}; its last is {}", partitions - 1);
    }
    let mut writer = cluster.writer(topic)?;
    let mut sent = 0;
    let mut send_all = || {
        while let Some((line, record)) = rows.next_record()? {
            let place = || format!("{}, line {line}", rows.name);
            writer.send(&record.row(), args.partition).with_context(place)?;
            sent += 1;
        }
        anyhow::Ok(())
    };
    // Flushed even after an error, so that the count tells where to go on.
    let outcome = send_all();
    writer.flush()?;
    rows.show_notes();
    note(format_args!("Wrote {} to {topic}.", counted(sent, "record")));
    outcome?;
    ensure!(rows.unreadable == 0, "left out {}", counted(rows.unreadable, "unreadable row"));
    Ok(())
}

/// A file's records, in their topic's formats. Rows that cannot be read or do not fit are counted, and the first few reported.
pub(super) struct Rows {
    reader: Reader,
    formats: Formats,
    pub(super) name: String,
    pub(super) unreadable: usize,
    too_early: usize,
}

impl Rows {
    const REPORTED: usize = 10;

    pub(super) fn new(reader: Reader, path: &str, formats: Formats) -> Rows {
        Rows { reader, formats, name: name_of(path).into(), unreadable: 0, too_early: 0 }
    }

    /// A record and its line.
    pub(super) fn next_record(&mut self) -> anyhow::Result<Option<(u64, Record)>> {
        for item in &mut self.reader {
            let (line, record) = match item? {
                Item::Record { line, record } if self.formats.is_plain() => (line, Ok(record)),
                Item::Record { line, record } => (
                    line,
                    Encoder::new(&self.formats).write(record.row()).map(|it| Record::from_row(&it)),
                ),
                Item::Bad { line, reason, .. } => (line, Err(reason)),
            };
            match record {
                Ok(record) => {
                    self.too_early +=
                        usize::from(record.time.finite().is_some_and(|time| time < 1));
                    return Ok(Some((line, record)));
                }
                Err(reason) => {
                    self.unreadable += 1;
                    if self.unreadable <= Self::REPORTED {
                        note(format_args!("{}, line {line}: {}", self.name, printable(&reason)));
                    }
                }
            }
        }
        Ok(None)
    }

    pub(super) fn show_notes(&self) {
        if self.too_early > 0 {
            let records = counted(self.too_early, "record");
            note(format_args!(
                "note: {}: {records} got the timestamp 1, the earliest there is",
                self.name
            ));
        }
        for remark in self.reader.notes() {
            note(format_args!("note: {}: {}", self.name, printable(remark)));
        }
    }
}
