//! `/pipelines/{name}`: how one pipeline is doing, and what it gives.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use brooklet_engine::definition::check_name;
use maud::{Markup, html};

use super::figures::{count, instant, rate};
use super::frame::{self, badge, table, tile};
use super::{latest, results, waiting};
use crate::api::Problem;
use crate::api::types::{PipelineState, PipelineStatus};
use crate::app::App;
use crate::status;

pub(super) async fn page(
    State(app): State<Arc<App>>,
    name: Result<Path<String>, PathRejection>,
) -> Response {
    let name = name.map(|Path(name)| name).unwrap_or_default();
    match content(&app, &name).await {
        Ok(Some(content)) => frame::page(&name, content).into_response(),
        Ok(None) => {
            (StatusCode::NOT_FOUND, frame::page("Not found", absent(&name))).into_response()
        }
        Err(problem) => frame::trouble(problem),
    }
}

fn absent(name: &str) -> Markup {
    html! {
        section.card.empty #absent {
            h1 { "No such pipeline" }
            p {
                "There is no pipeline called " code { (name) } ". If you deploy one with "
                code { "brooklet deploy" } ", it will appear here."
            }
            p { a href="/" { "See all pipelines" } }
        }
    }
}

async fn content(app: &Arc<App>, name: &str) -> Result<Option<Markup>, Problem> {
    if check_name(name).is_err() {
        return Ok(None);
    }
    let Some(revision) = app.catalog.pipeline(name).await? else { return Ok(None) };
    let topics = revision.deployment.sinks.iter().map(|(_, topic)| topic.as_str()).collect();
    let latest = latest::of_topics(app, topics).await;
    let status = status::of_revision(app, &revision).await?;
    let plan = app.runners.plan(name, revision.id);
    Ok(Some(html! {
        (heading(&status))
        (alerts(&status))
        (figures(&status))
        @if let Some(plan) = &plan {
            (waiting::section(plan, &revision.deployment, &status))
        }
        @for (sink, latest) in status.sinks.iter().zip(&latest) {
            (results::section(sink, latest.as_deref(), &status, plan.as_deref(), app.cluster.brokers()))
        }
        (tasks(&status))
    }))
}

fn heading(status: &PipelineStatus) -> Markup {
    html! {
        div.heading #heading {
            p.crumbs { a href="/" { "Pipelines" } " /" }
            div.title { h1 { (status.name) } (badge(status.state)) }
            p.meta {
                span { "Revision " (status.revision) }
                span { "Deployed " (instant(status.deployed_at / 1000 * 1000)) " UTC" }
                @for module in &status.modules { span { code { (module) } } }
            }
        }
    }
}

fn alerts(status: &PipelineStatus) -> Markup {
    html! {
        div.alerts #alerts {
            @match (&status.cause, status.state) {
                (Some(cause), PipelineState::Failed) => div.alert.failed {
                    strong { "This pipeline has stopped." }
                    p.cause { (cause) }
                    p { "Mend the cause and deploy the change with " code { "brooklet deploy" } "." }
                },
                (Some(cause), _) => div.alert { strong { "Not running yet: " } (cause) "." },
                (None, _) => {},
            }
            @for notice in &status.notices { div.alert.warning { (notice) } }
        }
    }
}

fn figures(status: &PipelineStatus) -> Markup {
    let PipelineStatus { rates, counters, .. } = status;
    let a_second = |total| html! { "a second · " (count(total)) " in all" };
    let kept_in = |topic: &str| {
        html! { "see " a href={ "/v1/topics/" (topic) "/records" } { (topic) } }
    };
    html! {
        dl.tiles #figures {
            (tile("In", &rate(rates.read_per_second), a_second(counters.read), false))
            (tile("Out", &rate(rates.written_per_second), a_second(counters.written), false))
            (tile("Lag", &count(status.lag), html! { "records still to read" }, false))
            (tile("Late", &count(counters.late), kept_in(&status.late_topic), counters.late > 0))
            (tile("Failed", &count(counters.failed), kept_in(&status.dead_letter_topic), counters.failed > 0))
        }
    }
}

fn tasks(status: &PipelineStatus) -> Markup {
    let head = html! {
        th { "Stage" }
        th.number { "Task" }
        th { "Node" }
        th { "State" }
        @for label in ["In / s", "Out / s", "Lag"] { th.number { (label) } }
        th { "Watermark (UTC)" }
    };
    let rows = html! {
        @for task in &status.tasks {
            tr {
                th scope="row" { (task.stage) }
                td.number { (task.task) }
                td { code { (task.node) } }
                td {
                    @match (status.state, task.restore_remaining) {
                        (PipelineState::Failed, _) => "stopped",
                        (_, Some(left)) => { "restoring, " (count(left)) " to go" },
                        (_, None) => "running",
                    }
                }
                td.number { (rate(task.rates.read_per_second)) }
                td.number { (rate(task.rates.written_per_second)) }
                td.number { (count(task.lag)) }
                td title=[&task.held_by] { (task.watermark.map_or_else(|| "–".into(), instant)) }
            }
        }
    };
    html! {
        section.card #tasks {
            header { h2 { "Tasks" } }
            @if status.tasks.is_empty() {
                p.nothing { "No node is running a task of this revision." }
            } @else {
                (table("Tasks", head, rows))
            }
        }
    }
}
