//! What all pages share. Elements with an `id` keep their identity when a page is patched.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::api::Problem;
use crate::api::types::PipelineState;

pub(super) fn page(title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Brooklet" }
                link rel="icon" href="/assets/logo.svg";
                link rel="stylesheet" href="/assets/style.css";
                script type="module" src="/assets/live.js" {}
            }
            body {
                header.bar {
                    a.brand href="/" {
                        img src="/assets/logo.svg" alt="" width="26" height="26";
                        "Brooklet"
                    }
                    nav aria-label="Main" {
                        a href="/" { "Pipelines" }
                        a href="/openapi.json" { "API" }
                    }
                    button #live type="button" title="Pause or resume updates" hidden { "Live" }
                }
                div #offline role="alert" hidden {
                    strong { "This node has stopped answering." }
                    " What you see may be out of date. Check that Brooklet is running; \
                     this page reconnects by itself."
                }
                main { (content) }
            }
        }
    }
}

/// For a page whose data cannot be had.
pub(super) fn trouble(problem: Problem) -> Response {
    let content = html! {
        section.card.empty #trouble {
            h1 { "Pipelines cannot be shown" }
            p.cause { (problem) }
            p {
                "Running pipelines are not affected. Check the database that this node was given \
                 with " code { "--database" } "; this page recovers by itself."
            }
        }
    };
    (problem.status, page("Unavailable", content)).into_response()
}

pub(super) fn badge(state: PipelineState) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub(super) fn tile(label: &str, value: &str, note: Markup, is_alarming: bool) -> Markup {
    html! {
        div.tile.alarming[is_alarming] {
            dt { (label) }
            dd.value { (value) }
            dd.note { (note) }
        }
    }
}

/// A table that scrolls sideways on a narrow screen, by keyboard too.
pub(super) fn table(label: &str, head: Markup, rows: Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { (head) } }
                tbody { (rows) }
            }
        }
    }
}
