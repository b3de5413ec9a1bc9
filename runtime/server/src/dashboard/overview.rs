//! `/`: every pipeline and node at a glance.

use axum::response::Response;
use brooklet_catalog::Range;
use brooklet_control::heartbeat::{self, Member};
use brooklet_control::status;
use brooklet_control::types::{PipelineState, PipelineStatus};
use maud::{Markup, html};

use super::charts::{self, PERIODS};
use super::figures::{count, counted, duration, now, rate};
use super::frame::{Pace, Page, Visit};
use super::history;
use super::parts::{Icon, badge, heading, known, table, tile};
use super::records::cut;
use crate::access::Viewer;
use crate::api::Problem;
use crate::app::App;

const FIGURES: [&str; 7] = ["In / s", "Out / s", "Lag", "Behind", "Late", "Failed", "Revision"];
const REASON_BYTES: usize = 2000;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(overview(&visit).await)
}

async fn overview(visit: &Visit) -> Result<Page, Problem> {
    let app = &visit.app;
    let mut pipelines = status::list_for(&app.control, &visit.caller, Range::ALL).await?;
    pipelines.sort_by_key(|it| (it.state != PipelineState::Failed, !it.is_in_trouble()));
    let mut members = heartbeat::members(&app.control).await?;
    members.sort_by(|a, b| a.id.cmp(&b.id));
    let controls = html! {
        @if visit.viewer.may_write() { a.button.primary href="/editor" { (Icon::Add) "New pipeline" } }
    };
    let content = html! {
        (heading("Pipelines", html! { "On Kafka at " code { (app.control.cluster.brokers()) } }, controls))
        @if pipelines.is_empty() {
            (first_steps(visit))
        } @else if pipelines[0].is_in_trouble() {
            (list(visit, &pipelines))
            (totals(&pipelines))
        } @else {
            (totals(&pipelines))
            (list(visit, &pipelines))
        }
        (nodes(app, &members, &pipelines))
    };
    // It shows in the browser's tab, so that a page left open need not be in front.
    let title = match counts_of(&pipelines, &[PipelineState::Failed, PipelineState::Stalled]) {
        Some(counts) => format!("({counts}) Pipelines"),
        None => "Pipelines".into(),
    };
    Ok(Page::new(&title, Pace::Quick, content))
}

fn first_steps(visit: &Visit) -> Markup {
    html! {
        section.card.empty #first-steps {
            h2 { "No pipelines yet" }
            p {
                "A pipeline runs your functions over Kafka topics. "
                @if visit.viewer.may_write() {
                    a href="/editor" { "Start from an example in the editor" } ", or deploy"
                } @else { "Deploy" }
                " one from a terminal:"
            }
            pre tabindex="0" {
                "brooklet new trial --example sensors\n"
                "brooklet deploy trial --server " (visit.app.control.scheme()) "://" (visit.host)
                @if visit.viewer != Viewer::Anyone { " --token TOKEN" }
            }
            p { "It will appear here as soon as it is deployed." }
        }
    }
}

fn in_state(pipelines: &[PipelineStatus], state: PipelineState) -> usize {
    pipelines.iter().filter(|pipeline| pipeline.state == state).count()
}

/// Such as `1 failed, 2 paused`. None if no pipeline is in one of these states.
fn counts_of(pipelines: &[PipelineStatus], states: &[PipelineState]) -> Option<String> {
    let counts = states.iter().map(|state| (in_state(pipelines, *state), state));
    let counts = Vec::from_iter(
        counts.filter(|it| it.0 > 0).map(|(number, state)| format!("{number} {state}")),
    );
    (!counts.is_empty()).then(|| counts.join(", "))
}

