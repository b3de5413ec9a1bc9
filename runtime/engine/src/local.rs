//! A whole pipeline in one thread, with no broker: for files, tests and previews.
//!
//! It drives the same tasks as a Kafka worker does. Each call returns when every stage has done
//! all that the call made possible, having handed its output to `emit`.

mod moves;
mod trials;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use brooklet_formats::Payloads;
use brooklet_plan::{Placement, Plan};
use brooklet_record::Record;
use brooklet_record::batch::{Batch, Row, Stamp, Topics};
use brooklet_record::limits::RECORD_BYTES;
use brooklet_record::partitioner::Hashing;
use brooklet_record::time::Time;

use crate::function::{Function, Records};
use crate::operators::event_times;
use crate::state::{MemoryState, State};
use crate::{
    Activity, Announcer, Checkpoint, Counters, Findings, Message, Output, Resources, Setup,
    SinkRules, StepCounters, Task, TaskError,
};

#[derive(Clone, Debug)]
pub struct Options {
    /// Tasks a stage.
    pub tasks: u32,
    /// The wall clock, until [`Local::set_time`] moves it.
    pub now: Time,
    /// The sources and steps whose records are copied to [`Output::traces`].
    pub traced: Vec<String>,
}

/// One partition of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feed(usize);

struct Partition {
    slot: usize,
    topic: String,
    number: u32,
}

struct LocalTask {
    stage: usize,
    number: u32,
    task: Task,
    state: MemoryState,
    checkpoint: Checkpoint,
    announcer: Announcer,
    inbox: VecDeque<Message>,
}

pub struct Local {
    setup: Arc<Setup>,
    functions: Vec<Box<dyn Function>>,
    /// By stage, then by number.
    local_tasks: Vec<LocalTask>,
    partitions: Vec<Partition>,
    now: Time,
    interrupts: bool,
    interruptions: u64,
    obstacle: Box<dyn Fn() -> Option<String>>,
}

type Emit<'a> = &'a mut dyn FnMut(Output);

impl Local {
    pub fn new(
        plan: Arc<Plan>,
        functions: Vec<Box<dyn Function>>,
        options: Options,
    ) -> Result<Local, TaskError> {
        let mut placements = plan.placements(|_| Hashing::murmur2(options.tasks.max(1)));
        for placement in placements.iter_mut().filter(|it| it.tasks > options.tasks) {
            *placement = Placement::among(options.tasks.max(1));
        }
        let empty =
            |placement: &Placement| (0..placement.tasks).map(|_| Default::default()).collect();
        let tasks = placements.iter().map(empty).collect();
        Local::on_state(plan, functions, (options, Payloads::Json), (placements, tasks))
    }

    /// The tasks' states and checkpoints are by stage.
    pub(crate) fn on_state(
        plan: Arc<Plan>,
        functions: Vec<Box<dyn Function>>,
        (options, payloads): (Options, Payloads),
        (placements, states): (Vec<Placement>, Vec<Vec<(MemoryState, Checkpoint)>>),
    ) -> Result<Local, TaskError> {
        let sinks = vec![SinkRules::up_to(RECORD_BYTES.get()); plan.pipeline.sinks.len()];
        let setup = Arc::new(Setup {
            plan,
            placements,
            payloads,
            sinks,
            traced: options.traced,
            findings_memory: u64::MAX,
        });
        let mut local_tasks = Vec::new();
        for (stage, tasks) in states.into_iter().enumerate() {
            for (number, (mut state, checkpoint)) in (0..).zip(tasks) {
                let task = Task::restore(
                    setup.clone(),
                    (stage, number),
                    &checkpoint,
                    &mut state,
                    options.now,
                )?;
                local_tasks.push(LocalTask {
                    stage,
                    number,
                    task,
                    state,
                    checkpoint,
                    announcer: Announcer::default(),
                    inbox: VecDeque::new(),
                });
            }
        }
        Ok(Local {
            setup,
            functions,
            local_tasks,
            partitions: Vec::new(),
            now: options.now,
            interrupts: false,
            interruptions: 0,
            obstacle: Box::new(|| None),
        })
    }

    /// From now on, stops each task after every piece of work, and now and then restores one
    /// with its work half done. Results must not change; tests use this to see that they do not.
    pub fn interrupt_often(&mut self) {
        self.interrupts = true;
    }

    /// Adds a partition to a source. Add all of them before feeding any.
    pub fn add_partition(&mut self, source: usize, topic: &str, partition: u32) -> Feed {
        let slot = slot_index(&self.setup, source, partition % self.setup.placements[source].tasks);
        self.local_tasks[slot].task.add_partition(topic, partition, self.now);
        self.partitions.push(Partition { slot, topic: topic.into(), number: partition });
        Feed(self.partitions.len() - 1)
    }

