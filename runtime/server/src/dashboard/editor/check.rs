//! The checks of a deployment, on a file that is being written.

use axum::extract::Request;
use brooklet_catalog::Revision;
use brooklet_control::blocking::blocking;
use brooklet_control::change::revise::Candidate;
use brooklet_control::deploy;
use brooklet_control::plans::pinned_modules;
use brooklet_control::types::LineError;
use brooklet_plan::definition::{Draft, check_name};
use maud::{Markup, html};

use crate::api::Problem;
use crate::api::extract::Parameters;
use crate::api::pipelines::read_request;
use crate::dashboard::figures::counted;
use crate::dashboard::frame::Visit;
use crate::dashboard::parts::sentence;

/// What the editor posted. A new pipeline is called what its file calls it.
pub(super) async fn posted(
    visit: &Visit,
    parameters: &Parameters,
    request: Request,
) -> Result<deploy::Request, Problem> {
    let name = visit.parameter("pipeline").unwrap_or_default();
    let mut request = read_request(name.into(), parameters, request).await?;
    if name.is_empty() {
        let (text, syntax, vars) = (request.text.clone(), request.syntax, request.vars.clone());
        request.name = blocking(move || Draft::read(&text, syntax, &vars).pipeline.name).await;
    } else {
        check_name(name).map_err(Problem::bad_request)?;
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
        Ok(candidate) => {
            let current = visit.app.control.catalog.pipeline(&request.name).await?;
            Ok(passed(&candidate, current.as_ref(), visit.parameter("pipeline").is_none()))
        }
        Err(problem) if problem.errors.is_empty() => Err(problem.into()),
        Err(problem) => Ok(mistakes(&problem.errors)),
    }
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

fn passed(candidate: &Candidate, current: Option<&Revision>, is_meant_as_new: bool) -> Markup {
    let plan = &candidate.prepared.plan;
    let file = &plan.pipeline;
    let parts =
        [(file.sources.len(), "source"), (file.steps.len(), "step"), (file.sinks.len(), "sink")];
    let parts = parts.map(|(number, noun)| counted(number as u64, noun)).join(", ");
    let running = current.map(|current| pinned_modules(&current.deployment));
    let modules = pinned_modules(&candidate.deployment);
    html! {
        div.stack.padded data-passed {
            div.alert.good { p { strong { "No mistakes. " } (parts) ", in " (counted(plan.stages.len() as u64, "stage")) "." } }
            @if let Some(current) = current.filter(|_| is_meant_as_new) {
                div.alert.warning {
                    p {
                        "There is already a pipeline called " a href={ "/pipelines/" (file.name) } { (file.name) }
                        ". This would replace its revision " (current.number) "; for a new one, change "
                        code { "name" } "."
                    }
                }
            }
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
