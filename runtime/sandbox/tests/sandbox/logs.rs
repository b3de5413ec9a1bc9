use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use brooklet_sandbox::{LOG_TARGET, Setup};
use serde_json::{Value, json};

use crate::harness::{module, setup, transform};

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl io::Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

static CAPTURED: LazyLock<Captured> = LazyLock::new(|| {
    let captured = Captured::default();
    let writer = captured.clone();
    tracing_subscriber::fmt().json().flatten_event(true).with_writer(move || writer.clone()).init();
    captured
});

/// The events that `obey` logs for one payload, as a step of this name.
fn events(step: &str, payload: &Value) -> Vec<Value> {
    LazyLock::force(&CAPTURED);
    let setup = Setup { step: step.into(), ..setup("obey", Value::Null) };
    transform(&mut module("faulty").instantiate(&setup).unwrap(), &[&payload.to_string()]).unwrap();
    let bytes = CAPTURED.0.lock().unwrap();
    let events =
        serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().map(Result::unwrap);
    events.filter(|event| event["step"] == step && event["target"] == LOG_TARGET).collect()
}

#[test]
fn stdout_stderr_and_the_log_become_escaped_events() {
    let events = events("escapes", &json!({"do": "print", "text": "a\u{1b}[2J"}));
    let shown: Vec<_> = events
        .iter()
        .map(|event| json!([event["level"], event["pipeline"], event["message"]]))
        .collect();
    let expected = [("INFO", "stdout"), ("WARN", "stderr"), ("INFO", "log")]
        .map(|(level, stream)| json!([level, "the-pipeline", format!("{stream} a\\u{{1b}}[2J")]));
    assert_eq!(shown, expected);
}

#[test]
fn long_lines_are_cut() {
    let events = events("long", &json!({"do": "print", "text": "x".repeat(100_000)}));
    let lines: Vec<_> = events.iter().map(|event| event["message"].as_str().unwrap()).collect();
    assert_eq!(
        lines.iter().map(|line| (line.len(), line.ends_with('…'))).collect::<Vec<_>>(),
        [(8192, true); 3]
    );
}

#[test]
fn a_flood_is_dropped_and_counted() {
    let events = events("flood", &json!({"do": "print", "times": 1000}));
    let (reports, lines): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| event["dropped"].is_u64());
    let dropped: u64 = reports.iter().map(|report| report["dropped"].as_u64().unwrap()).sum();
    assert!(dropped > 0);
    assert_eq!(lines.len() as u64 + dropped, 3000);
}
