//! A task that reads damaged records from Kafka gives results or an error, and never panics.
//!
//! Each pipeline is first run halfway. The input picks one of its tasks, and damages the changelog,
//! the repartition messages and the dead letters that the task then goes on from.

#![no_main]

#[path = "../../runtime/worker/src/changelog.rs"]
#[allow(dead_code, reason = "the rest of it is for the workers")]
mod changelog;

use std::sync::{Arc, LazyLock};

use arbitrary::Unstructured;
use brooklet_engine::function::Function;
use brooklet_engine::state::{MemoryState, State};
use brooklet_engine::{
    Announcer, Checkpoint, Output, RedrivePoint, Rejected, Resources, Setup, SinkRules, Task,
    TaskError,
};
use brooklet_fuzz::functions::Echo;
use brooklet_fuzz::pipelines::{NOW, PLANS, records};
use brooklet_plan::{Placement, Plan};
use brooklet_record::Record;
use brooklet_record::batch::{Row, Stamp};
use brooklet_record::time::Span;

use self::changelog::{CHANGELOG_FORMAT, Committed};

const LARGEST_RECORD: usize = 1 << 20;
/// Damaged state may hold far more windows than real state, so a task is not run to its end.
const PIECES_OF_WORK: usize = 200;

/// What one task has in Kafka.
#[derive(Clone)]
struct Stored {
    setup: Arc<Setup>,
    stage: usize,
    checkpoint: Vec<u8>,
    entries: Vec<[Vec<u8>; 2]>,
    unread: Vec<Vec<u8>>,
    dead_letters: Vec<Record>,
}

struct Running {
    task: Task,
    state: MemoryState,
    functions: Vec<Box<dyn Function>>,
    announcer: Announcer,
    output: Output,
}

impl Running {
    fn restore(
        setup: &Arc<Setup>,
        stage: usize,
        checkpoint: &Checkpoint,
        mut state: MemoryState,
    ) -> Result<Running, TaskError> {
        let mut task = Task::restore(setup.clone(), (stage, 0), checkpoint, &mut state, NOW)?;
        if stage == 0 {
            task.add_partition("in", 0, NOW);
        }
        let kinds = setup.plan.functions.iter().map(|function| function.info.kind);
        let functions = kinds.map(|kind| Box::new(Echo(kind)) as Box<dyn Function>).collect();
        Ok(Running {
            task,
            state,
            functions,
            announcer: Announcer::default(),
            output: Output::default(),
        })
    }

    /// Says whether it has finished.
    fn work(&mut self, pieces: usize, interrupts: bool) -> Result<bool, TaskError> {
        let (state, functions) = (&mut self.state, &mut self.functions);
        let interrupted = &|| interrupts;
        let mut resources = Resources { state, functions, now: NOW + Span(1), interrupted };
        for _ in 0..pieces {
            if self.task.has_work() {
                self.task.work(&mut resources, &mut self.output)?;
            }
        }
        Ok(!self.task.has_work())
    }

    fn checkpoint(&mut self) -> Result<Checkpoint, TaskError> {
        self.announcer.follow([&self.task]);
        self.output.messages.extend(self.announcer.tell(|_, _| true));
        self.task.checkpoint(&mut self.state)
    }

    /// What it has sent since the last call, each with the stage that it is for.
    fn messages(&mut self) -> Vec<(usize, Vec<u8>)> {
        let messages = self.output.messages.drain(..).map(|it| (it.stage, it.encode()));
        messages.flat_map(|(stage, values)| values.into_iter().map(move |it| (stage, it))).collect()
    }
}

/// Each later stage, stopped in the middle of its next-to-last message.
fn run_halfway(plan: &Arc<Plan>) -> Result<Vec<Stored>, TaskError> {
    let (placements, sinks) =
        (vec![Placement::among(1); plan.stages.len()], vec![SinkRules::up_to(LARGEST_RECORD)]);
    let setup = Arc::new(Setup {
        payloads: Default::default(),
        plan: plan.clone(),
        placements,
        sinks,
        traced: Vec::new(),
        findings_memory: 1000,
    });
    let start = |stage| Running::restore(&setup, stage, &Default::default(), Default::default());
    let mut source = start(0)?;
    for batch in records().chunks(4) {
        let rows = batch
            .iter()
            .map(|(at, record)| Row { stamp: Stamp::read(record.time, *at), ..record.row() });
        source.work(PIECES_OF_WORK, false)?;
        source.task.receive("in", 0, rows.collect());
        source.work(PIECES_OF_WORK, false)?;
        source.checkpoint()?;
    }
    let mut messages = source.messages();
    let mut all = vec![store(&setup, 0, source, Vec::new())?];
    for stage in 1..plan.stages.len() {
        let mut running = start(stage)?;
        let own = messages.iter().filter(|(to, _)| *to == stage);
        let mut read: Vec<_> = own.map(|(_, message)| message.clone()).collect();
        let unread = read.split_off(read.len() * 3 / 4);
        for message in &read {
            running.work(PIECES_OF_WORK, false)?;
            running.task.receive_messages([&message[..]])?;
        }
        running.work(1, true)?;
        running.checkpoint()?;
        messages.extend(running.messages());
        all.push(store(&setup, stage, running, unread)?);
    }
    Ok(all)
}

