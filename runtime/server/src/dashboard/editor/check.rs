//! The checks of a deployment, on a file that is being written.

use axum::extract::Request;
use brooklet_control::blocking::blocking;
use brooklet_control::change::revise::Candidate;
use brooklet_control::plans::pinned_modules;
use brooklet_control::types::LineError;
use brooklet_control::{ErrorKind, Tags, change, deploy};
use brooklet_plan::definition::{Draft, check_name};
use maud::{Markup, html};

use crate::api::Problem;
use crate::api::extract::Parameters;
use crate::api::pipelines::read_request;
use crate::dashboard::diff;
use crate::dashboard::figures::counted;
use crate::dashboard::frame::Visit;
use crate::dashboard::parts::{nothing, sentence};

/// What the editor posted. A new pipeline is called what its file calls it, and must replace none.
/// An edit holds only for the revision that it began from.
pub(super) async fn posted(
    visit: &Visit,
    parameters: &Parameters,
    request: Request,
) -> Result<deploy::Request, Problem> {
    let name = visit.parameter("pipeline").unwrap_or_default();
    let mut request =
        read_request(visit.caller.clone(), name.into(), parameters, request, 0).await?;
    if name.is_empty() {
        let (text, syntax, vars) = (request.text.clone(), request.syntax, request.vars.clone());
        request.name = blocking(move || Draft::read(&text, syntax, &vars).pipeline.name).await;
        request.precondition.must_not_match = Some(Tags::Any);
    } else {
        check_name(name).map_err(Problem::bad_request)?;
        request.precondition.must_match =
            visit.parameter("base").map(|it| Tags::OneOf(vec![it.into()]));
    }
    Ok(request)
}

/// Mistakes in the file are what was asked for, and so are not an error of the request.
pub(in crate::dashboard) async fn check(
    visit: Visit,
    parameters: Parameters,
    request: Request,
) -> Result<Markup, Problem> {
    let request = posted(&visit, &parameters, request).await?;
    match deploy::check(&visit.app.control, &request).await {
        Ok(candidate) => Ok(passed(&candidate)),
        Err(problem) if problem.kind == ErrorKind::Stale => overtaken(&visit, &request).await,
        Err(problem) if problem.particulars.errors.is_empty() => Err(problem.into()),
        Err(problem) => Ok(mistakes(&problem.particulars.errors)),
    }
}

/// Someone else has deployed under this name.
async fn overtaken(visit: &Visit, request: &deploy::Request) -> Result<Markup, Problem> {
    let (catalog, name) = (&visit.app.control.catalog, &request.name);
    if visit.parameter("pipeline").is_none() {
        let message =
            format!("there is already a pipeline {name:?}; choose another name, or edit that one");
        return Ok(mistakes(&[LineError {
            line: deploy::line_of_key(&request.text, "name"),
            message,
        }]));
    }
    let Some(current) = catalog.pipeline(name).await? else {
        let advice = html! { "To deploy your text again, paste it into a " a href="/editor" { "new pipeline" } "." };
        return Ok(nothing("This pipeline has been deleted", advice));
    };
    let base = visit.parameter("base").and_then(|it| it.parse().ok()).unwrap_or(0);
    let (number, base) = (current.number, catalog.revision(name, base).await?);
    let changes = blocking(move || base.map(|base| change::diff(&base, &current))).await;
    Ok(html! {
        div.padded #overtaken {
            div.alert.warning {
                p { strong { "Revision " (number) " has been deployed since you began. " } "Deploying your text would undo what it changed, unless you take that in." }
                div.row {
                    button #rebase type="button" data-revision=(number) { "Go on with my text" }
                    button.discard type="button" { "Start from revision " (number) }
                }
            }
        }
        @if let Some(changes) = changes.filter(|it| !it.is_empty()) { (diff::show(&changes)) }
    })
}

fn mistakes(errors: &[LineError]) -> Markup {
    html! {
        div.padded { div.alert.failed { strong { (counted(errors.len() as u64, "mistake")) " to mend" } } }
        ol.items.mistakes {
            @for error in errors {
                li data-line=(error.line) data-message=(error.message) {
                    button type="button" { "Line " (error.line) }
                    p { (sentence(&error.message)) }
                }
            }
        }
    }
}

fn passed(candidate: &Candidate) -> Markup {
    let plan = &candidate.prepared.plan;
    let file = &plan.pipeline;
    let parts =
        [(file.sources.len(), "source"), (file.steps.len(), "step"), (file.sinks.len(), "sink")];
    let parts = parts.map(|(number, noun)| counted(number as u64, noun)).join(", ");
    let running = candidate.follows.as_ref().map(|current| pinned_modules(&current.deployment));
    let modules = pinned_modules(&candidate.deployment);
    html! {
        div.stack.padded data-passed {
            div.alert.good { p { strong { "No mistakes. " } (parts) ", in " (counted(plan.stages.len() as u64, "stage")) "." } }
            @if !modules.is_empty() {
                div {
                    p.caption { "Modules that it would pin" }
                    @for module in &modules {
                        p {
                            code { (module) }
                            @if running.as_ref().is_some_and(|it| !it.contains(module)) { " " span.tag.accent { "changed" } }
                        }
                    }
                }
            }
        }
    }
}
