//! What all pages share. Elements with an `id` keep their identity when a page is patched.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::header::{ACCEPT, HOST};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use brooklet_control::Caller;
use maud::{DOCTYPE, Markup, html};

use super::assets;
use super::parts::{Icon, sentence};
use super::records::cut;
use crate::access::Viewer;
use crate::api::Problem;
use crate::app::App;
use crate::readiness::Outages;

/// A request for a page. A part of the address that cannot be read counts as absent.
pub(crate) struct Visit {
    pub(super) app: Arc<App>,
    pub(super) viewer: Viewer,
    pub(super) caller: Caller,
    /// As the browser calls this node.
    pub(super) host: String,
    /// A browser is to show the answer.
    wants_page: bool,
    path: String,
    segments: HashMap<String, String>,
    query: HashMap<String, String>,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Visit, Infallible> {
        let segments = Path::<HashMap<_, _>>::from_request_parts(parts, app).await;
        let viewer = Viewer::from_request_parts(parts, app).await?;
        let host = parts.headers.get(HOST).and_then(|host| host.to_str().ok());
        Ok(Visit {
            app: app.clone(),
            caller: viewer.caller(&app.control),
            viewer,
            host: host.unwrap_or(&app.control.address).into(),
            wants_page: parts
                .headers
                .get(ACCEPT)
                .is_some_and(|it| it.as_bytes().starts_with(b"text/html")),
            path: parts.uri.path().into(),
            segments: segments.map(|Path(segments)| segments).unwrap_or_default(),
            query: Query::try_from_uri(&parts.uri).map(|Query(query)| query).unwrap_or_default(),
        })
    }
}

pub(crate) struct Page {
    pub(super) title: String,
    pub(super) pace: Pace,
    /// The module that it needs beside those of every page.
    pub(super) script: Option<&'static str>,
    pub(super) content: Markup,
}

/// How often an open page is fetched again.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    Quick,
    /// For a page that changes seldom, or that asks Kafka or other nodes each time.
    Slow,
    Still,
}

impl Page {
    pub(super) fn new(title: &str, pace: Pace, content: Markup) -> Page {
        Page { title: title.into(), pace, script: None, content }
    }
}

