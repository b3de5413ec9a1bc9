//! Runs a plan on a local engine for what it would give: previews and replays.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use brooklet_formats::Payloads;
use brooklet_plan::{Aggregation, Node, Operation, Placement, Plan, Succession};
use brooklet_record::Record;
use brooklet_record::text::size;
use brooklet_record::time::Time;

use crate::function::Function;
use crate::local::{Local, Options};
use crate::operators::change_entry;
use crate::state::space::{Area, Space};
use crate::state::{MemoryState, State};
use crate::{Checkpoint, Division, Output, Rejected, TaskError, Transfer};

/// A run stops once its records fill this much.
const OUTPUT_BYTES: usize = 64 << 20;
/// What a record or a state entry costs beside its bytes.
const OVERHEAD_BYTES: usize = 128;
const KEPT_FAILURES: usize = 20;

/// Its stage and task, its name and its value.
type TaskEntry = ((usize, u32), Vec<u8>, Vec<u8>);

/// Entries of a pipeline's tasks.
#[derive(Debug, Default)]
pub struct StateCopy {
    entries: Vec<TaskEntry>,
    pub bytes: usize,
}

/// A copy, the layout that it has, and what becomes of it under a trial's plan.
pub type Inherited<'a> = (&'a StateCopy, Division<'a>, &'a Succession);

/// The last records of one partition, with their offsets, oldest first.
#[derive(Clone, Debug)]
pub struct Recent {
    pub topic: String,
    pub partition: u32,
    pub records: Vec<(i64, Record)>,
}

/// A record that reached a sink.
#[derive(Clone, Debug)]
pub struct Written {
    pub sink: String,
    /// The source, partition and offset of the one record that it stems from.
    pub origin: Option<(String, u32, i64)>,
    pub record: Record,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub written: Vec<Written>,
    /// What a replayed letter's step gave.
    pub given: Vec<Record>,
    pub late: u64,
    pub failed: u64,
    /// The first failures.
    pub failures: Vec<Rejected>,
    /// Why it stopped before the end of its input.
    pub halted: Option<String>,
    /// It was a bound that stopped it, rather than the pipeline's own rules.
    pub is_cut_short: bool,
}

pub struct Trial {
    pub plan: Arc<Plan>,
    pub functions: Vec<Box<dyn Function>>,
    pub payloads: Payloads,
    pub now: Time,
    /// Asked between pieces of work.
    pub is_overdue: Box<dyn Fn() -> bool>,
}

impl StateCopy {
    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    /// Leaves out what would be wrong once the clocks start again: the clocks of keys, and how
    /// far deletes have been forgotten.
    pub fn add(&mut self, task: (usize, u32), key: &[u8], value: &[u8]) {
        if !matches!(Area::split(key), Err(_) | Ok((_, Area::KeyClock | Area::Horizon, _))) {
            self.entries.push((task, key.into(), value.into()));
            self.bytes += key.len() + value.len() + OVERHEAD_BYTES;
        }
    }
}

/// The state of each stage of `plan`, in one task.
fn states_of(
    (plan, placements): (&Plan, &[Placement]),
    inherited: Option<Inherited<'_>>,
    functions: &mut [Box<dyn Function>],
    now: Time,
) -> Result<Vec<MemoryState>, TaskError> {
    let mut states = Vec::from_iter(plan.stages.iter().map(|_| MemoryState::default()));
    let Some((copy, from, succession)) = inherited else { return Ok(states) };
    let mut transfer = Transfer::new(from, Division { plan, placements }, succession);
    let mut write =
        |(stage, _): (usize, u32), name: &[u8], value: &[u8]| states[stage].put(name, value);
    let mut pool = MemoryState::default();
    for (task, name, value) in &copy.entries {
        transfer.carry(*task, (name, value), &mut pool, &mut write)?;
    }
    transfer.finish(&mut pool, functions, now, &mut write)?;
    for (stage, state) in plan.stages.iter().zip(&mut states) {
        let is_total = |it: &&Node| {
            matches!(it.operation, Operation::Aggregate(Aggregation { window: None, .. }))
        };
        for node in stage.nodes.iter().filter(is_total) {
            give_totals_again(Space::named(&node.name), state, now)?;
        }
    }
    Ok(states)
}

/// An aggregate with no window would otherwise give only the totals that the input changes.
fn give_totals_again(space: Space, state: &mut MemoryState, now: Time) -> Result<(), TaskError> {
    let mut changes = Vec::new();
    space.area(Area::Accumulator).scan(state, &[], |mut rest, _| {
        let key = rest.bytes()?.unwrap_or_default();
        changes.push(change_entry(space, key, (Time::NONE, Time::END), now));
        Ok(true)
    })?;
    Ok(changes.iter().try_for_each(|(name, value)| state.put(name, value))?)
}

type Emit<'a> = &'a mut dyn FnMut(Output);