    /// Feeds records with their offsets. A record's time stands for its Kafka timestamp.
    pub fn feed(
        &mut self,
        feed: Feed,
        records: &[(i64, Record)],
        emit: Emit<'_>,
    ) -> Result<(), TaskError> {
        self.settle(false, emit)?;
        let Partition { slot, topic, number } = &self.partitions[feed.0];
        self.local_tasks[*slot].task.receive(topic, *number, batch_of(records));
        self.settle(false, emit)
    }

    /// Lends the state of each task: its stage's name, its number, its watermark and its entries.
    pub fn visit_state(&mut self, mut visit: impl FnMut(&str, u32, Time, &mut dyn State)) {
        for LocalTask { stage, number, task, state, .. } in &mut self.local_tasks {
            visit(&self.setup.plan.stages[*stage].name, *number, task.watermark(), state);
        }
    }

    /// Gives the updates of all that changed, as a commit on Kafka does.
    pub fn commit(&mut self, emit: Emit<'_>) -> Result<(), TaskError> {
        self.settle(true, emit)
    }

    /// Moves a partition's clock as a record of that time would.
    pub fn advance_clock(
        &mut self,
        feed: Feed,
        time: Time,
        emit: Emit<'_>,
    ) -> Result<(), TaskError> {
        let Partition { slot, topic, number } = &self.partitions[feed.0];
        self.local_tasks[*slot].task.advance_clock(topic, *number, time, self.now);
        self.settle(false, emit)
    }

    /// The partition will give no more, so it stops holding the watermark back.
    pub fn end_partition(&mut self, feed: Feed, emit: Emit<'_>) -> Result<(), TaskError> {
        self.advance_clock(feed, Time::END, emit)
    }

    /// Moves the wall clock. Every partition counts as read to its end.
    pub fn set_time(&mut self, now: Time, emit: Emit<'_>) -> Result<(), TaskError> {
        // Partitions turn idle, and `advance` begins, at their own moments along the way.
        let mut moments: Vec<Time> =
            self.local_tasks.iter().flat_map(|slot| slot.task.idle_moments()).collect();
        moments.retain(|moment| (self.now..now).contains(moment));
        moments.sort_unstable();
        moments.dedup();
        for moment in moments.into_iter().chain([now]) {
            self.now = moment;
            for LocalTask { task, .. } in &mut self.local_tasks {
                task.set_idle(&task.quiet_partitions(moment));
                task.wake();
            }
            self.settle(false, emit)?;
        }
        Ok(())
    }

    /// Commits, then makes every task anew from its checkpoint and state.
    pub fn restart(&mut self, emit: Emit<'_>) -> Result<(), TaskError> {
        self.commit(emit)?;
        (0..self.local_tasks.len()).try_for_each(|slot| self.restore(slot))
    }

    /// The same with another plan, which must list the same stages in the same order.
    pub fn revise(
        &mut self,
        plan: Arc<Plan>,
        functions: Vec<Box<dyn Function>>,
        emit: Emit<'_>,
    ) -> Result<(), TaskError> {
        self.commit(emit)?;
        let sinks = vec![SinkRules::up_to(RECORD_BYTES.get()); plan.pipeline.sinks.len()];
        self.setup = Arc::new(Setup { plan, sinks, ..Setup::clone(&self.setup) });
        self.functions = functions;
        (0..self.local_tasks.len()).try_for_each(|slot| self.restore(slot))
    }

    /// Ends all input, which closes every window and fires every event-time timer.
    pub fn finish(&mut self, emit: Emit<'_>) -> Result<(), TaskError> {
        self.local_tasks.iter_mut().for_each(|slot| slot.task.end_input());
        self.commit(emit)
    }

    /// The event time that each record would be given, or [`Time::NONE`]. Nothing is fed. `latest`
    /// is the highest time of their partition, before and afterwards.
    pub fn times_of(
        &mut self,
        source: usize,
        records: &[(i64, Record)],
        latest: &mut Time,
    ) -> Vec<Time> {
        let plan = &self.setup.plan;
        let mut time_of = event_times(&plan.pipeline.sources[source], latest);
        let Some(decode) = plan.stages[source].nodes[0].operation.function() else {
            return records.iter().map(|(_, record)| time_of(record.row())).collect();
        };
        let batch: Batch = records.iter().map(|(_, record)| record.row()).collect();
        let reply =
            self.functions[decode].transform(Records { batch: &batch, topics: &Topics::default() });
        let mut times = vec![Time::NONE; records.len()];
        match reply.and_then(|outputs| {
            outputs.check(batch.len(), &plan.functions[decode].info).map(|()| outputs)
        }) {
            Ok(outputs) => {
                let firsts = outputs.parents.iter().enumerate();
                for (index, parent) in
                    firsts.filter(|(at, it)| *at == 0 || outputs.parents[at - 1] != **it)
                {
                    times[*parent as usize] = time_of(outputs.row(index, &batch));
                }
            }
            Err(_) if records.len() > 1 => {
                drop(time_of);
                times = records
                    .chunks(records.len().div_ceil(2))
                    .flat_map(|half| self.times_of(source, half, latest))
                    .collect();
            }
            Err(_) => {}
        }
        times
    }

