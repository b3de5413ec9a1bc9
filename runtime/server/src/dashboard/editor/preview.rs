//! What a deployment would change and give, and the button that makes it.

use axum::extract::Request;
use brooklet_catalog::{Deployment, Revision};
use brooklet_control::blocking::blocking;
use brooklet_control::types::inspect::{ChangePlan, PartFate, Preview, SinkComparison, Trial};
use brooklet_control::{change, deploy, inspect};
use brooklet_record::RecordLine;
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::check::posted;
use crate::api::Problem;
use crate::api::extract::Parameters;
use crate::dashboard::figures::{count, counted};
use crate::dashboard::frame::Visit;
use crate::dashboard::parts::{encoded, failure, nothing, sentence, table};
use crate::dashboard::{diff, graph, records, trial};

const RECORDS_SHOWN: usize = 6;

pub(in crate::dashboard) async fn preview(
    visit: Visit,
    parameters: Parameters,
    request: Request,
) -> Result<Markup, Problem> {
    let app = &visit.app;
    let mut request = posted(&visit, &parameters, request).await?;
    let candidate = deploy::check(&app.control, &request).await?;
    let (plan, deployment) = (candidate.prepared.plan, candidate.deployment);
    // What is previewed is what is deployed, even if a module is uploaded in between.
    let unpinned = deployment.modules.iter().filter(|module| module.written_version.is_none());
    request.pins = unpinned.map(|module| (module.name.clone(), module.version)).collect();
    let (name, action) = (request.name.clone(), action(&request));
    let current = app.control.catalog.pipeline(&name).await?;
    let next = current.as_ref().map_or(1, |current| current.number + 1);
    let changes = blocking(move || current.map(|current| changes(&current, deployment))).await;
    let preview = inspect::preview(&app.control, request, inspect::PREVIEW_RECORDS).await;
    let conflicts = preview.as_ref().map_or(&[][..], |preview| &preview.conflicts);
    Ok(html! {
        @if !conflicts.is_empty() {
            div.alert.warning {
                strong { "This change cannot keep all of the pipeline's state." }
                ul { @for conflict in conflicts { li { (sentence(conflict)) } } }
            }
        }
        section.card { header { h2 { "Preview of revision " (next) } } (graph::draw(&plan.pipeline, None)) }
        @if let Some(plan) = preview.as_ref().ok().and_then(|preview| preview.plan.as_ref()) { (change_plan(plan)) }
        @if let Some(changes) = changes.as_deref().filter(|changes| !changes.is_empty()) {
            section.card #changes { header { h2 { "What changes" } } (diff::show(changes)) }
        }
        @match &preview {
            Ok(preview) => (outcome(preview)),
            Err(problem) => (failure("It could not be tried on recent input.", problem)),
        }
        @if changes.as_deref() == Some("") {
            div.alert { p { "This is what the pipeline already runs, so there is nothing to deploy." } }
        } @else {
            (deploy_button(&name, next, &action, preview.as_ref().ok()))
        }
    })
}

/// The call that deploys it, for a button's `data-action`. It ends ready for one more parameter.
fn action(request: &deploy::Request) -> String {
    let vars = request.vars.iter().map(|(name, value)| ("var", format!("{name}={value}")));
    let pins = request.pins.iter().map(|(name, version)| ("pin", format!("{name}@{version}")));
    let query: String =
        vars.chain(pins).map(|(key, it)| format!("{key}={}&", encoded(&it))).collect();
    format!("PUT /v1/pipelines/{}?{query}", request.name)
}

fn changes(current: &Revision, deployment: Deployment) -> String {
    change::diff(current, &Revision { number: current.number + 1, deployment, ..current.clone() })
}

fn change_plan(plan: &ChangePlan) -> Markup {
    let head = html! { th { "Name" } th { "Kind" } th { "Is" } th { "Which means" } };
    let rows = html! {
        @for part in &plan.parts {
            @let [kind, name, fate, meaning] = part.words();
            tr {
                th scope="row" { (name) }
                td.muted { (kind) }
                td { span.tag.warning[part.fate == PartFate::Dropped].accent[part.fate == PartFate::New] { (fate) } }
                td.prose { (sentence(&meaning)) }
            }
        }
    };
    html! {
        section.card #plan {
            header { h2 { "What becomes of its state" } }
            (table("What becomes of its state", head, rows))
            footer { p.meta { span { "Tasks:" } @for stage in &plan.stages { span { code { (stage.stage) } " " (stage.change()) } } } }
        }
    }
}

