//! Dead letters as they are stored, and as they go back in.

use std::sync::Arc;

use brooklet_engine::function::Function;
use brooklet_engine::state::MemoryState;
use brooklet_engine::{
    Announcer, Checkpoint, Output, RedrivePoint, Rejected, RejectedBy, Resources, Task,
};
use brooklet_plan::Plan;
use brooklet_record::Record;
use brooklet_record::batch::{Batch, Row, Stamp, headers};
use brooklet_record::time::Time;
use serde_json::{Value, json};

use crate::functions::json_of;
use crate::harness::{NOW, functions_of, pipeline, plan, record, setup_of};

const WINDOWS: &str =
    "[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = { tumbling = '10ms' }";

/// One task a stage, of which the first reads two partitions.
struct Driven {
    plan: Arc<Plan>,
    tasks: Vec<(Task, MemoryState)>,
    announcer: Announcer,
    functions: Vec<Box<dyn Function>>,
    output: Output,
}

impl Driven {
    fn new(source: &str, steps: &str) -> Driven {
        let setup = Arc::new(setup_of(plan(&pipeline(source, steps)).unwrap()));
        let restore = |stage| {
            let (mut state, first) = (MemoryState::default(), Checkpoint::default());
            let task = Task::restore(setup.clone(), (stage, 0), &first, &mut state, Time(NOW));
            (task.unwrap(), state)
        };
        let mut tasks = Vec::from_iter((0..setup.plan.stages.len()).map(restore));
        (0..2).for_each(|partition| tasks[0].0.add_partition("in", partition, Time(NOW)));
        let (plan, functions) = (setup.plan.clone(), functions_of(&setup.plan));
        let (announcer, output) = Default::default();
        let mut driven = Driven { plan, tasks, announcer, functions, output };
        driven.work();
        driven
    }

    fn work(&mut self) {
        while let Some((task, state)) = self.tasks.iter_mut().find(|(task, _)| task.has_work()) {
            let (functions, now) = (&mut self.functions[..], Time(NOW));
            let mut resources = Resources { state, functions, now, interrupted: &|| false };
            task.work(&mut resources, &mut self.output).unwrap();
            let mut messages = std::mem::take(&mut self.output.messages);
            self.announcer.follow(self.tasks.iter().map(|(task, _)| task));
            messages.extend(self.announcer.tell(|_, _| true));
            messages.into_iter().for_each(|message| self.tasks[message.stage].0.hand_over(message));
        }
    }

    fn counted(&self, count: impl Fn(brooklet_engine::Counters) -> u64) -> u64 {
        self.tasks.iter().map(|(task, _)| count(task.counters())).sum()
    }

    fn feed(&mut self, partition: u32, records: &[Record]) {
        let stamps = (0..).zip(records).map(|(offset, record)| Stamp::read(record.time, offset));
        let rows = records.iter().zip(stamps).map(|(record, stamp)| Row { stamp, ..record.row() });
        self.tasks[0].0.receive("in", partition, rows.collect::<Batch>());
        self.work();
    }

    /// The dead letters so far, as a reader of their topic gets them.
    fn letters(&mut self) -> Vec<Rejected> {
        let stored = self.output.failed.drain(..).map(|failed| failed.to_record(1 << 20));
        stored.map(|record| Rejected::from_record(&record).unwrap()).collect()
    }

    /// Giving the letters a good payload stands in for a function that has been fixed.
    fn redrive_as(&mut self, value: &Value, mut letters: Vec<Rejected>) {
        letters.iter_mut().for_each(|it| it.record.value = Some(value.to_string().into()));
        self.redrive(letters);
    }

    fn redrive(&mut self, letters: Vec<Rejected>) {
        for letter in letters {
            let node = letter.place.as_ref().map(|place| &place.node);
            let mut stages = self.plan.stages.iter();
            let home = stages.position(|stage| stage.nodes.iter().any(|it| Some(&it.name) == node));
            let (task, state) = &mut self.tasks[home.unwrap_or(0)];
            assert_eq!(task.redrive(&[letter], state, &mut self.output).unwrap(), 1);
            self.work();
        }
    }

    /// From now on its functions take `"error"` as they take any payload.
    fn fix(&mut self) {
        crate::functions::IS_FIXED.set(true);
    }

    /// What the sink was given, as `KEY VALUE`.
    fn rows(&self, sink: usize) -> Vec<String> {
        let batches = self.output.sinks.iter().filter(|(index, _)| *index == sink);
        let describe =
            |row: Row<'_>| format!("{} {}", row.key.unwrap().escape_ascii(), json_of(row.value));
        batches.flat_map(|(_, batch)| batch.rows().map(describe)).collect()
    }

    fn written(&self) -> Vec<Value> {
        let batches = self.output.sinks.iter().map(|(_, batch)| batch);
        batches.flat_map(|batch| batch.values().iter().map(json_of)).collect()
    }
}

