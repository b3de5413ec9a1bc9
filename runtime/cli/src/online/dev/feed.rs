//! What `dev` writes to the pipeline's sources: files, or made-up readings.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use brooklet_control::schemas::Schemas;
use brooklet_control::types::PipelineState;
use brooklet_kafka::{Cluster, Writer};
use brooklet_plan::definition::{Source, Subscription, TopicSpec};

use super::{Args, Background};
use crate::offline::input::source_and_file;
use crate::online::client::Client;
use crate::online::produce::Rows;
use crate::online::sensors::{self, Sensors};
use crate::online::stop::Stop;
use crate::output::{counted, note};
use crate::project::PipelineFile;

#[derive(Default)]
pub(super) struct Feed {
    simulated_topic: Option<String>,
    files: Vec<InputFile>,
}

struct InputFile {
    rows: Rows,
    topic: String,
    /// Its place among the files of its topic.
    number: u32,
    is_table: bool,
}

impl Feed {
    /// Opens what the flags name, or else what `[dev]` does.
    pub(super) fn choose(
        args: &Args,
        file: &PipelineFile,
        schemas: &Schemas,
    ) -> anyhow::Result<Feed> {
        let pipeline = &file.draft.pipeline;
        let has_flags = args.simulate.is_some() || !args.input.is_empty();
        let has_defaults = pipeline.dev.simulate.is_some() || !pipeline.dev.input.is_empty();
        let uses_defaults = has_defaults && !has_flags && args.brokers.is_none();
        if has_defaults && !has_flags && !uses_defaults {
            note("note: with --brokers, [dev] writes nothing; pass --simulate or --input");
        }

        let mut feed = Feed::default();
        if args.simulate.is_some() || (uses_defaults && pipeline.dev.simulate.is_some()) {
            let mut subscriptions = pipeline.sources.iter().map(|source| &source.subscription);
            feed.simulated_topic = Some(match &pipeline.sources[..] {
                _ if subscriptions.any(|to| to.matches(sensors::TOPIC)) => sensors::TOPIC.into(),
                [only] => topic_of(only)?,
                _ => bail!("to simulate sensors, let one source read {}", sensors::TOPIC),
            });
        }
        for input in if uses_defaults { &pipeline.dev.input } else { &args.input } {
            let (source, path) = source_and_file(pipeline, input)?;
            let source = &pipeline.sources[source];
            let path = match path {
                path if uses_defaults && path != "-" => file.dir.join(path).display().to_string(),
                path => path.into(),
            };
            let topic = topic_of(source)?;
            let formats = schemas.prepare(source.formats.clone(), &topic)?;
            feed.files.push(InputFile {
                rows: Rows::new(args.format.open(&path, Some(source))?, &path, formats),
                number: feed.files.iter().filter(|file| file.topic == topic).map(|_| 1).sum(),
                topic,
                is_table: source.table,
            });
        }
        Ok(feed)
    }

    /// Gives each topic one partition a file, as `run` has it. One that got no records would hold
    /// the first results back until it counted as idle.
    pub(super) fn create_topics(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let simulated = self.simulated_topic.iter().map(|topic| (topic, 1));
        let of_files = self.files.iter().map(|file| (&file.topic, file.number + 1));
        for (topic, partitions) in simulated.chain(of_files).collect::<BTreeMap<_, _>>() {
            let spec = TopicSpec { partitions: Some(partitions), ..TopicSpec::default() };
            cluster.ensure_topic(topic, &spec)?;
        }
        Ok(())
    }

    pub(super) fn start(
        self,
        cluster: &Cluster,
        client: &Client,
        pipeline: &str,
        is_embedded: bool,
        background: &Background,
    ) -> anyhow::Result<()> {
        if let Some(topic) = &self.simulated_topic {
            let mut writer = cluster.writer(topic)?;
            let mut sensors = Sensors::new(sensors::COUNT, sensors::EVERY, 0);
            background.spawn(move |stop| sensors.write_live(&mut writer, stop).map(drop));
        }
        let (cluster, client, pipeline) = (cluster.clone(), client.clone(), pipeline.to_owned());
        background.spawn(move |stop| {
            let mut pace = Pace { client, pipeline, stop, sent: 0, bytes_ahead: 0, is_embedded };
            // A stream should find the table's rows there, as on a first start.
            let (tables, streams) = self.files.into_iter().partition(|file| file.is_table);
            for files in [tables, streams] {
                write_files(&cluster, files, &mut pace)?;
            }
            Ok(())
        });
        Ok(())
    }
}

