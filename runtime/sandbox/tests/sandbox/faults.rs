use std::time::Duration;

use brooklet_engine::function::{Crash, Failure};
use brooklet_sandbox::{Error, Setup};
use serde_json::{Value, json};

use crate::harness::{batch, finish, fold, module, nothing, setup, start, transform, values};

/// Crashes `obey` twice, and checks that it works after each.
fn crash(action: &str, setup: &Setup) -> Crash {
    let mut obey = module("faulty").instantiate(setup).unwrap();
    let [first, second] = [(); 2].map(|()| {
        let crash = transform(&mut obey, &["1", &json!({"do": action}).to_string()]).unwrap_err();
        assert_eq!(values(&transform(&mut obey, &["2"]).unwrap()), [2]);
        crash
    });
    assert_eq!(first, second);
    first
}

#[test]
fn each_way_to_crash_has_its_reason() {
    for (action, reason) in [
        (
            "panic",
            "the function panicked: asked to panic (at runtime/sandbox/tests/modules/faulty/src/lib.rs:",
        ),
        ("allocate", "the function needs more than its memory limit of 64 MiB"),
        ("recurse", "the function overflowed its stack in faulty"),
        ("sleep", "the function tried to sleep"),
        ("exit", "the function exited with status 1"),
    ] {
        let crash = crash(action, &setup("obey", Value::Null));
        assert!(crash.reason.starts_with(reason) && !crash.timed_out, "{crash:?}");
    }
}

#[test]
fn a_backtrace_begins_at_the_code_that_panicked() {
    let reason = crash("panic", &setup("obey", Value::Null)).reason;
    let frames: Vec<_> = reason.lines().skip(1).collect();
    assert!(frames.len() > 1 && frames[0].starts_with("  at faulty::"), "{reason}");
}

#[test]
fn an_endless_loop_times_out() {
    let crash =
        crash("loop", &Setup { time: Duration::from_millis(50), ..setup("obey", Value::Null) });
    assert!(crash.timed_out && crash.reason.contains("time limit of 50ms"), "{crash:?}");
}

#[test]
fn the_memory_limit_holds_from_the_start() {
    let tiny = Setup { memory_bytes: 64 << 10, ..setup("obey", Value::Null) };
    let refusal = module("faulty").instantiate(&tiny).unwrap_err();
    assert!(
        matches!(&refusal, Error::Start(reason) if reason.contains("limit of 64 KiB")),
        "{refusal}"
    );
}

#[test]
fn an_error_fails_one_row_and_undoes_its_change() {
    let mut tally = start("faulty/tally", Value::Null);
    let folded = fold(&mut tally, &nothing(), &batch(&["{}", r#"{"do":"error"}"#, "{}"])).unwrap();
    assert_eq!(folded.failures, [Failure { index: 1, message: "asked to fail".into() }]);

    assert!(fold(&mut tally, &folded.accumulators, &batch(&[r#"{"do":"panic"}"#])).is_err());
    let folded = fold(&mut tally, &folded.accumulators, &batch(&["{}"])).unwrap();
    let expected = json!({"key": "k", "windowStart": 0, "windowEnd": 10_000, "count": 3});
    assert_eq!(values(&finish(&mut tally, &folded.accumulators)), [expected]);
}

#[test]
fn deep_json_fails_its_row_and_not_the_call() {
    let outputs =
        transform(&mut start("faulty/obey", Value::Null), &[&"[".repeat(100_000), "1"]).unwrap();
    assert_eq!((outputs.parents, outputs.failures[0].index), (vec![1], 0));
}