#[test]
fn a_letter_is_late_only_if_the_watermark_has_closed_its_window() {
    // A payload without a time fails at the source, and "error" at the step.
    for (source, bad) in [("grace = '0s'", "error"), ("grace = '0s'\nvalue = 'v'", "no field")] {
        let wrap = |value: Value| if bad == "error" { value } else { json!({ "v": value }) };
        let mut driven = Driven::new(source, WINDOWS);
        driven
            .feed(0, &[record("a", 1, bad), record("a", 11, bad), record("a", 25, wrap(0.into()))]);
        driven.feed(1, &[record("b", 12, bad), record("b", 15, wrap(1.into()))]);
        let letters = driven.letters();
        assert_eq!(letters.len(), 3);

        driven.redrive_as(&wrap(7.into()), letters);
        driven.feed(1, &[record("b", 25, wrap(2.into()))]);
        assert_eq!(driven.written(), [json!([7]), json!([1, 7])], "{source}");
        let late: Vec<_> = driven.output.late.iter().map(|late| late.record.time).collect();
        assert_eq!((late, driven.output.failed.len()), (vec![Time(1)], 0), "{source}");
    }
}

#[test]
fn a_letter_whose_step_has_gone_is_a_letter_again() {
    let mut earlier = Driven::new("grace = '0s'", WINDOWS);
    earlier.feed(0, &[record("a", 1, "error")]);
    let mut later = Driven::new("", "[steps.out]\nfrom = 'in'\nmap = 't/wrap'");
    later.redrive_as(&json!(1), earlier.letters());
    let letters = later.letters();
    assert!(letters[0].reason.contains("cannot be redriven") && letters[0].place.is_some());
    assert_eq!((letters.len(), later.written().len(), later.counted(|it| it.failed)), (1, 0, 1));
}

#[test]
fn a_letter_reads_back_whole_unless_it_was_cut() {
    let mut driven = Driven::new("grace = '0s'", WINDOWS);
    let mut failing = record("a", 1, "error");
    // As when a pipeline reads another's dead letters.
    headers::push(&mut failing.headers, b"brooklet-step", Some(b"another's"));
    headers::push(&mut failing.headers, b"brooklet-partner", None);
    driven.feed(0, &[failing]);
    let author = Some(RejectedBy { task: 3, module: Some("t@2".into()), ..RejectedBy::default() });
    let letter = Rejected { author, partner: Some(vec![0; 900]), ..driven.output.failed.remove(0) };
    assert_eq!(Rejected::from_record(&letter.to_record(1 << 20)).as_ref(), Some(&letter));

    let stored = letter.to_record(1_000);
    let cut = Rejected::from_record(&stored).unwrap();
    assert!(stored.row().bytes() <= 1_000 && cut.truncated_from > Some(900));
    assert_eq!((cut.place, cut.author), (None, letter.author));
    assert_eq!(Rejected::from_record(&record("a", 1, 1)), None);
}

/// `a` is replaced, `b` deleted and `c` fails twice, while `d` is left as it failed.
fn rows_that_fail() -> [Record; 7] {
    let failing = |key| record(key, 1, "error");
    let c = Record { value: Some(b" \"error\"".into()), ..failing("c") };
    [
        failing("a"),
        failing("b"),
        c,
        failing("d"),
        record("a", 1, 2),
        record("b", 1, ()),
        failing("c"),
    ]
}

#[test]
fn a_redriven_row_neither_replaces_a_newer_one_nor_undoes_a_delete() {
    let mut driven = Driven::new("table = true", "[steps.out]\nfrom = 'in'\nfilter = 't/positive'");
    driven.feed(0, &rows_that_fail());
    let letters = driven.letters();
    driven.fix();
    driven.redrive(letters.clone());
    assert_eq!(driven.rows(0), ["a 2", "b null", "d \"error\"", "c \"error\""]);
    assert_eq!(driven.counted(|it| it.skipped), 3);

    let unmarked = |letter: &Rejected| {
        let place = letter.place.clone().map(|place| RedrivePoint { is_guarded: false, ..place });
        Rejected { place, ..letter.clone() }
    };
    driven.redrive(vec![unmarked(&letters[0])]);
    let returned = driven.letters();
    assert!(returned[0].reason.contains("newer row") && returned[0].place.is_none());
}

#[test]
fn a_stream_gets_a_redriven_record_that_its_table_must_not() {
    let steps = "[steps.kept]\nfrom = 'in'\nfilter = 't/positive'\n[steps.out]\nfrom = 'kept'\ntable = true\n\
                 [sinks.stream]\nfrom = 'kept'\ntopic = 'stream'";
    let mut driven = Driven::new("", steps);
    driven.feed(0, &rows_that_fail());
    let letters = driven.letters();
    driven.fix();
    driven.redrive(letters);
    assert_eq!(driven.rows(0).len(), 7);
    assert_eq!(driven.rows(1), ["a 2", "b null", "d \"error\"", "c \"error\""]);
}
