//! Runs a pipeline on native functions and keeps what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brooklet_engine::function::{Function, Sql};
use brooklet_engine::local::{Feed, Local, Options};
use brooklet_engine::{Output, Rejected, Setup, SinkRules, TaskError};
use brooklet_plan::definition::{Draft, Problems, Syntax};
use brooklet_plan::{FunctionUse, Heritage, Placement, Plan};
use brooklet_record::Record;
use brooklet_record::batch::WindowStamp;
use brooklet_record::time::Time;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::functions::{Native, Natives, json_of};

/// The wall clock at the start of a run.
pub(crate) const NOW: i64 = 1_800_000_000_000;

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(20_240_229),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn plan(text: &str) -> Result<Plan, Problems> {
    Plan::new(Draft::read(text, Syntax::Toml, &BTreeMap::new()), &mut Natives)
}

pub(crate) fn plan_after(heritage: &Heritage, text: &str) -> Plan {
    let draft = Draft::read(text, Syntax::Toml, &BTreeMap::new());
    Plan::succeeding(heritage, draft, &mut Natives)
        .unwrap_or_else(|error| panic!("{text}\n{error}"))
}

pub(crate) fn functions_of(plan: &Plan) -> Vec<Box<dyn Function>> {
    let native = |function: &FunctionUse| match &function.sql {
        Some(sql) => Box::new(Sql::new(&sql.clause).unwrap()) as Box<dyn Function>,
        None => Box::new(Native(function.clone())),
    };
    plan.functions.iter().map(native).collect()
}

/// As release 0.1.0 planned it: the keys of each partition of `in` are that task's own.
pub(crate) fn plan_by_partition(text: &str) -> Plan {
    plan_after(&Heritage::of_unplanned(["in".into()]), text)
}

/// With one task a stage.
pub(crate) fn setup_of(plan: Plan) -> Setup {
    Setup {
        payloads: Default::default(),
        placements: vec![Placement::among(1); plan.stages.len()],
        sinks: vec![SinkRules::up_to(1 << 20); plan.pipeline.sinks.len()],
        plan: plan.into(),
        traced: Vec::new(),
        findings_memory: 1000,
    }
}

/// A pipeline whose source `in` has `source`'s settings, and whose sink takes the step `out`.
pub(crate) fn pipeline(source: &str, steps: &str) -> String {
    format!(
        "name = 'p'\n[sources.in]\ntopic = 'in'\n{source}\n{steps}\n[sinks.sink]\nfrom = 'out'\ntopic = 'out'\n"
    )
}

pub(crate) fn record(key: &str, time: i64, value: impl Into<Value>) -> Record {
    let value = Some(value.into())
        .filter(|value| !value.is_null())
        .map(|value| value.to_string().into_bytes());
    Record { key: Some(key.into()), value, time: Time(time), ..Record::default() }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Written {
    pub(crate) sink: usize,
    pub(crate) key: String,
    pub(crate) time: i64,
    pub(crate) window: Option<WindowStamp>,
    pub(crate) value: Value,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) written: Vec<Written>,
    pub(crate) late: Vec<Rejected>,
    pub(crate) failed: Vec<Rejected>,
    /// The most records that one call of a task gave.
    pub(crate) largest_output: usize,
}

pub(crate) struct Run {
    pub(crate) local: Local,
    pub(crate) seen: Seen,
    pub(crate) plan: Arc<Plan>,
    partitions: u32,
    feeds: Vec<Feed>,
    next_offset: i64,
}

/// How input is cut into batches, and what happens between them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery {
    pub(crate) batch: usize,
    pub(crate) restarts: bool,
    pub(crate) call_bytes: usize,
}

impl Run {
    /// One task, and one partition for each source.
    pub(crate) fn new(text: &str) -> Run {
        Run::spread(text, 1, 1)
    }

    /// Feeds are numbered by source, then by partition.
    pub(crate) fn spread(text: &str, tasks: u32, partitions: u32) -> Run {
        Run::of(&plan(text).unwrap(), tasks, partitions)
    }

    pub(crate) fn of(plan: &Plan, tasks: u32, partitions: u32) -> Run {
        // As on a node, what runs has been through the catalog.
        let plan = Arc::new(Plan::from_stored(&plan.to_stored()).unwrap());
        let options = Options { tasks, now: Time(NOW), traced: Vec::new() };
        let mut local = Local::new(plan.clone(), functions_of(&plan), options).unwrap();
        let feeds = feeds_of(&mut local, &plan, partitions);
        Run { local, seen: Seen::default(), plan, partitions, feeds, next_offset: 0 }
    }

    /// Commits, and moves the state to another file's tasks.
    pub(crate) fn moved(self, text: &str, tasks: u32, dropped: &[&str]) -> Result<Run, String> {
        let plan = plan_after(&self.plan.heritage(), text);
        self.moved_to(plan, tasks, dropped)
    }

