//! `/`: every pipeline at a glance.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use brooklet_catalog::Range;
use maud::{Markup, html};

use super::figures::{count, rate};
use super::frame::{self, badge, table, tile};
use crate::api::types::{PipelineState, PipelineStatus};
use crate::app::App;
use crate::status;

pub(super) async fn page(State(app): State<Arc<App>>) -> Response {
    let pipelines = match status::list(&app, Range::ALL).await {
        Ok(pipelines) => pipelines,
        Err(error) => return frame::trouble(error.into()),
    };
    let content = html! {
        div.heading #heading {
            h1 { "Pipelines" }
            p.meta {
                span { "Node " code { (app.data_dir.node_id) } }
                span { "Kafka at " code { (app.cluster.brokers()) } }
            }
        }
        @if pipelines.is_empty() {
            (first_steps(&app))
        } @else {
            (totals(&pipelines))
            (list(&pipelines))
        }
    };
    frame::page("Pipelines", content).into_response()
}

fn first_steps(app: &App) -> Markup {
    html! {
        section.card.empty #first-steps {
            h2 { "No pipelines yet" }
            p { "A pipeline runs your functions over Kafka topics. Deploy the example to see one:" }
            pre tabindex="0" {
                "brooklet new trial --example sensors\n"
                "brooklet deploy trial --server http://" (app.address)
            }
            p { "It will appear here as soon as it is deployed." }
        }
    }
}

fn totals(pipelines: &[PipelineStatus]) -> Markup {
    let in_state = |state| pipelines.iter().filter(|pipeline| pipeline.state == state).count();
    let failed = in_state(PipelineState::Failed);
    let running = format!("{} of {}", in_state(PipelineState::Running), pipelines.len());
    let read: f64 = pipelines.iter().map(|pipeline| pipeline.rates.read_per_second).sum();
    let written: f64 = pipelines.iter().map(|pipeline| pipeline.rates.written_per_second).sum();
    let lag = pipelines.iter().map(|pipeline| pipeline.lag).sum();
    html! {
        dl.tiles #totals {
            (tile("Running", &running, html! { (failed) " failed" }, failed > 0))
            (tile("In", &rate(read), html! { "records a second" }, false))
            (tile("Out", &rate(written), html! { "records a second" }, false))
            (tile("Lag", &count(lag), html! { "records still to read" }, false))
        }
    }
}

fn list(pipelines: &[PipelineStatus]) -> Markup {
    let head = html! {
        th { "Pipeline" }
        th { "State" }
        @for label in ["In / s", "Out / s", "Lag", "Late", "Failed", "Revision"] {
            th.number { (label) }
        }
    };
    let rows = html! {
        @for pipeline in pipelines {
            tr id={ "pipeline-" (pipeline.name) } {
                th scope="row" { a href={ "/pipelines/" (pipeline.name) } { (pipeline.name) } }
                td title=[&pipeline.cause] { (badge(pipeline.state)) }
                td.number { (rate(pipeline.rates.read_per_second)) }
                td.number { (rate(pipeline.rates.written_per_second)) }
                td.number { (count(pipeline.lag)) }
                @for rejected in [pipeline.counters.late, pipeline.counters.failed] {
                    td.number.alarming[rejected > 0] { (count(rejected)) }
                }
                td.number { (pipeline.revision) }
            }
        }
    };
    html! { section.card #pipelines { (table("Pipelines", head, rows)) } }
}
