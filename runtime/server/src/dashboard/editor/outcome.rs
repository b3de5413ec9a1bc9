//! What a preview's runs gave.

use brooklet_control::types::inspect::{Preview, Runs, SinkComparison, Trial};
use brooklet_record::RecordLine;
use maud::{Markup, html};
use serde_json::{Map, Value};

use crate::dashboard::figures::{count, counted};
use crate::dashboard::parts::{nothing, sentence, table};
use crate::dashboard::{records, trial};

const RECORDS_SHOWN: usize = 6;

pub(super) fn show(preview: &Preview) -> Markup {
    let recent = &preview.recent();
    html! {
        div.stack #recent {
            section.card #outcome {
                header {
                    h2 { "What it gives on recent input" }
                    p.meta {
                        span { (counted(recent.input_records, "record")) ", from empty state" }
                        @if preview.partial { span.tag.warning { "partial" } }
                    }
                }
                @if recent.input_records == 0 {
                    (nothing("There is no input to try it on", html! { "You can deploy it now, and send records afterwards." }))
                } @else {
                    (totals(recent))
                }
                @if !preview.notes.is_empty() { footer { @for note in &preview.notes { p { (sentence(note)) } } } }
            }
            (particulars(recent))
        }
        @if let Some(onward) = preview.onward.as_ref().filter(|it| preview.state_entries + it.input_records > 0) {
            div.stack #onward {
                section.card {
                    header {
                        h2 { "What it gives from where the pipeline is" }
                        p.meta { "A copy of the state, and " (counted(onward.input_records, "unread record")) }
                    }
                    (totals(onward))
                    footer { "Open windows are closed, and totals are given as they stand." }
                }
                (particulars(onward))
            }
        }
    }
}

fn particulars(runs: &Runs) -> Markup {
    let candidate = &runs.candidate;
    let outputs = &candidate.outputs[..candidate.outputs.len().min(RECORDS_SHOWN)];
    let differing: Vec<_> = runs.sinks.iter().filter(|it| !it.differences.is_empty()).collect();
    html! {
        @if let Some(current) = runs.current.as_ref().filter(|it| it.halted.is_some()) {
            div.alert.warning { strong { "The current revision halts on these records." } (trial::failures(current)) }
        }
        @if candidate.halted.is_some() {
            div.alert.failed { strong { "This revision would halt." } (trial::failures(candidate)) }
        } @else if candidate.failed > 0 {
            div.alert.failed { strong { "Records would fail." } (trial::failures(candidate)) }
        }
        @for sink in &differing { (differences(sink)) }
        @if differing.is_empty() && !outputs.is_empty() {
            section.card.outputs {
                header {
                    h2 { "Its first results" }
                    @if !runs.sinks.is_empty() { span.tag.good { "all the same as now" } }
                }
                (records::list("Its first results", outputs))
            }
        }
        (trial::logs(candidate))
    }
}

fn totals(runs: &Runs) -> Markup {
    let head = html! {
        th { "Revision" }
        @for label in ["Written", "Late", "Failed"] { th.number { (label) } }
    };
    let row = |label: &str, trial: &Trial| {
        html! {
            tr {
                th scope="row" { (label) }
                td.number { (count(trial.written)) }
                td.number.alarming[trial.late > 0] { (count(trial.late)) }
                td.number.alarming[trial.failed > 0] {
                    @if trial.halted.is_some() { span.tag.bad { "halts" } } @else { (count(trial.failed)) }
                }
            }
        }
    };
    let rows = html! {
        @if let Some(current) = &runs.current { (row("Running now", current)) }
        (row("This one", &runs.candidate))
    };
    table("Totals", head, rows)
}

/// Of two JSON objects, only the fields that differ. Anything else is shown whole.
fn apart_from(record: &RecordLine, other: Option<&RecordLine>) -> Markup {
    let fields = |record: &RecordLine| {
        serde_json::from_str::<Map<String, Value>>(record.value.as_ref()?.get()).ok()
    };
    let (Some(mut own), Some(others)) = (fields(record), other.and_then(fields)) else {
        return records::payload(record);
    };
    let all = own.len();
    own.retain(|name, value| others.get(name) != Some(value));
    if own.is_empty() || own.len() == all {
        return records::payload(record);
    }
    let changed: Vec<_> = own.iter().map(|(name, value)| format!("{name:?}:{value}")).collect();
    records::breakable(&format!("{{… {}}}", changed.join(",")))
}

fn differences(sink: &SinkComparison) -> Markup {
    let label = format!("Differences in {}", sink.sink);
    let head = html! { th { "Time (UTC)" } th { "Key" } th { "Running now" } th { "This one" } };
    let cell = |record: &Option<RecordLine>, other: &Option<RecordLine>, class: &str| {
        html! {
            @match record {
                Some(record) => td class={ "payload " (class) } { (apart_from(record, other.as_ref())) },
                None => td.remark { "nothing" },
            }
        }
    };
    let rows = html! {
        @for difference in sink.differences.iter().take(RECORDS_SHOWN) {
            @if let Some(record) = difference.candidate.as_ref().or(difference.current.as_ref()) {
                tr {
                    td.when { (records::when(record)) }
                    td.text { (records::key(record)) }
                    (cell(&difference.current, &difference.candidate, "removed"))
                    (cell(&difference.candidate, &difference.current, "added"))
                }
            }
        }
    };
    let counts = [
        (sink.same, "the same"),
        (sink.changed, "changed"),
        (sink.added, "added"),
        (sink.removed, "removed"),
    ];
    html! {
        section.card.differences {
            header {
                h2 { (label) }
                p.meta { @for (number, word) in counts { span { (count(number)) " " (word) } } }
            }
            (table(&label, head, rows))
        }
    }
}