fn topic_of(source: &Source) -> anyhow::Result<String> {
    match &source.subscription {
        Subscription::Topic(topic) => Ok(topic.clone()),
        Subscription::Pattern(text) => bail!(
            "source {:?} reads the pattern {text:?}, so it has no one topic to write to; leave it \
             out and use `brooklet produce`",
            source.name
        ),
    }
}

/// Takes a record from each file in turn, so that none runs far ahead of the others.
fn write_files(
    cluster: &Cluster,
    files: Vec<InputFile>,
    pace: &mut Pace<'_>,
) -> anyhow::Result<()> {
    let mut open: VecDeque<(InputFile, Writer, u32, usize)> = VecDeque::new();
    for file in files {
        let partition = file.number % cluster.ensure_topic(&file.topic, &TopicSpec::default())?;
        let writer = cluster.writer(&file.topic)?;
        open.push_back((file, writer, partition, 0));
    }
    while let Some((mut file, mut writer, partition, written)) = open.pop_front() {
        if pace.stop.is_requested() {
            break;
        }
        let Some((line, record)) = file.rows.next_record()? else {
            writer.flush()?;
            file.rows.show_notes();
            let Rows { name, unreadable, .. } = &file.rows;
            let left_out = format!(", and left out {}", counted(*unreadable, "unreadable row"));
            let left_out = if *unreadable > 0 { &left_out } else { "" };
            let written = counted(written, "record");
            note(format_args!("Wrote {written} of {name} to {}{left_out}.", file.topic));
            if file.is_table {
                pace.wait_until_read()?;
            }
            continue;
        };
        let row = record.row();
        // Records with a key go where any other producer would put them.
        let sent = writer.send(&row, row.key.is_none().then_some(partition));
        sent.with_context(|| format!("{}, line {line}", file.rows.name))?;
        pace.count(row.bytes())?;
        open.push_back((file, writer, partition, written + 1));
    }
    Ok(())
}

/// Holds writing back for the pipeline: the embedded broker drops what no longer fits.
struct Pace<'a> {
    client: Client,
    pipeline: String,
    stop: &'a Stop,
    is_embedded: bool,
    sent: u64,
    bytes_ahead: usize,
}

impl Pace<'_> {
    /// Well inside the 5 MiB of a partition.
    const BYTES_AHEAD: usize = 2 << 20;
    /// The most that Kafka adds to a record: it may travel in a batch of its own.
    const OVERHEAD: usize = 70;

    fn count(&mut self, bytes: usize) -> anyhow::Result<()> {
        self.sent += 1;
        self.bytes_ahead += bytes + Self::OVERHEAD;
        if self.is_embedded && self.bytes_ahead >= Self::BYTES_AHEAD {
            self.wait_until_read()?;
        }
        Ok(())
    }

    fn wait_until_read(&mut self) -> anyhow::Result<()> {
        self.bytes_ahead = 0;
        let mut last_behind = Instant::now();
        while !self.stop.comes_within(Duration::from_millis(50)) {
            let status = self.client.pipeline(&self.pipeline)?;
            if status.state == PipelineState::Finished {
                break;
            } else if status.lag != Some(0) || status.state != PipelineState::Running {
                last_behind = Instant::now();
            } else if status.read() >= Some(self.sent) {
                break;
            } else if last_behind.elapsed() > Duration::from_secs(5) {
                // A report of no lag may be older than the last write, but not for this long. So a
                // reset has begun the count again.
                self.sent = status.read().unwrap_or(0);
                break;
            }
        }
        Ok(())
    }
}