fn totals(pipelines: &[PipelineStatus]) -> Markup {
    use PipelineState::{Failed, Finished, Moving, Paused, Restoring, Running, Stalled, Starting};
    let running = format!("{} of {}", in_state(pipelines, Running), pipelines.len());
    let others =
        counts_of(pipelines, &[Failed, Stalled, Paused, Moving, Restoring, Starting, Finished]);
    let total = |label,
                 unit,
                 figure: fn(&PipelineStatus) -> Option<f64>,
                 show: fn(f64) -> String| {
        let unknown = pipelines.iter().filter(|it| figure(it).is_none()).count() as u64;
        let sum = pipelines.iter().filter_map(figure).reduce(|a, b| a + b);
        let note = html! { (unit) @if unknown > 0 && sum.is_some() { ", without " (counted(unknown, "unknown pipeline")) } };
        tile(label, known(sum, show), note, false)
    };
    html! {
        dl.tiles #totals {
            (tile("Running", running, html! { (others.as_deref().unwrap_or("none has failed")) }, pipelines.iter().any(PipelineStatus::is_in_trouble)))
            (total("In", "records a second", |it| Some(it.rates?.read_per_second), rate))
            (total("Out", "records a second", |it| Some(it.rates?.written_per_second), rate))
            (total("Lag", "records still to read", |it| Some(it.lag? as f64), |lag| count(lag as u64)))
        }
    }
}

fn list(visit: &Visit, pipelines: &[PipelineStatus]) -> Markup {
    let head = html! {
        th { "Pipeline" }
        th { "State" }
        th.roomy { "Input, last " (PERIODS[0].0) }
        @for label in FIGURES { th.number { (label) } }
    };
    let rows = html! { @for pipeline in pipelines { (row(visit, pipeline)) } };
    html! { section.card #pipelines { (table("Pipelines", head, rows)) } }
}

fn row(visit: &Visit, pipeline: &PipelineStatus) -> Markup {
    let app = &visit.app;
    let PipelineStatus { name, rates, counters, .. } = pipeline;
    let (path, millis) = (format!("/pipelines/{name}"), PERIODS[0].1);
    let rejected = |number: Option<u64>, tab| match number {
        Some(number @ 1..) => {
            html! { a.alarming href=[visit.caller.sees_records().then(|| format!("{path}/{tab}"))] { (count(number)) } }
        }
        _ => known(number, count),
    };
    let figures = [
        known(rates.map(|it| it.read_per_second), rate),
        known(rates.map(|it| it.written_per_second), rate),
        known(pipeline.lag, count),
        known(pipeline.lag_seconds, duration),
        rejected(counters.map(|it| it.late), "late"),
        match pipeline.failed_step {
            Some(_) => html! { a.alarming href=(path) { "halted" } },
            None => rejected(counters.map(|it| it.failed), "dead-letters"),
        },
        html! { (pipeline.revision) },
    ];
    html! {
        tr.troubled[pipeline.is_in_trouble()] id={ "pipeline-" (name) } {
            th scope="row" {
                a href=(path) { (name) }
                @for why in pipeline.cause.iter().chain(&pipeline.notices) {
                    // A guest's backtrace is for the pipeline's own page.
                    p.why { (cut(why.split("\n  at ").next().unwrap_or_default(), REASON_BYTES)) }
                }
            }
            td.state { (badge(pipeline.state)) }
            td.roomy { (charts::trend(&history::leading_to(&app.control, &app.history, pipeline, millis), millis)) }
            @for (label, figure) in FIGURES.iter().zip(figures) { td.number data-label=(label) { (figure) } }
        }
    }
}

fn nodes(app: &App, members: &[Member], pipelines: &[PipelineStatus]) -> Markup {
    let head = html! {
        th { "Node" }
        th { "Address" }
        th { "Version" }
        @for label in ["Up for", "Tasks", "In / s"] { th.number { (label) } }
    };
    let rows = html! {
        @for member in members {
            @let tasks = || pipelines.iter().flat_map(|it| &it.tasks).filter(|it| it.node == member.id);
            tr {
                th scope="row" {
                    code { (member.id) }
                    @if member.id == app.control.data_dir.node_id { " " span.tag { "this node" } }
                }
                td { (member.address) }
                td { (member.version) }
                td.number { (duration(((now() - member.started_at).max(0) / 1000) as f64)) }
                td.number { (count(tasks().count() as u64)) }
                td.number { (rate(tasks().fold(0.0, |sum, task| sum + task.rates.read_per_second))) }
            }
        }
    };
    html! {
        section.card #nodes {
            header { h2 { "Nodes" } p.meta { (counted(members.len() as u64, "live node")) } }
            (table("Nodes", head, rows))
        }
    }
}