impl Trial {
    /// Feeds tables and then streams, in order of their timestamps, and closes every window.
    pub fn preview(self, state: Option<Inherited<'_>>, input: &[Recent]) -> Outcome {
        let plan = self.plan.clone();
        self.run(state, Vec::new(), |local, emit| {
            let (mut arrivals, rounds) = (Vec::new(), plan.loading_rounds());
            for (index, source) in plan.pipeline.sources.iter().enumerate() {
                let round = rounds.iter().position(|round| round.contains(&index));
                for recent in input.iter().filter(|it| source.subscription.matches(&it.topic)) {
                    let feed = local.add_partition(index, &recent.topic, recent.partition);
                    // The highest time so far keeps a partition's records in their own order.
                    let mut highest = Time::NONE;
                    for record in &recent.records {
                        highest = highest.max(record.1.time);
                        arrivals.push((round, highest, feed, record));
                    }
                }
            }
            arrivals.sort_by_key(|(round, time, ..)| (*round, *time));
            let mut last_round = Some(0);
            for run in arrivals.chunk_by(|a, b| a.2 == b.2) {
                let (round, _, feed, _) = run[0];
                if std::mem::replace(&mut last_round, round) != round {
                    // A table that is an aggregate gives its rows only at a commit.
                    local.commit(emit)?;
                }
                let records: Vec<_> = run.iter().map(|(.., record)| (*record).clone()).collect();
                local.feed(feed, &records, emit)?;
            }
            Ok(())
        })
    }

    /// Puts one dead letter in where it failed, on empty state, and closes every window. The
    /// sources' `watermarks` make it as late as a redrive would.
    pub fn replay(mut self, letter: &Rejected, watermarks: &[Time]) -> Outcome {
        // With no state there is no newer row to protect.
        let nodes = Arc::make_mut(&mut self.plan).stages.iter_mut().flat_map(|it| &mut it.nodes);
        nodes.for_each(|node| node.row_guard = None);
        let (traced, plan) = (vec![letter.step.clone()], self.plan.clone());
        self.run(None, traced, |local, emit| {
            let sources = plan.pipeline.sources.iter().zip(watermarks).enumerate();
            for (index, (source, watermark)) in sources.filter(|(_, it)| it.1.is_valid()) {
                let read_at =
                    letter.origin.as_ref().filter(|it| source.subscription.matches(&it.topic));
                let (topic, partition) = read_at.map_or(("", 0), |it| (&it.topic, it.partition));
                let feed = local.add_partition(index, topic, partition);
                local.advance_clock(feed, *watermark + source.grace, emit)?;
            }
            local.redrive(letter, emit)
        })
    }

    fn run(
        self,
        state: Option<Inherited<'_>>,
        traced: Vec<String>,
        feed: impl FnOnce(&mut Local, Emit<'_>) -> Result<(), TaskError>,
    ) -> Outcome {
        let Trial { plan, mut functions, payloads, now, is_overdue } = self;
        let (mut outcome, bytes) = (Outcome::default(), Rc::new(Cell::new(0)));
        let is_cut_short = Rc::new(Cell::new(false));
        let obstacle = {
            let (bytes, is_cut_short) = (bytes.clone(), is_cut_short.clone());
            move || {
                let reason = match bytes.get() > OUTPUT_BYTES {
                    true => format!("its output passed {}", size(OUTPUT_BYTES)),
                    false => is_overdue().then(|| "it ran out of time".to_owned())?,
                };
                is_cut_short.set(true);
                Some(reason)
            }
        };
        let mut emit = |output| bytes.set(bytes.get() + outcome.take(output, &plan));
        let placements = vec![Placement::among(1); plan.stages.len()];
        let ran = states_of((&plan, &placements), state, &mut functions, now).and_then(|states| {
            let tasks =
                states.into_iter().map(|state| vec![(state, Checkpoint::default())]).collect();
            let options = Options { tasks: 1, now, traced };
            let mut local =
                Local::on_state(plan.clone(), functions, (options, payloads), (placements, tasks))?;
            local.halt_when(Box::new(obstacle));
            feed(&mut local, &mut emit)?;
            local.finish(&mut emit)
        });
        let halted = ran.err().map(|error| error.to_string());
        Outcome { is_cut_short: halted.is_some() && is_cut_short.get(), halted, ..outcome }
    }
}

impl Outcome {
    /// Returns about how much memory that took.
    fn take(&mut self, output: Output, plan: &Plan) -> usize {
        let mut bytes = 0;
        for (sink, batch) in &output.sinks {
            bytes += batch.bytes() + batch.len() * 2 * OVERHEAD_BYTES;
            self.written.extend(batch.rows().map(|row| Written {
                sink: plan.pipeline.sinks[*sink].name.clone(),
                origin: row.stamp.origin.and_then(|at| {
                    let source = plan.pipeline.sources.get(usize::from(at.source))?;
                    Some((source.name.clone(), at.partition, at.offset))
                }),
                record: Record::from_row(&row),
            }));
        }
        for (_, batch) in &output.traces {
            bytes += batch.bytes() + batch.len() * OVERHEAD_BYTES;
            self.given.extend(batch.rows().map(|row| Record::from_row(&row)));
        }
        self.late += output.late.len() as u64;
        self.failed += output.failed.len() as u64;
        self.failures.extend(output.failed.into_iter().take(KEPT_FAILURES - self.failures.len()));
        bytes
    }
}