    pub fn counters(&self) -> Counters {
        let mut total = Counters::default();
        self.local_tasks.iter().for_each(|slot| total += slot.checkpoint.counters);
        total
    }

    /// By source, step and sink.
    pub fn step_counters(&self) -> BTreeMap<String, StepCounters> {
        let mut steps = BTreeMap::<String, StepCounters>::new();
        for (name, counters) in self.local_tasks.iter().flat_map(|slot| &slot.checkpoint.steps) {
            *steps.entry(name.clone()).or_default() += *counters;
        }
        steps
    }

    pub fn findings(&self) -> Findings {
        let mut all = Findings::default();
        self.local_tasks.iter().for_each(|slot| all.add(&slot.checkpoint.findings));
        all
    }

    /// How many entries all tasks hold in state.
    pub fn state_entries(&self) -> usize {
        self.local_tasks.iter().map(|slot| slot.state.entry_count()).sum()
    }

    fn restore(&mut self, index: usize) -> Result<(), TaskError> {
        let slot = &mut self.local_tasks[index];
        slot.task = Task::restore(
            self.setup.clone(),
            (slot.stage, slot.number),
            &slot.checkpoint,
            &mut slot.state,
            self.now,
        )?;
        slot.announcer = Announcer::default();
        for partition in self.partitions.iter().filter(|partition| partition.slot == index) {
            slot.task.add_partition(&partition.topic, partition.number, self.now);
        }
        Ok(())
    }

    /// Runs tasks until none has work or messages left.
    fn settle(&mut self, gives_updates: bool, emit: Emit<'_>) -> Result<(), TaskError> {
        loop {
            for slot in 0..self.local_tasks.len() {
                self.drain(slot, gives_updates, emit)?;
            }
            self.share_clocks();
            if self.local_tasks.iter().all(|slot| slot.inbox.is_empty() && !slot.task.has_work()) {
                return Ok(());
            }
        }
    }

    fn share_clocks(&mut self) {
        let mut activities = vec![Activity::default(); self.setup.placements.len()];
        for slot in &self.local_tasks {
            activities[slot.stage] = activities[slot.stage].and(slot.task.activity());
        }
        for slot in &mut self.local_tasks {
            let peers = self.setup.plan.stages[slot.stage].clock_peers.iter();
            if let Some(all) = peers.map(|peer| activities[*peer]).reduce(Activity::and) {
                slot.task.follow(all, self.now);
            }
        }
    }

    fn drain(
        &mut self,
        index: usize,
        wanted_updates: bool,
        emit: Emit<'_>,
    ) -> Result<(), TaskError> {
        let mut gives_updates = wanted_updates;
        loop {
            let slot = &mut self.local_tasks[index];
            if !slot.task.has_work() {
                if !slot.inbox.is_empty() {
                    let messages = slot.inbox.drain(..slot.inbox.len().min(16));
                    messages.for_each(|message| slot.task.hand_over(message));
                } else if std::mem::take(&mut gives_updates) {
                    slot.task.request_updates();
                } else {
                    return Ok(());
                }
            }
            if let Some(obstacle) = (self.obstacle)() {
                return Err(TaskError::Halted(obstacle));
            }
            if let Some((wanted, registry)) =
                slot.task.awaited_schema().zip(self.setup.payloads.registry())
            {
                registry.wait_for(wanted).map_err(TaskError::Halted)?;
            }
            self.interruptions += 1;
            let (mut output, interrupts) = (Output::default(), self.interrupts);
            let mut resources = Resources {
                state: &mut slot.state,
                functions: &mut self.functions,
                now: self.now,
                interrupted: &|| interrupts || (self.obstacle)().is_some(),
            };
            // What was done before a halt is still shown: it holds the failures that led there.
            let worked = slot
                .task
                .work(&mut resources, &mut output)
                .and_then(|()| slot.task.checkpoint(&mut slot.state));
            let mut messages = std::mem::take(&mut output.messages);
            messages.iter().for_each(|message| slot.announcer.note_rows(message));
            slot.announcer.follow([&slot.task]);
            messages.extend(slot.announcer.tell(|_, _| true));
            emit(output);
            slot.checkpoint = worked?;
            if interrupts && slot.task.has_work() && self.interruptions.is_multiple_of(61) {
                self.restore(index)?;
                gives_updates = wanted_updates;
            }
            for message in messages {
                self.local_tasks[slot_index(&self.setup, message.stage, message.task)]
                    .inbox
                    .push_back(message);
            }
        }
    }
}

fn slot_index(setup: &Setup, stage: usize, task: u32) -> usize {
    (setup.placements[..stage].iter().map(|it| it.tasks).sum::<u32>() + task) as usize
}

fn batch_of(records: &[(i64, Record)]) -> Batch {
    records
        .iter()
        .map(|(offset, record)| Row { stamp: Stamp::read(record.time, *offset), ..record.row() })
        .collect()
}
