//! `/pipelines/{name}` and its tabs.

mod controls;
mod letters;
mod logs;
mod replay;
mod revisions;
mod state;
mod subject;
mod summary;
mod tail;
mod tasks;
mod waiting;

use axum::response::Response;
use brooklet_control::blocking::blocking;
use brooklet_control::{Error as ControlError, plans, status};
use brooklet_plan::definition::Draft;
use maud::{Markup, html};

use self::letters::Kind;
use self::subject::{Subject, current};
use super::editor;
use super::figures::{compact, moment};
use super::frame::{Pace, Page, Visit};
use super::parts::{badge, failure};
use crate::api::Problem;

pub(super) use self::replay::replay;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(pipeline(&visit).await)
}

async fn pipeline(visit: &Visit) -> Result<Page, Problem> {
    let (revision, tab) = (current(visit).await?, visit.segment("tab"));
    if tab == "edit" {
        return Ok(editor::of(visit, Some(&revision)));
    }
    let status = status::of_revision(&visit.app.control, &revision).await?;
    let plan = plans::at_hand(&visit.app.control, &revision).await.ok();
    let file = match &plan {
        Some(plan) => plan.pipeline.clone(),
        None => {
            let it = revision.deployment.clone();
            blocking(move || Draft::read(&it.text, it.syntax, &it.vars).pipeline).await
        }
    };
    let subject = Subject { visit, revision, status, plan, file };
    let (pace, content) = match tab {
        "" => (Pace::Quick, Ok(summary::tab(&subject).await)),
        "tasks" => (Pace::Quick, Ok(tasks::tab(&subject))),
        "tail" => (Pace::Quick, Ok(tail::tab(&subject))),
        "state" => (Pace::Slow, state::tab(&subject).await),
        "dead-letters" => (Pace::Slow, letters::tab(&subject, Kind::Dead).await),
        "late" => (Pace::Slow, letters::tab(&subject, Kind::Late).await),
        "logs" => (Pace::Slow, logs::tab(&subject).await),
        "revisions" => (Pace::Slow, revisions::tab(&subject).await),
        _ => return Err(ControlError::not_found("tab", tab).into()),
    };
    let content = html! {
        (heading(&subject))
        (controls::alerts(&subject))
        (tabs(&subject, tab))
        (content.unwrap_or_else(|problem| failure("This tab cannot be shown just now.", &problem)))
    };
    let script = (tab == "tail").then_some("tail.js");
    Ok(Page { script, ..Page::new(subject.name(), pace, content) })
}

fn heading(subject: &Subject) -> Markup {
    let status = &subject.status;
    html! {
        div.heading #heading {
            div {
                div.title { h1 { (status.name) } (badge(status.state)) }
                p.meta {
                    span { "Revision " (status.revision) }
                    span { "Deployed " (moment(status.deployed_at)) " UTC" }
                    @for module in &status.modules { code { (module) } }
                }
            }
            @if subject.visit.viewer.may_write() { (controls::buttons(subject)) }
        }
    }
}

fn tabs(subject: &Subject, chosen: &str) -> Markup {
    let counters = subject.status.counters.unwrap_or_default();
    let tabs = [
        ("", "Summary", 0),
        ("tasks", "Tasks", 0),
        ("tail", "Tail", 0),
        ("state", "State", 0),
        ("dead-letters", "Dead letters", counters.failed),
        ("late", "Late records", counters.late),
        ("logs", "Logs", 0),
        ("revisions", "Revisions", 0),
    ];
    html! {
        nav.tabs #tabs aria-label="This pipeline" {
            @for (tab, label, number) in tabs {
                a href=(subject.path(tab)) aria-current=[(tab == chosen).then_some("page")] {
                    (label)
                    @if number > 0 { span.tag.warning { (compact(number as f64)) } }
                }
            }
        }
    }
}
