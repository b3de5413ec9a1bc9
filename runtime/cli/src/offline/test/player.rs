//! Plays a test's actions against the engine.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use brooklet_engine::local::{self, Feed, Local};
use brooklet_engine::{Output, Rejected, TaskError};
use brooklet_files::Item;
use brooklet_plan::definition::Pipeline;
use brooklet_record::Record;
use brooklet_record::partitioner::partition_of;
use brooklet_record::text::suggest;
use brooklet_record::time::Time;

use super::compare::difference;
use super::file::{Action, Input, Outlet, TestFile};
use super::records::{Line, RecordSpec, line_of};
use crate::offline::planner::Planned;

struct Player<'a> {
    test: &'a TestFile,
    pipeline: &'a Pipeline,
    local: Local,
    /// Of each source, each partition with its next offset.
    partitions: Vec<Vec<(Feed, i64)>>,
    now: Time,
    has_ended: bool,
    seen: Seen,
}

/// What has come out since it was last expected.
#[derive(Default)]
struct Seen {
    sinks: Vec<Vec<Line>>,
    /// Of each sink, the last record of every key since the test began, less the deleted.
    tables: Vec<BTreeMap<Option<Vec<u8>>, Line>>,
    late: Vec<Line>,
    dead_letters: Vec<Line>,
}

pub(super) fn play(test: &TestFile, planned: &Planned) -> Result<()> {
    let pipeline = &planned.plan.pipeline;
    let options = local::Options { tasks: test.partitions, now: test.now, traced: Vec::new() };
    let mut local = planned.start(options)?;
    let mut partitions = Vec::new();
    for (index, source) in pipeline.sources.iter().enumerate() {
        let add = |number| (local.add_partition(index, source.subscription.as_str(), number), 0);
        partitions.push((0..test.partitions).map(add).collect());
    }
    let count = pipeline.sinks.len();
    let seen = Seen {
        sinks: vec![Vec::new(); count],
        tables: vec![BTreeMap::new(); count],
        ..Seen::default()
    };
    let mut player =
        Player { test, pipeline, local, partitions, now: test.now, has_ended: false, seen };
    for (line, action) in &test.actions {
        player.perform(action).map_err(|error| {
            // A record that is missing from a sink has often been rejected, so say that too.
            let rejected = player.seen.rejected().map(|rejected| format!("\n{rejected}"));
            test.failure_at(*line, format_args!("{error:#}{}", rejected.unwrap_or_default()))
        })?;
    }
    match player.seen.rejected() {
        Some(rejected) => bail!("{}: {rejected}", test.path.display()),
        None => Ok(()),
    }
}