fn deploy_button(name: &str, number: u64, action: &str, preview: Option<&Preview>) -> Markup {
    let (done, then) = (format!("Deployed {name}."), format!("/pipelines/{name}"));
    let dropped = preview.map_or(&[][..], |preview| &preview.drop_state);
    let moves = preview.and_then(|preview| preview.plan.as_ref()).map(|plan| plan.moves);
    html! {
        @if preview.is_none_or(|preview| preview.conflicts.is_empty()) {
            div.card.padded.row {
                button.primary #deploy data-action={ (action) "reset=false" } data-body="#text"
                    data-done=(done) data-then=(then) { "Deploy revision " (number) }
                @match moves {
                    Some(true) => span.muted { "Its state is moved, and its output pauses meanwhile." },
                    Some(false) => span.muted { "It is swapped in between two transactions, and keeps the state." },
                    None => {},
                }
            }
        } @else if !dropped.is_empty() {
            div.card.padded.row {
                button.danger #deploy data-action={ (action) "drop_state=" (dropped.join("&drop_state=")) } data-body="#text"
                    data-ask={ "Drop the state of " (dropped.join(", ")) " and deploy?" }
                    data-consequence="That state is thrown away for good. All other state is kept, and no input is read again."
                    data-fields="name" data-name=(name) data-done=(done) data-then=(then) { "Drop state and deploy" }
                span.muted { "All other state is kept." }
            }
        } @else {
            div.card.padded.row {
                button.danger #deploy data-action={ (action) "reset=true" } data-body="#text"
                    data-ask={ "Reset " (name) " and deploy?" }
                    data-consequence="All of its state is cleared, and its input is read again. What it has written stays, so its sinks may get those results a second time."
                    data-fields="force name" data-name=(name) data-done=(done) data-then=(then) { "Reset and deploy" }
                span.muted { "It cannot keep the state, so it reads its input again." }
            }
        }
    }
}

fn outcome(preview: &Preview) -> Markup {
    let candidate = &preview.candidate;
    let outputs = &candidate.outputs[..candidate.outputs.len().min(RECORDS_SHOWN)];
    let differing: Vec<_> = preview.sinks.iter().filter(|it| !it.differences.is_empty()).collect();
    html! {
        section.card #outcome {
            header {
                h2 { "What it gives" }
                p.meta {
                    span { "On " (counted(preview.input_records, "recent record")) }
                    @if preview.state_entries > 0 { span { "With a copy of the state" } }
                    @if preview.partial { span.tag.warning { "partial" } }
                }
            }
            @if preview.input_records == 0 {
                (nothing("There is no input to try it on", html! {
                    "Its sources' topics are empty. You can deploy it now, and send records afterwards."
                }))
            } @else {
                (totals(preview))
            }
            @if !preview.notes.is_empty() { footer { @for note in &preview.notes { p { (sentence(note)) } } } }
        }
        @if candidate.failed > 0 || candidate.halted.is_some() {
            div.alert.failed { strong { "Records would fail." } (trial::failures(candidate)) }
        }
        @for sink in &differing { (differences(sink)) }
        @if differing.is_empty() && !outputs.is_empty() {
            section.card #outputs {
                header {
                    h2 { "Its first results" }
                    @if !preview.sinks.is_empty() { span.tag.good { "all the same as now" } }
                }
                (records::list("Its first results", outputs))
            }
        }
        (trial::logs(candidate))
    }
}

fn totals(preview: &Preview) -> Markup {
    let head = html! {
        th { "Revision" }
        @for label in ["Written", "Late", "Failed"] { th.number { (label) } }
    };
    let row = |label: &str, trial: &Trial| {
        html! {
            tr {
                th scope="row" { (label) }
                td.number { (count(trial.written)) }
                @for number in [trial.late, trial.failed] { td.number.alarming[number > 0] { (count(number)) } }
            }
        }
    };
    let rows = html! {
        @if let Some(current) = &preview.current { (row("Running now", current)) }
        (row("This one", &preview.candidate))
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
