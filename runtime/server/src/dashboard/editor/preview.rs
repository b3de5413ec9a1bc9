//! What a deployment would change and give, and the button that makes it.

use axum::extract::Request;
use brooklet_catalog::{Deployment, Revision};
use brooklet_control::blocking::blocking;
use brooklet_control::types::inspect::{ChangePlan, PartFate, Preview};
use brooklet_control::{change, deploy, inspect};
use maud::{Markup, html};

use super::check::posted;
use super::outcome;
use crate::api::Problem;
use crate::api::extract::Parameters;
use crate::dashboard::frame::Visit;
use crate::dashboard::parts::{encoded, failure, sentence, table};
use crate::dashboard::{diff, graph};

pub(in crate::dashboard) async fn preview(
    visit: Visit,
    parameters: Parameters,
    request: Request,
) -> Result<Markup, Problem> {
    let app = &visit.app;
    let mut request = posted(&visit, &parameters, request).await?;
    let candidate = deploy::check(&app.control, &request).await?;
    let (plan, deployment) = (candidate.prepared.plan, candidate.deployment);
    // What is previewed is what is deployed, even if a module or a window is replaced in between.
    let unpinned = deployment.modules.iter().filter(|module| module.written_version.is_none());
    request.pins = unpinned.map(|module| (module.name.clone(), module.version)).collect();
    for name in deployment.windows.keys() {
        request.windows.extend(deployment.window(name)?.map(|window| (name.clone(), window)));
    }
    let (name, action) = (request.name.clone(), action(&request, &deployment));
    let (current, base) = (candidate.follows.clone(), candidate.follows.map(|it| it.number));
    let next = base.unwrap_or(0) + 1;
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
            Ok(preview) => (outcome::show(preview)),
            Err(problem) => (failure("It could not be tried on recent input.", problem)),
        }
        @if changes.as_deref() == Some("") {
            div.alert { p { "This is what the pipeline already runs, so there is nothing to deploy." } }
        } @else {
            (deploy_button(&name, base, &action, preview.as_ref().ok()))
        }
    })
}

/// The call that deploys it, for a button's `data-action`. It ends ready for one more parameter.
fn action(request: &deploy::Request, previewed: &Deployment) -> String {
    let vars = request.vars.iter().map(|(name, value)| ("var", format!("{name}={value}")));
    let pins = request.pins.iter().map(|(name, version)| ("pin", format!("{name}@{version}")));
    let windows =
        previewed.windows.iter().map(|(name, json)| ("pin_window", format!("{name}={json}")));
    let all =
        vars.chain(pins).chain(windows).chain([("previewed", deploy::fingerprint(previewed))]);
    let query: String = all.map(|(key, it)| format!("{key}={}&", encoded(&it))).collect();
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

/// It deploys over the revision `base`, or where there is none, and otherwise not at all.
fn deploy_button(name: &str, base: Option<u64>, action: &str, preview: Option<&Preview>) -> Markup {
    let dropped = preview.map_or(&[][..], |preview| &preview.drop_state);
    let (parameter, label, meaning, question) = match preview {
        Some(preview) if !preview.conflicts.is_empty() && dropped.is_empty() => (
            "reset=true".into(),
            "Reset and deploy".into(),
            "It cannot keep the state, so it reads its input again.",
            Some((
                format!("Reset {name} and deploy?"),
                "All of its state is cleared, and its input is read again. What it has written stays, so its sinks may get those results a second time.",
                "force name",
            )),
        ),
        _ if !dropped.is_empty() => (
            format!("drop_state={}", dropped.join(",")),
            "Drop state and deploy".into(),
            "All other state is kept.",
            Some((
                format!("Drop the state of {} and deploy?", dropped.join(", ")),
                "That state is thrown away for good. All other state is kept, and no input is read again.",
                "name",
            )),
        ),
        _ => {
            let meaning = match preview
                .and_then(|preview| preview.plan.as_ref())
                .map(|plan| plan.moves)
            {
                Some(true) => "Its state is moved, and its output pauses meanwhile.",
                Some(false) => "It is swapped in between two transactions, and keeps the state.",
                None => "",
            };
            (String::new(), format!("Deploy revision {}", base.unwrap_or(0) + 1), meaning, None)
        }
    };
    let question = question.as_ref();
    html! {
        div.card.padded.row {
            button.primary[question.is_none()].danger[question.is_some()] #deploy data-action={ (action) (parameter) } data-body="#text"
                data-if-match=[base] data-if-new[base.is_none()]
                data-ask=[question.map(|it| &it.0)] data-consequence=[question.map(|it| it.1)]
                data-fields=[question.map(|it| it.2)] data-name=[question.and(Some(name))]
                data-done={ "Deployed " (name) "." } data-then={ "/pipelines/" (name) } { (label) }
            span.muted { (meaning) }
            @if preview.is_some_and(|it| it.candidate_halt().is_some()) { span.tag.bad { "it halted in the preview" } }
        }
    }
}