impl Player<'_> {
    fn perform(&mut self, action: &Action) -> Result<()> {
        if self.has_ended && !action.is_expectation() {
            bail!("the input has ended, so only expectations can follow");
        }
        match action {
            Action::Feed { source, partition, input } => self.feed(source, *partition, input)?,
            Action::EventTime { time, source, partition } => {
                let source = source.as_deref().map(|name| self.source(name)).transpose()?;
                let feeds: Vec<Feed> = (self.partitions.iter().enumerate())
                    .filter(|(index, _)| source.is_none_or(|source| source == *index))
                    .flat_map(|(_, partitions)| partitions.iter().zip(0..))
                    .filter(|(_, number)| partition.is_none_or(|partition| partition == *number))
                    .map(|((feed, _), _)| *feed)
                    .collect();
                for feed in feeds {
                    self.call(|local, emit| local.advance_clock(feed, *time, emit))?;
                }
            }
            Action::Wait(span) => {
                self.now = self.now + *span;
                let now = self.now;
                self.call(|local, emit| local.set_time(now, emit))?;
            }
            Action::Restart => self.call(|local, emit| local.restart(emit))?,
            Action::End => {
                self.has_ended = true;
                return self.call(|local, emit| local.finish(emit));
            }
            Action::Expect { of, records, any_order } => {
                return self.expect(of, records, *any_order);
            }
            Action::ExpectTable { sink, rows } => return self.expect_table(sink, rows),
            Action::ExpectSilence(sink) => {
                let all =
                    self.pipeline.sinks.iter().map(|sink| &sink.name).filter(|_| sink.is_none());
                return (sink.iter().chain(all))
                    .try_for_each(|sink| self.expect(&Outlet::Sink(sink.clone()), &[], false));
            }
        }
        self.call(|local, emit| local.commit(emit))
    }

    fn call(
        &mut self,
        call: impl FnOnce(&mut Local, &mut dyn FnMut(Output)) -> Result<(), TaskError>,
    ) -> Result<()> {
        Ok(call(&mut self.local, &mut |output| self.seen.add(&output))?)
    }

    fn source(&self, name: &str) -> Result<usize> {
        index_of("source", name, self.pipeline.sources.iter().map(|source| source.name.as_str()))
    }

    fn sink(&self, name: &str) -> Result<usize> {
        index_of("sink", name, self.pipeline.sinks.iter().map(|sink| sink.name.as_str()))
    }

    fn feed(&mut self, source: &str, partition: Option<u32>, input: &Input) -> Result<()> {
        let source = self.source(source)?;
        match input {
            Input::Records(records) => records.iter().try_for_each(|record| {
                self.feed_one(source, partition, record.to_record().map_err(anyhow::Error::msg)?)
            }),
            Input::File(file, format) => {
                let path = self.test.path.parent().unwrap_or(Path::new(".")).join(file);
                let (path, pipeline) = (path.display().to_string(), self.pipeline);
                let mut reader =
                    format.open_for(&path, pipeline, &pipeline.sources[source], |bytes| bytes)?;
                reader.try_for_each(|item| match item? {
                    Item::Record { record, .. } => self.feed_one(source, partition, record),
                    Item::Bad { line, reason, .. } => bail!("{path}:{line}: {reason}"),
                })
            }
        }
    }

    fn feed_one(&mut self, source: usize, partition: Option<u32>, record: Record) -> Result<()> {
        let by_key =
            || record.key.as_ref().map_or(0, |key| partition_of(key, self.test.partitions));
        let (feed, next) = &mut self.partitions[source][partition.unwrap_or_else(by_key) as usize];
        let (feed, offset) = (*feed, mem::replace(next, *next + 1));
        self.call(|local, emit| local.feed(feed, &[(offset, record)], emit))
    }

    fn expect(&mut self, of: &Outlet, records: &[RecordSpec], any_order: bool) -> Result<()> {
        let expected: Result<Vec<Line>, String> =
            records.iter().map(RecordSpec::to_expected).collect();
        let (what, actual) = match of {
            Outlet::Sink(name) => {
                let sink = self.sink(name)?;
                (format!("sink {name:?}"), &mut self.seen.sinks[sink])
            }
            Outlet::Late => ("late records".into(), &mut self.seen.late),
            Outlet::DeadLetters => ("dead letters".into(), &mut self.seen.dead_letters),
        };
        let difference =
            difference(&expected.map_err(anyhow::Error::msg)?, &mem::take(actual), any_order);
        difference.map_or(Ok(()), |difference| bail!("{what}: {difference}"))
    }

    fn expect_table(&mut self, name: &str, rows: &toml::Table) -> Result<()> {
        let sink = self.sink(name)?;
        self.seen.sinks[sink].clear();
        let mut expected = Vec::new();
        for (key, value) in rows.iter().collect::<BTreeMap<_, _>>() {
            let mut row = Line::from_iter([("key".into(), key.as_str().into())]);
            row.extend(
                RecordSpec::of_value(value.clone()).to_expected().map_err(anyhow::Error::msg)?,
            );
            expected.push(row);
        }
        let actual: Vec<Line> = self.seen.tables[sink].values().cloned().collect();
        let difference = difference(&expected, &actual, true);
        difference.map_or(Ok(()), |difference| bail!("the table in sink {name:?}: {difference}"))
    }
}

fn index_of<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize> {
    let found = known.clone().position(|known| known == name);
    found.ok_or_else(|| anyhow!("there is no {what} {name:?}{}", suggest(name, known)))
}

impl Seen {
    fn add(&mut self, output: &Output) {
        for (sink, batch) in &output.sinks {
            for record in batch.rows().map(|row| Record::from_row(&row)) {
                let line = line_of(&record);
                match record.value {
                    Some(_) => self.tables[*sink].insert(record.key, line.clone()),
                    None => self.tables[*sink].remove(&record.key),
                };
                self.sinks[*sink].push(line);
            }
        }
        let line = |rejected: &Rejected| {
            let mut line = line_of(&rejected.record);
            line.insert("step".into(), rejected.step.as_str().into());
            line.insert("reason".into(), rejected.reason.as_str().into());
            line
        };
        self.late.extend(output.late.iter().map(line));
        self.dead_letters.extend(output.failed.iter().filter(|failed| !failed.skipped).map(line));
    }

    /// Describes the late records and dead letters that no action has expected, if there are any.
    fn rejected(&self) -> Option<String> {
        let kinds = [("dead letters", &self.dead_letters), ("late records", &self.late)];
        let described: Vec<String> = (kinds.iter())
            .filter_map(|(what, lines)| {
                Some(format!("unexpected {what}: {}", difference(&[], lines, true)?))
            })
            .collect();
        (!described.is_empty()).then(|| described.join("\n"))
    }
}