fn store(
    setup: &Arc<Setup>,
    stage: usize,
    mut running: Running,
    unread: Vec<Vec<u8>>,
) -> Result<Stored, TaskError> {
    let task = running.checkpoint()?;
    let checkpoint = Committed { format: CHANGELOG_FORMAT, task, ..Committed::default() }.encode();
    let mut entries = Vec::new();
    running.state.scan(&[], &mut |key, value| {
        entries.push([key.to_vec(), value.to_vec()]);
        true
    })?;
    let dead_letters = nodes_in(&checkpoint).into_iter().map(dead_letter_at).collect();
    Ok(Stored { setup: setup.clone(), stage, checkpoint, entries, unread, dead_letters })
}

fn nodes_in(checkpoint: &[u8]) -> Vec<String> {
    let json: serde_json::Value = serde_json::from_slice(checkpoint).expect("it is JSON");
    json["task"]["nodes"].as_object().expect("it names its nodes").keys().cloned().collect()
}

fn dead_letter_at(node: String) -> Record {
    let record = Record { key: Some(b"1".into()), ..records().swap_remove(12).1 };
    let origin = Some(brooklet_engine::ReadAt { topic: "in".into(), partition: 0, offset: 7 });
    let (place, partner) =
        (Some(RedrivePoint { node, ..RedrivePoint::default() }), record.value.clone());
    Rejected { origin, record, place, partner, ..Rejected::default() }.to_record(LARGEST_RECORD)
}

static HALFWAY: LazyLock<Vec<Stored>> = LazyLock::new(|| {
    PLANS.iter().flat_map(|plan| run_halfway(plan).expect("undamaged tasks run")).collect()
});

fn damage_bytes(bytes: &mut Vec<u8>, input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let start = input.int_in_range(0..=bytes.len())?;
    let (removed, length) = (input.int_in_range(0..=12)?, input.int_in_range(0..=12)?);
    let removed = if input.arbitrary()? { removed } else { length };
    bytes.splice(start..(start + removed).min(bytes.len()), input.bytes(length)?.iter().copied());
    Ok(())
}

/// Changes one number and leaves the JSON whole, which changing bytes seldom does.
fn damage_number(json: &mut Vec<u8>, input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let mut runs: Vec<_> =
        json.chunk_by(|a, b| in_number(a) == in_number(b)).map(<[u8]>::to_vec).collect();
    let numbers: Vec<_> = (0..runs.len()).filter(|run| in_number(&runs[*run][0])).collect();
    let number = match input.int_in_range(0..=2)? {
        0 => input.arbitrary::<i8>()?.to_string(),
        1 => input.arbitrary::<i64>()?.to_string(),
        _ => input.choose(&[i64::MIN.into(), i64::MAX.into(), i128::from(u64::MAX)])?.to_string(),
    };
    runs[*input.choose(&numbers)?] = number.into();
    *json = runs.concat();
    Ok(())
}

fn in_number(byte: &u8) -> bool {
    byte.is_ascii_digit() || *byte == b'-'
}

/// Gives the task one fault, and a dead letter to redrive where that is the fault.
fn damage(
    stored: &mut Stored,
    letters: &mut Vec<Record>,
    input: &mut Unstructured<'_>,
) -> arbitrary::Result<()> {
    match input.int_in_range(0..=6)? {
        0 => damage_bytes(&mut stored.checkpoint, input),
        1 => damage_number(&mut stored.checkpoint, input),
        2 => {
            let entry = input.choose_index(stored.entries.len())?;
            damage_bytes(&mut stored.entries[entry][input.choose_index(2)?], input)
        }
        3 => {
            stored.entries.remove(input.choose_index(stored.entries.len())?);
            Ok(())
        }
        4 => {
            let message = input.choose_index(stored.unread.len())?;
            damage_bytes(&mut stored.unread[message], input)
        }
        5 => {
            letters.push(input.choose(&stored.dead_letters)?.clone());
            Ok(())
        }
        _ => {
            let letter = input.choose_index(letters.len())?;
            damage_bytes(&mut letters[letter].headers, input)
        }
    }
}

fn go_on(stored: &Stored, letters: &[Record]) -> Result<(), TaskError> {
    let Ok(committed) = Committed::decode(&stored.checkpoint) else { return Ok(()) };
    assert_eq!(Committed::decode(&committed.encode()).as_ref(), Ok(&committed));
    let mut state = MemoryState::default();
    stored.entries.iter().try_for_each(|[key, value]| state.put(key, value))?;
    let mut running = Running::restore(&stored.setup, stored.stage, &committed.task, state)?;
    for letter in letters.iter().filter_map(Rejected::from_record) {
        if running.work(PIECES_OF_WORK, false)? {
            running.task.redrive(&[letter], &mut running.state, &mut running.output)?;
        }
    }
    for message in &stored.unread {
        if running.work(PIECES_OF_WORK, false)? {
            running.task.receive_messages([&message[..]])?;
        }
    }
    running.work(PIECES_OF_WORK, false)?;
    running.task.request_updates();
    running.work(PIECES_OF_WORK, false)?;
    running.checkpoint().map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = Unstructured::new(input);
    let (mut stored, mut letters) =
        (input.choose(&HALFWAY).expect("there are some").clone(), vec![]);
    let is_damaged = !input.is_empty();
    while !input.is_empty() && damage(&mut stored, &mut letters, &mut input).is_ok() {}
    let outcome = go_on(&stored, &letters);
    assert!(is_damaged || outcome.is_ok(), "{outcome:?}");
});
