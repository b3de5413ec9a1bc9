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
use brooklet_control::tokens::ANONYMOUS;
use brooklet_control::{Error as ControlError, Intent, plans, status};
use brooklet_plan::definition::Draft;
use maud::{Markup, html};

use self::letters::Kind;
use self::subject::{Subject, current};
use super::editor;
use super::figures::{compact, moment};
use super::frame::{Pace, Page, Visit};
use super::parts::{badge, failure, sentence};
use crate::api::Problem;

pub(super) use self::replay::replay;

pub(super) const TABS: [(&str, &str); 8] = [
    ("", "Summary"),
    ("tasks", "Tasks"),
    ("tail", "Tail"),
    ("state", "State"),
    ("dead-letters", "Dead letters"),
    ("late", "Late records"),
    ("logs", "Logs"),
    ("revisions", "Revisions"),
];
pub(super) const EDIT: &str = "edit";

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(pipeline(&visit).await)
}

async fn pipeline(visit: &Visit) -> Result<Page, Problem> {
    let (revision, tab) = (current(visit).await?, visit.segment("tab"));
    if tab == EDIT {
        return Ok(editor::of(visit, Some(&revision)));
    }
    let status = status::as_seen_by(&visit.app.control, &visit.caller, &revision).await?;
    let plan = plans::at_hand(&visit.app.control, &revision).await.ok();
    let file = match &plan {
        Some(plan) => plan.pipeline.clone(),
        None => {
            let it = revision.deployment.clone();
            blocking(move || Draft::read(&it.text, it.syntax, &it.vars).pipeline).await
        }
    };
    let subject = Subject { visit, revision, status, plan, file };
    if let Err(refusal) =
        visit.caller.ensure_open(&visit.app.control, subject.name(), Intent::Look).await
    {
        let content = html! {
            (heading(&subject, false))
            (controls::alerts(&subject))
            (summary::status_only(&subject))
            p.muted { "Only its status is shown. " (sentence(refusal)) }
        };
        return Ok(Page::new(subject.name(), Pace::Quick, content));
    }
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
        (heading(&subject, visit.viewer.may_write()))
        (controls::alerts(&subject))
        (tabs(&subject, tab))
        (content.unwrap_or_else(|problem| failure("This tab cannot be shown just now.", &problem)))
    };
    let script = (tab == "tail").then_some("tail.js");
    Ok(Page { script, ..Page::new(subject.name(), pace, content) })
}

fn heading(subject: &Subject, has_controls: bool) -> Markup {
    let status = &subject.status;
    html! {
        div.heading #heading {
            div {
                div.title { h1 { (status.name) } (badge(status.state)) }
                p.meta {
                    span { "Revision " (status.revision) }
                    span { "Deployed " (moment(status.deployed_at)) " UTC" @if let Some(author) = subject.revision.author.as_ref().filter(|it| *it != ANONYMOUS) { " by " (author) } }
                    @for module in &status.modules { code { (module) } }
                }
            }
            @if has_controls { (controls::buttons(subject)) }
        }
    }
}

fn tabs(subject: &Subject, chosen: &str) -> Markup {
    let counters = subject.status.counters.unwrap_or_default();
    let number = |tab| match tab {
        "dead-letters" => counters.failed,
        "late" => counters.late,
        _ => 0,
    };
    html! {
        nav.tabs #tabs aria-label="This pipeline" {
            @for (tab, label) in TABS {
                a href=(subject.path(tab)) aria-current=[(tab == chosen).then_some("page")] {
                    (label)
                    @if number(tab) > 0 { span.tag.warning { (compact(number(tab) as f64)) } }
                }
            }
        }
    }
}
