//! Prints what a pipeline writes: results on stdout, dead letters and late records on stderr.

use std::collections::BTreeMap;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use brooklet_control::types::PipelineStatus;
use brooklet_formats::{Decoder, Payloads};
use brooklet_kafka::{Cluster, StoredRecord};
use brooklet_plan::definition::{Pipeline, Sink};
use brooklet_record::Record;
use brooklet_record::batch::headers;
use brooklet_record::text::quote;

use super::Background;
use crate::online::consume;
use crate::output::{OutputFormat, note, printable};

pub(super) struct Results {
    cluster: Cluster,
    payloads: Payloads,
    format: OutputFormat,
    background: Background,
    /// By topic.
    printers: BTreeMap<String, JoinHandle<()>>,
}

enum Contents {
    Sink(Box<Sink>),
    /// What to call one.
    Rejected(&'static str),
}

const DEAD_LETTERS: Contents = Contents::Rejected("dead letter");
const LATE: Contents = Contents::Rejected("late record");

impl Results {
    pub(super) fn new(
        cluster: Cluster,
        payloads: Payloads,
        format: OutputFormat,
        background: Background,
    ) -> Results {
        Results { cluster, payloads, format, background, printers: BTreeMap::new() }
    }

    /// Before a deployment: follows from their ends those of its topics that others have written.
    pub(super) fn skip_earlier(&mut self, pipeline: &Pipeline, prefix: &str) -> anyhow::Result<()> {
        let existing = self.cluster.topics()?;
        let sinks = pipeline.sinks.iter();
        let sinks = sinks.map(|sink| (sink.topic.clone(), Contents::Sink(sink.clone().into())));
        let rejected = [("dead-letters", DEAD_LETTERS), ("late", LATE)]
            .map(|(suffix, contents)| (format!("{prefix}{}.{suffix}", pipeline.name), contents));
        sinks
            .chain(rejected)
            .filter(|(topic, _)| existing.contains_key(topic))
            .try_for_each(|(topic, contents)| self.print(&topic, contents, false))
    }

    /// After a deployment: follows the topics that it created.
    pub(super) fn follow(
        &mut self,
        file: &Pipeline,
        pipeline: &PipelineStatus,
    ) -> anyhow::Result<()> {
        for sink in &file.sinks {
            self.print(&sink.topic, Contents::Sink(sink.clone().into()), true)?;
        }
        self.print(&pipeline.dead_letter_topic, DEAD_LETTERS, true)?;
        self.print(&pipeline.late_topic, LATE, true)
    }

    /// Returns once a requested stop has reached every printer.
    pub(super) fn join(self) {
        for printer in self.printers.into_values() {
            printer.join().ok();
        }
    }

    fn print(
        &mut self,
        topic: &str,
        contents: Contents,
        from_beginning: bool,
    ) -> anyhow::Result<()> {
        if self.printers.contains_key(topic) {
            return Ok(());
        }
        let mut tail = self.cluster.tail(&[topic.into()], from_beginning)?;
        let (format, mut diagnostics) = (self.format, Diagnostics::new(topic));
        let payloads = self.payloads.clone();
        let printer = self.background.spawn(move |stop| {
            while !stop.is_requested() {
                let mut records = tail.poll(Duration::from_millis(100))?;
                match &contents {
                    Contents::Sink(sink) => {
                        let mut decoder = Decoder::for_display(&sink.formats_to_read(), &payloads);
                        consume::decode(&mut records, &mut decoder, &sink.topic)?;
                        consume::print(&records, Some(&sink.name), format)?;
                    }
                    Contents::Rejected(kind) => diagnostics.show(kind, &records),
                }
            }
            Ok(())
        });
        self.printers.insert(topic.into(), printer);
        Ok(())
    }
}

/// Shows a few rejected records a second, and counts the rest.
struct Diagnostics {
    topic: String,
    second_began: Instant,
    seen_this_second: u64,
}

impl Diagnostics {
    const SHOWN_A_SECOND: u64 = 5;

    fn new(topic: &str) -> Diagnostics {
        Diagnostics { topic: topic.into(), second_began: Instant::now(), seen_this_second: 0 }
    }

    fn show(&mut self, kind: &str, records: &[StoredRecord]) {
        if self.second_began.elapsed() >= Duration::from_secs(1) {
            if let more @ 1.. = self.seen_this_second.saturating_sub(Self::SHOWN_A_SECOND) {
                note(format_args!("and {more} more in the topic {}", self.topic));
            }
            (self.second_began, self.seen_this_second) = (Instant::now(), 0);
        }
        for stored in records {
            self.seen_this_second += 1;
            if self.seen_this_second <= Self::SHOWN_A_SECOND {
                note(format_args!("{kind} {}", describe(&stored.record)));
            }
        }
    }
}

fn describe(record: &Record) -> String {
    let header = |name| {
        headers::last(&record.headers, name).map(|text| printable(&String::from_utf8_lossy(text)))
    };
    let [step, reason] =
        ["brooklet-step", "brooklet-reason"].map(|name| header(name).unwrap_or_default());
    let value = record.value.as_deref().map_or_else(|| "null".into(), quote);
    format!("at {step}: {reason}; its value is {value}")
}