impl Visit {
    pub(super) fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or("", String::as_str)
    }

    /// None if it is empty too, which is how a form sends a field that was left alone.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn show(&self, page: Result<Page, Problem>) -> Response {
        match page {
            Ok(page) => self.document(page).into_response(),
            Err(problem) => (problem.status, self.document(trouble(&problem))).into_response(),
        }
    }

    /// The answer to an address that leads nowhere: a page for a browser, and else the problem.
    pub(crate) fn gone_astray(&self, problem: Problem) -> Response {
        if !self.wants_page {
            return problem.into_response();
        }
        let content = html! {
            section.card.empty #trouble {
                h1 { "Not found" }
                p { "There is no page at " code { (cut(&self.path, 200)) } ". " a href="/" { "See all pipelines" } "." }
            }
        };
        (problem.status, self.document(Page::new("Not found", Pace::Still, content)))
            .into_response()
    }

    fn document(&self, page: Page) -> Markup {
        let outages =
            if self.viewer.may_read() { self.app.readiness.latest() } else { Outages::default() };
        let is_down = outages.kafka.is_some() || outages.database.is_some();
        let refresh_millis = match page.pace {
            Pace::Quick => Some(1000),
            Pace::Slow => Some(3000),
            Pace::Still => None,
        };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { @if is_down { "(Outage) " } (page.title) " · Brooklet" }
                    link rel="icon" href="/assets/logo.svg";
                    @for name in assets::style_sheets() {
                        link rel="stylesheet" href={ "/assets/" (name) };
                    }
                    script src="/assets/theme.js" {}
                    script type="module" src="/assets/main.js" {}
                    @if let Some(name) = page.script { script type="module" src={ "/assets/" (name) } {} }
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    (self.bar())
                    div #offline role="alert" hidden {
                        strong { "This node has stopped answering." }
                        " What you see may be out of date. Check that Brooklet is running; \
                         this page reconnects by itself."
                    }
                    main #content tabindex="-1" data-refresh=[refresh_millis] data-script=[page.script] {
                        @if is_down { (banner(&outages)) }
                        (page.content)
                    }
                    div #toast role="status" {}
                    @if self.viewer.may_write() { (confirmation()) }
                }
            }
        }
    }

    fn bar(&self) -> Markup {
        let mut sections = vec![
            ("Modules", "/modules"),
            ("Topics", "/topics"),
            ("Windows", "/windows"),
            ("Audit", "/audit"),
        ];
        sections.retain(|_| self.caller.sees_records());
        sections.extend(
            matches!(self.viewer, Viewer::Writer | Viewer::Reader).then_some(("Tokens", "/tokens")),
        );
        let here = sections.iter().map(|(_, path)| *path).find(|path| self.path.starts_with(path));
        html! {
            header.bar {
                a.brand href="/" {
                    img src="/assets/logo.svg" alt="" width="26" height="26";
                    "Brooklet"
                }
                @if self.viewer.may_read() {
                    nav aria-label="Main" {
                        a href="/" aria-current=[here.is_none().then_some("true")] { "Pipelines" }
                        @for (label, path) in sections {
                            a href=(path) aria-current=[(here == Some(path)).then_some("true")] { (label) }
                        }
                        a href="/openapi.json" { "API" }
                    }
                }
                div.tools {
                    @if let Viewer::Scoped(token) = &self.viewer { span.tag.accent #who { (cut(&token.name, 24)) } }
                    @if self.viewer.is_signed_in() && !self.viewer.may_write() { span.tag { "Read only" } }
                    button.quiet #live type="button" title="Hold this page still, or let it update" hidden { "Live" }
                    button.quiet #theme type="button" title="Light or dark" aria-label="Light or dark" { (Icon::Theme) }
                    @if self.viewer.is_signed_in() {
                        form method="post" action="/sign-out" { button.quiet #sign-out { "Sign out" } }
                    }
                }
            }
        }
    }
}

fn banner(outages: &Outages) -> Markup {
    let each = [
        (
            &outages.kafka,
            "Kafka does not answer.",
            "Its pipelines can neither read nor write, and go on by themselves once it does.",
        ),
        (
            &outages.database,
            "The database does not answer.",
            "Pipelines keep running, but cannot be shown or changed.",
        ),
    ];
    html! {
        div.alert.failed #outage role="alert" {
            @for (cause, headline, meaning) in each {
                @if let Some(cause) = cause {
                    p { strong { (headline) } " " (meaning) }
                    @if !cause.eq_ignore_ascii_case(headline.trim_end_matches('.')) { p.muted { (sentence(cause)) } }
                }
            }
        }
    }
}

/// The one dialog. A button's `data-` attributes give its words, and choose among its fields.
fn confirmation() -> Markup {
    html! {
        dialog #confirm aria-labelledby="question" aria-describedby="consequence" {
            form.stack {
                h2 #question {}
                p.muted #consequence {}
                label data-field="to" {
                    "Read from (optional)"
                    input name="to" placeholder="earliest, latest, or 2030-01-31T08:00:00Z" autocomplete="off";
                }
                label data-field="drop_state" {
                    "Throw away the state of these steps (optional)"
                    input name="drop_state" placeholder="total, by_region" autocomplete="off" spellcheck="false";
                }
                label.tick data-field="reset" {
                    input type="checkbox" name="reset" value="true";
                    "Also clear the state, and read the input again"
                }
                label.tick data-field="force" {
                    input type="checkbox" name="force" value="true";
                    "Clear it even if some of the input is gone from Kafka"
                }
                label data-field="name" {
                    span { "Type " code {} " to confirm" }
                    input #typed-name required autocomplete="off" autocapitalize="off" spellcheck="false";
                }
                div role="alert" {}
                div.row {
                    button #cancel type="button" { "Cancel" }
                    button #proceed {}
                }
            }
        }
    }
}

/// For a page whose data cannot be had.
fn trouble(problem: &Problem) -> Page {
    let is_absent = problem.status == StatusCode::NOT_FOUND;
    let title = if is_absent { "Not found" } else { "This page cannot be shown" };
    let content = html! {
        section.card.empty #trouble {
            h1 { (title) }
            p.cause { (sentence(problem)) }
            @if is_absent {
                p { "It may have been deleted. " a href="/" { "See all pipelines" } "." }
            } @else if problem.status.is_client_error() {
                p { a href="/" { "See your pipelines" } "." }
            } @else {
                p {
                    "Running pipelines do not depend on this page. Check this node's database and \
                     Kafka; the page recovers by itself."
                }
            }
        }
    };
    Page::new(title, Pace::Slow, content)
}
