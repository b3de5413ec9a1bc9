//! Stored bytes that no task wrote, as fuzzing found them. They must end in an error.

use brooklet_engine::state::{MemoryState, State};
use brooklet_engine::{Checkpoint, Output, RedrivePoint, Rejected, Resources, Task, TaskError};
use brooklet_record::batch::{Row, Stamp};
use brooklet_record::time::Time;
use serde_json::json;

use crate::harness::{NOW, functions_of, pipeline, plan_by_partition, record, setup_of};

/// Restores the only task of a pipeline, gives it a record with a new key, and commits.
fn go_on(
    step: &str,
    (checkpoint, state): (&Checkpoint, &mut MemoryState),
    time: i64,
) -> Result<Checkpoint, TaskError> {
    let step = format!("[steps.out]\nfrom = 'in'\n{step}");
    let setup = setup_of(plan_by_partition(&pipeline("grace = '0s'", &step)));
    let functions = &mut functions_of(&setup.plan);
    let mut task = Task::restore(setup.into(), (0, 0), checkpoint, state, Time(NOW))?;
    task.add_partition("in", 0, Time(NOW));
    let (mut output, record) = (Output::default(), record(&time.to_string(), time, 1));
    let mut resources = Resources { state, functions, now: Time(NOW), interrupted: &|| true };
    let mut work = |task: &mut Task| -> Result<(), TaskError> {
        for _ in 0..100 {
            if !task.has_work() {
                return Ok(());
            }
            task.work(&mut resources, &mut output)?;
        }
        panic!("the task never finishes")
    };
    let row = Row { stamp: Stamp::read(record.time, 0), ..record.row() };
    work(&mut task)?;
    task.receive("in", 0, [row].into_iter().collect());
    work(&mut task)?;
    task.checkpoint(resources.state)
}

#[test]
fn an_index_entry_that_could_not_be_deleted_is_an_error_and_no_endless_loop() {
    const DUE_BY_KEY: u8 = 5;
    let step = "aggregate = 't/collect'\nwindow = 'second'\nclock = 'key'\nttl = '2s'";
    let mut state = MemoryState::default();
    let checkpoint = go_on(step, (&Checkpoint::default(), &mut state), 0).unwrap();
    let mut entry = Vec::new();
    let mut find = |key: &[u8], _: &[u8]| {
        key.clone_into(&mut entry);
        key[4] != DUE_BY_KEY
    };
    state.scan(&[], &mut find).unwrap();
    assert_eq!(entry[4], DUE_BY_KEY);
    entry.push(0);
    state.put(&entry, &[]).unwrap();
    let error = go_on(step, (&checkpoint, &mut state), 5000).unwrap_err();
    assert!(error.to_string().contains("index of windows"), "{error}");
}

#[test]
fn a_count_that_would_overflow_is_refused() {
    let step = "map = 't/wrap'";
    let checkpoint = go_on(step, (&Checkpoint::default(), &mut MemoryState::default()), 0).unwrap();
    for count in ["/counters/written", "/steps/out/given"] {
        let mut damaged = json!(checkpoint);
        *damaged.pointer_mut(count).unwrap() = u64::MAX.into();
        let damaged = serde_json::from_value(damaged).unwrap();
        let error = go_on(step, (&damaged, &mut MemoryState::default()), 1).unwrap_err();
        assert!(error.to_string().contains("impossibly large"), "{error}");
    }
}

#[test]
fn a_redriven_record_that_has_lost_its_time_is_a_dead_letter_again() {
    for window in ["tumbling = '1s'", "hopping = '3s', every = '1s'", "sliding = '1s'"] {
        let step =
            format!("[steps.out]\nfrom = 'in'\naggregate = 't/collect'\nwindow = {{ {window} }}");
        let setup = setup_of(plan_by_partition(&pipeline("grace = '0s'", &step)));
        let functions = &mut functions_of(&setup.plan);
        let (state, mut output) = (&mut MemoryState::default(), Output::default());
        let mut task =
            Task::restore(setup.into(), (0, 0), &Checkpoint::default(), state, Time(NOW)).unwrap();
        let mut resources = Resources { state, functions, now: Time(NOW), interrupted: &|| false };
        task.work(&mut resources, &mut output).unwrap();
        let letters = [i64::MIN, i64::MAX].map(|time| Rejected {
            record: record("a", time, 1),
            place: Some(RedrivePoint { node: "out/aggregate".into(), ..RedrivePoint::default() }),
            ..Rejected::default()
        });
        assert_eq!(task.redrive(&letters, resources.state, &mut output).unwrap(), 2);
        while task.has_work() {
            task.work(&mut resources, &mut output).unwrap();
        }
        let reasons: Vec<_> = output.failed.iter().map(|failed| &failed.reason[..]).collect();
        assert_eq!(reasons, ["its time is missing or impossible, so it falls in no window"; 2]);
    }
}
