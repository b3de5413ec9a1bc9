//! Records, failures and trials as text. Nothing in them can steer a terminal.

use brooklet_control::types::inspect::{LogLine, Origin, Rejection, Trial};
use brooklet_record::RecordLine;
use brooklet_record::text::shorten;
use brooklet_record::time::Time;

use crate::output::printable;

/// `--json` has the rest.
const SHOWN_BYTES: usize = 2000;

pub(super) fn text(text: &str) -> String {
    match shorten(text, SHOWN_BYTES) {
        shown if shown.len() == text.len() => printable(text),
        shown => format!("{}… ({} bytes)", printable(shown), text.len()),
    }
}

pub(super) fn time(millis: Option<i64>) -> String {
    let Some(millis) = millis else { return "-".into() };
    // Always with three decimals, so that what follows lines up.
    jiff::Timestamp::from_millisecond(millis)
        .map_or_else(|_| Time(millis).to_string(), |instant| format!("{instant:.3}"))
}

/// A record's window, or else its time.
pub(super) fn when(record: &RecordLine) -> String {
    match record.window {
        Some(window) => format!("{} to {}", window.start, window.end),
        None => time(record.time.as_i64()),
    }
}

pub(super) fn record(record: &RecordLine) -> String {
    let headers = match record.headers.is_empty() {
        true => String::new(),
        false => format!("  headers {}", text(&serde_json::json!(record.headers).to_string())),
    };
    let (key, payload) = (text(&record.key_text()), text(&record.payload_text()));
    format!("{}  {key}  {payload}{headers}", when(record))
}

pub(super) fn log_line(line: &LogLine) -> String {
    let (at, level, step) = (time(Some(line.time)), printable(&line.level), printable(&line.step));
    format!("{at}  {level:<5}  {step}  {}", printable(&line.text))
}

/// Such as `step "total" (mine/tally)`.
pub(super) fn place(rejection: &Rejection) -> String {
    let step =
        rejection.step.as_ref().map_or_else(|| "no step".into(), |it| format!("step {it:?}"));
    match &rejection.function {
        Some(function) => format!("{step} ({})", printable(function)),
        None => step,
    }
}

/// The lines to go, indented, under a heading.
pub(super) fn rejection(rejection: &Rejection) -> Vec<String> {
    let mut lines = vec![format!("  {}", text(&rejection.message))];
    lines.extend(rejection.backtrace.iter().map(|frame| format!("    at {}", text(frame))));
    lines.push(format!("  record   {}", record(&rejection.record)));
    lines.extend(
        rejection.partner.iter().map(|it| format!("  partner  {}", text(&it.payload_text()))),
    );
    lines.extend(rejection.truncated_from.map(|bytes| format!("  cut      from {bytes} bytes")));
    lines.extend(rejection.origin.iter().map(|Origin { topic, partition, offset }| {
        format!("  read at  {}, partition {partition}, offset {offset}", printable(topic))
    }));
    lines
}

pub(super) fn outputs(trial: &Trial) -> Vec<String> {
    let line = |output: &RecordLine| {
        format!("  {}  {}", printable(output.sink.as_deref().unwrap_or_default()), record(output))
    };
    let more = more(trial.written, trial.outputs.len());
    trial.outputs.iter().map(line).chain(more).collect()
}

/// The first `most` failures, and why the run stopped if it did.
pub(super) fn failures(trial: &Trial, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for failure in trial.failures.iter().take(most) {
        lines.push(format!("failed at {}", place(failure)));
        lines.extend(rejection(failure));
    }
    lines.extend(more(trial.failed, trial.failures.len().min(most)));
    lines.extend(trial.halted.iter().map(|cause| format!("stopped: {}", text(cause))));
    lines
}

pub(super) fn more(total: u64, shown: usize) -> Option<String> {
    let rest = total.saturating_sub(shown as u64);
    (rest > 0).then(|| format!("  … and {rest} more"))
}

#[cfg(test)]
mod tests {
    use brooklet_record::Record;

    use super::*;

    #[test]
    fn no_part_of_a_failure_reaches_the_terminal_raw() {
        let evil = "\u{1b}[2J\u{9b}\r";
        let line = serde_json::json!({"key": evil, "text": evil, "headers": {evil: evil}});
        let record = RecordLine::from(Record::parse(line.to_string().as_bytes()).unwrap().row());
        let failure = Rejection {
            step: Some(evil.into()),
            function: Some(evil.into()),
            message: evil.into(),
            backtrace: vec![evil.into()],
            origin: Some(Origin { topic: evil.into(), partition: 0, offset: 0 }),
            partner: Some(record.clone()),
            record,
            truncated_from: None,
        };
        let trial =
            Trial { failures: vec![failure], halted: Some(evil.into()), ..Trial::default() };
        let shown = failures(&trial, 1).concat();
        assert_eq!(shown.matches("[2J").count(), 11);
        assert!(!shown.contains(char::is_control), "{shown:?}");
    }
}
