//! What a step holds for a key.

use brooklet_control::types::inspect::{StateEntry, StateKind, StepState};
use brooklet_control::{inspect, plans};
use brooklet_engine::inspect::stateful_steps;
use maud::{Markup, html};

use super::subject::{Subject, step_options};
use crate::api::Problem;
use crate::dashboard::figures::{duration, instant};
use crate::dashboard::parts::{encoded, failure, nothing, table, warnings};
use crate::dashboard::records;

const ENTRIES: usize = 100;

pub(super) async fn tab(subject: &Subject<'_>) -> Result<Markup, Problem> {
    let app = &subject.visit.app;
    let plan = match &subject.plan {
        Some(plan) => plan.clone(),
        None => plans::at_hand(&app.control, &subject.revision).await?,
    };
    let steps = stateful_steps(&plan);
    let Some(step) = subject.chosen_step(&steps).or(steps.first().copied()) else {
        let advice = html! { "Aggregates, joins, tables and processes keep state, and it has none of them." };
        return Ok(
            html! { section.card #state { (nothing("This pipeline keeps no state", advice)) } },
        );
    };
    let key = subject.visit.parameter("key");
    let state =
        inspect::state(&app.control, subject.name(), step, key.map(str::as_bytes), ENTRIES).await;
    Ok(html! {
        form.card.padded.fields #look-up data-instant aria-label="Look up a key" {
            label { "Step" select name="step" { (step_options(&steps, Some(step))) } }
            label.wide {
                "Key"
                input type="search" name="key" data-keep value=[key] autocomplete="off" placeholder="Empty for the first keys";
            }
            button.primary { "Look up" }
        }
        @match state {
            Ok(state) => { (warnings(&state.unanswered)) (entries(&state, key.is_some())) },
            Err(problem) => (failure("The state cannot be read just now.", &problem)),
        }
    })
}

fn entries(state: &StepState, is_of_key: bool) -> Markup {
    let has_times = state.entries.iter().any(|entry| records::when(&entry.record) != "–");
    let has_ends = state.entries.iter().any(|entry| entry.due_at.is_some());
    let head = html! {
        th { "Key" }
        th { "Kind" }
        @if has_times { th { "Window or time (UTC)" } }
        th { "Value" }
        @if has_ends { th { "Due" } }
        th.number { "Task" }
    };
    let rows = html! {
        @for entry in &state.entries {
            @let record = &entry.record;
            tr {
                td.text {
                    @match record.key.as_str().filter(|key| !is_of_key && key.len() < 1000) {
                        Some(key) => a href={ "?step=" (state.step) "&key=" (encoded(key)) } { (records::key(record)) },
                        None => (records::key(record)),
                    }
                }
                td {
                    span.tag.accent { (entry.kind.name()) }
                    @if let Some(side) = &entry.side { " " span.tag { (side) " side" } }
                    @if let Some(input) = &entry.input { span.muted { " from " (input) } }
                }
                @if has_times { td.when { (records::when(record)) } }
                td.payload { @if entry.kind.has_payload() { (records::payload(record)) } }
                @if has_ends { td.muted { (wait(state, entry)) } }
                td.number { (entry.task) }
            }
        }
    };
    html! {
        section.card #state {
            header {
                h2 { "State of " (state.step) }
                p.meta {
                    @if state.kept_by != state.step { span { "Kept by " (state.kept_by) } }
                    span { "As of the last commit" }
                }
            }
            @match (state.entries.is_empty(), is_of_key) {
                (false, _) => (table("State", head, rows)),
                _ if !state.unanswered.is_empty() => (nothing("What it holds is not known", html! {
                    @if state.tasks.is_empty() { "No task has answered." } @else { "The tasks that answered hold nothing, and others have not answered." }
                })),
                (true, true) => (nothing("Nothing is held for this key", html! {
                    "A key is its exact text, with no quotes. A window's state goes when it closes."
                })),
                (true, false) => (nothing("Nothing is held yet", html! {
                    "State appears as records reach this step. A window's state goes when it closes."
                })),
            }
            @if state.truncated {
                footer { "These are only the first entries." @if !is_of_key { " Look up a key to see its own." } }
            } @else if let ([task], true) = (state.tasks.as_slice(), has_ends) {
                @if let Some(held_by) = &task.held_by { footer { "The watermark is held back by " (held_by) "." } }
            }
        }
    }
}

/// When an entry closes, fires or is forgotten.
fn wait(state: &StepState, entry: &StateEntry) -> Markup {
    let Some(due_at) = entry.due_at else { return html! { "–" } };
    let task =
        state.tasks.iter().find(|task| (&task.stage, task.task) == (&entry.stage, entry.task));
    let is_own_clock = |other: &StateEntry| other.kind == StateKind::KeyClock;
    html! {
        @match task.and_then(|task| task.watermark) {
            _ if entry.kind == StateKind::WallTimer => { "when the wall clock reaches " (instant(due_at)) },
            _ if state.entries.iter().any(is_own_clock) => { "when its own clock reaches " (instant(due_at)) },
            Some(watermark) => span title={ "From " (instant(watermark)) " to " (instant(due_at)) " UTC" } {
                "when the watermark has moved " (duration(due_at.saturating_sub(watermark).max(0) as f64 / 1000.0))
            },
            None => { "when the watermark reaches " (instant(due_at)) },
        }
    }
}