    pub(crate) fn moved_to(
        mut self,
        plan: Plan,
        tasks: u32,
        dropped: &[&str],
    ) -> Result<Run, String> {
        let plan = Arc::new(plan);
        let dropped = BTreeSet::from_iter(dropped.iter().map(|name| name.to_string()));
        plan.check_dropped(&self.commit().plan, &dropped)?;
        let succession = plan.succession(&self.plan, &dropped);
        if let Some(conflict) = succession.conflicts.first() {
            return Err(conflict.reason.clone());
        }
        let local = self.local.moved_to((plan.clone(), &succession), functions_of(&plan), tasks);
        let mut local = local.map_err(|error| error.to_string())?;
        let feeds = feeds_of(&mut local, &plan, self.partitions);
        Ok(Run { local, plan, feeds, ..self })
    }

    fn attempt(
        &mut self,
        act: impl FnOnce(&mut Local, &mut dyn FnMut(Output)) -> Result<(), TaskError>,
    ) -> Result<(), TaskError> {
        act(&mut self.local, &mut |output| {
            self.seen.largest_output = self
                .seen
                .largest_output
                .max(output.sinks.iter().map(|(_, batch)| batch.len()).sum());
            for (sink, batch) in &output.sinks {
                self.seen.written.extend(batch.rows().map(|row| Written {
                    sink: *sink,
                    key: key_text(row.key.unwrap_or_default()),
                    time: row.stamp.time.0,
                    window: row.stamp.window,
                    value: json_of(row.value),
                }));
            }
            self.seen.late.extend(output.late);
            self.seen.failed.extend(output.failed);
        })
    }

    /// Offsets count all records of the run, so that each names one.
    pub(crate) fn try_feed(
        &mut self,
        feed: usize,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<(), TaskError> {
        let records: Vec<_> = (self.next_offset..).zip(records).collect();
        self.next_offset += records.len() as i64;
        let feed = self.feeds[feed];
        self.attempt(|local, emit| local.feed(feed, &records, emit))
    }

    pub(crate) fn feed(
        &mut self,
        feed: usize,
        records: impl IntoIterator<Item = Record>,
    ) -> &mut Run {
        self.try_feed(feed, records).unwrap();
        self
    }

    /// Feeds each record to its feed, in order, and ends the input.
    pub(crate) fn deliver(&mut self, input: &[(usize, Record)], delivery: Delivery) -> &mut Run {
        crate::functions::CALL_BYTES.set(delivery.call_bytes);
        if delivery.restarts {
            self.local.interrupt_often();
        }
        for batch in input.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(delivery.batch)) {
            self.feed(batch[0].0, batch.iter().map(|(_, record)| record.clone()));
            if delivery.restarts {
                self.restart();
            }
        }
        self.finish()
    }

    pub(crate) fn commit(&mut self) -> &mut Run {
        self.attempt(|local, emit| local.commit(emit)).unwrap();
        self
    }

    pub(crate) fn restart(&mut self) -> &mut Run {
        self.attempt(|local, emit| local.restart(emit)).unwrap();
        self
    }

    pub(crate) fn revise(&mut self, plan: Plan) -> &mut Run {
        let (functions, plan) = (functions_of(&plan), Arc::new(plan));
        self.plan = plan.clone();
        self.attempt(|local, emit| local.revise(plan, functions, emit)).unwrap();
        self
    }

    pub(crate) fn finish(&mut self) -> &mut Run {
        self.attempt(|local, emit| local.finish(emit)).unwrap();
        self
    }

    /// Sets the wall clock to so long after the start.
    pub(crate) fn wait_until(&mut self, millis: i64) -> &mut Run {
        self.attempt(|local, emit| local.set_time(Time(NOW + millis), emit)).unwrap();
        self
    }

    /// What was written since the last call, as `KEY START..END VALUE`; `~` marks an update.
    pub(crate) fn take(&mut self) -> Vec<String> {
        let describe = |Written { key, window, value, .. }| match window {
            Some(WindowStamp { start, end, is_final }) => {
                format!("{key} {}..{} {}{value}", start.0, end.0, if is_final { "" } else { "~" })
            }
            None => format!("{key} {value}"),
        };
        self.seen.written.drain(..).map(describe).collect()
    }

    pub(crate) fn late_offsets(&self) -> Vec<i64> {
        let mut offsets: Vec<_> =
            self.seen.late.iter().map(|late| late.origin.as_ref().unwrap().offset).collect();
        offsets.sort_unstable();
        offsets
    }

    /// The last value of each key that has one.
    pub(crate) fn table(&self) -> BTreeMap<String, Value> {
        let mut rows: BTreeMap<_, _> = self
            .seen
            .written
            .iter()
            .map(|written| (written.key.clone(), written.value.clone()))
            .collect();
        rows.retain(|_, value| !value.is_null());
        rows
    }
}

fn feeds_of(local: &mut Local, plan: &Plan, partitions: u32) -> Vec<Feed> {
    let mut feeds = Vec::new();
    for (index, source) in plan.pipeline.sources.iter().enumerate() {
        let topic = source.subscription.as_str();
        feeds.extend((0..partitions).map(|number| local.add_partition(index, topic, number)));
    }
    feeds
}

fn key_text(key: &[u8]) -> String {
    str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), Into::into)
}

pub(crate) fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    texts.sort_unstable();
    texts
}
