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
use super::parts::{Icon, badge, heading, table, tile};
use crate::access::Viewer;
use crate::api::Problem;
use crate::app::App;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(overview(&visit).await)
}

async fn overview(visit: &Visit) -> Result<Page, Problem> {
    let app = &visit.app;
    let pipelines = status::list(&app.control, Range::ALL).await?;
    let mut members = heartbeat::members(&app.control).await?;
    members.sort_by(|a, b| a.id.cmp(&b.id));
    let controls = html! {
        @if visit.viewer.may_write() { a.button.primary href="/editor" { (Icon::Add) "New pipeline" } }
    };
    let content = html! {
        (heading("Pipelines", html! { "On Kafka at " code { (app.control.cluster.brokers()) } }, controls))
        @if pipelines.is_empty() {
            (first_steps(visit))
        } @else {
            (totals(&pipelines))
            (list(app, &pipelines))
        }
        (nodes(app, &members, &pipelines))
    };
    // It shows in the browser's tab, so that a page left open need not be in front.
    let title = match in_state(&pipelines, PipelineState::Failed) {
        0 => "Pipelines".into(),
        failed => format!("({failed} failed) Pipelines"),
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
                "brooklet deploy trial --server http://" (visit.host)
                @if visit.viewer != Viewer::Anyone { " --token TOKEN" }
            }
            p { "It will appear here as soon as it is deployed." }
        }
    }
}

fn in_state(pipelines: &[PipelineStatus], state: PipelineState) -> usize {
    pipelines.iter().filter(|pipeline| pipeline.state == state).count()
}

fn totals(pipelines: &[PipelineStatus]) -> Markup {
    use PipelineState::{Failed, Finished, Paused, Restoring, Running, Stalled, Starting};
    let running = format!("{} of {}", in_state(pipelines, Running), pipelines.len());
    let others = [Failed, Stalled, Paused, Restoring, Starting, Finished]
        .map(|it| (in_state(pipelines, it), it));
    let others = others.iter().filter(|(number, _)| *number > 0);
    let others: Vec<_> = others.map(|(number, state)| format!("{number} {state}")).collect();
    let others = if others.is_empty() { "none has failed".into() } else { others.join(", ") };
    let read: f64 = pipelines.iter().map(|pipeline| pipeline.rates.read_per_second).sum();
    let written: f64 = pipelines.iter().map(|pipeline| pipeline.rates.written_per_second).sum();
    let lag = pipelines.iter().map(|pipeline| pipeline.lag).sum();
    html! {
        dl.tiles #totals {
            (tile("Running", &running, html! { (others) }, in_state(pipelines, Failed) + in_state(pipelines, Stalled) > 0))
            (tile("In", &rate(read), html! { "records a second" }, false))
            (tile("Out", &rate(written), html! { "records a second" }, false))
            (tile("Lag", &count(lag), html! { "records still to read" }, false))
        }
    }
}

fn list(app: &App, pipelines: &[PipelineStatus]) -> Markup {
    let (period, millis) = PERIODS[0];
    let head = html! {
        th { "Pipeline" }
        th { "State" }
        th.roomy { "Input, last " (period) }
        @for label in ["In / s", "Out / s", "Lag", "Behind", "Late", "Failed", "Revision"] {
            th.number { (label) }
        }
    };
    let rows = html! {
        @for pipeline in pipelines {
            @let (path, counters) = (format!("/pipelines/{}", pipeline.name), pipeline.counters);
            tr id={ "pipeline-" (pipeline.name) } {
                th scope="row" {
                    a href=(path) { (pipeline.name) }
                    @if let Some(why) = pipeline.cause.as_ref().or(pipeline.notices.first()) {
                        p.why.text title=(why) { (why) }
                    }
                }
                td { (badge(pipeline.state)) }
                td.roomy { (charts::trend(&history::leading_to(&app.control, &app.history, pipeline, millis), millis)) }
                td.number { (rate(pipeline.rates.read_per_second)) }
                td.number { (rate(pipeline.rates.written_per_second)) }
                td.number { (count(pipeline.lag)) }
                td.number { (duration(pipeline.lag_seconds)) }
                @for (number, tab) in [(counters.late, "late"), (counters.failed, "dead-letters")] {
                    td.number {
                        @if number == 0 { "0" } @else { a.alarming href={ (path) "/" (tab) } { (count(number)) } }
                    }
                }
                td.number { (pipeline.revision) }
            }
        }
    };
    html! { section.card #pipelines { (table("Pipelines", head, rows)) } }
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
                td.number { (rate(tasks().map(|task| task.rates.read_per_second).sum())) }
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
