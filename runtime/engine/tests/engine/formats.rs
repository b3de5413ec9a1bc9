//! Sources and sinks with formats, and a registry that takes its time.

use std::sync::{Arc, Mutex};

use brooklet_engine::state::MemoryState;
use brooklet_engine::{Checkpoint, Output, Rejected, Resources, Setup, Task};
use brooklet_formats::{Found, Notation, Payloads, Schema, SchemaId, SchemaText, Schemas, Wanted};
use brooklet_record::batch::{Row, Stamp};
use brooklet_record::time::Time;

use crate::harness::{NOW, plan, setup_of};

/// It has the ids up to the first number, and has answered for those up to the second.
#[derive(Debug)]
struct Registry(Mutex<(u32, u32)>);

impl Schemas for Registry {
    fn find(&self, wanted: &Wanted) -> Found {
        let (registered, answered) = *self.0.lock().unwrap();
        let text = SchemaText::of_file(Notation::Avro, "long", &mut |_| Ok(r#""long""#.into()));
        match wanted.id {
            id if id > SchemaId::Number(answered) => Found::Pending,
            id if id > SchemaId::Number(registered) => Found::Unknown("it is unknown".into()),
            _ => Found::Known(Schema::compile(&text.unwrap()).unwrap().into()),
        }
    }

    fn trouble(&self, _: &Wanted) -> Option<String> {
        None
    }

    fn wait_for(&self, _: &Wanted) -> Result<(), String> {
        Ok(())
    }
}

fn work(task: &mut Task, state: &mut MemoryState) -> (Vec<String>, Vec<Rejected>) {
    let mut output = Output::default();
    while task.can_work() {
        let mut resources =
            Resources { state, functions: &mut [], now: Time(NOW), interrupted: &|| false };
        task.work(&mut resources, &mut output).unwrap();
    }
    let values = output.sinks.iter().flat_map(|(_, batch)| batch.values.iter().flatten());
    (values.map(|value| String::from_utf8_lossy(value).into()).collect(), output.failed)
}

#[test]
fn records_wait_in_order_for_their_schema_across_a_restore_and_an_unknown_one_can_be_redriven() {
    let file = "name = 'p'\nsources.in = { topic = 'in', format = 'avro' }\nsinks.out = { from = 'in', topic = 'out' }";
    let registry = Arc::new(Registry(Mutex::new((2, 1))));
    let payloads = Payloads::Encoded(Some(registry.clone()));
    let setup = Arc::new(Setup { payloads, ..setup_of(plan(file).unwrap()) });
    let restore = |checkpoint: &Checkpoint, state: &mut MemoryState| {
        let mut task = Task::restore(setup.clone(), (0, 0), checkpoint, state, Time(NOW)).unwrap();
        task.add_partition("in", 0, Time(NOW));
        task
    };
    let mut state = MemoryState::default();
    let mut task = restore(&Checkpoint::default(), &mut state);
    work(&mut task, &mut state);
    let values = [(1, 2), (2, 4), (3, 6), (1, 8)].map(|(id, zigzag)| [0, 0, 0, 0, id, zigzag]);
    let rows = (0..).zip(&values).map(|(offset, value)| Row {
        value: Some(value),
        stamp: Stamp::read(Time(offset + 1), offset),
        ..Row::default()
    });
    task.receive("in", 0, rows.collect());
    assert_eq!(work(&mut task, &mut state), (vec!["1".into()], vec![]));
    assert_eq!(
        task.awaited_schema(),
        Some(&Wanted { id: SchemaId::Number(2), subject: "in-value".into() })
    );
    assert!(task.has_work() && task.highest_time("in", 0) == Time(1));

    let checkpoint = task.checkpoint(&mut state).unwrap();
    let mut task = restore(&checkpoint, &mut state);
    assert_eq!(work(&mut task, &mut state), (vec![], vec![]));
    *registry.0.lock().unwrap() = (2, 3);
    let (written, letters) = work(&mut task, &mut state);
    assert_eq!((written, letters.len()), (vec!["2".into(), "4".into()], 1));
    assert_eq!(letters[0].record.value.as_deref(), Some(&values[2][..]));

    *registry.0.lock().unwrap() = (3, 3);
    task.redrive(&letters, &mut state, &mut Output::default()).unwrap();
    assert_eq!(work(&mut task, &mut state), (vec!["3".into()], vec![]));
}

#[test]
fn settings_that_contradict_or_do_nothing_are_mistakes() {
    for (source, sink, words) in [
        ("format = 'long'", "", "unknown value"),
        ("format = 'avro'\ndecode = 't/same'", "", "either \"format\" or \"decode\""),
        ("envelope = 'debezium'\nvalue = 'after'", "", "leave out \"value\""),
        ("schema = 'a.avsc'", "", "no effect with format = \"json\""),
        ("format = 'avro'\nsubject = 'a'", "", "unknown key \"subject\""),
        ("", "key_format = 'avro'\nkey_message = 'A'", "no effect with key_format = \"avro\""),
        ("", "envelope = 'debezium'", "unknown key \"envelope\""),
    ] {
        let file = format!(
            "name = 'p'\n[sources.in]\ntopic = 'in'\n{source}\n[sinks.out]\nfrom = 'in'\ntopic = 'out'\n{sink}"
        );
        let problems = plan(&file).unwrap_err();
        assert!(
            problems.as_slice().len() == 1 && problems.to_string().contains(words),
            "{problems}"
        );
    }
}
