//! `/modules`: the latest version of each module, with its functions.

use axum::response::Response;
use brooklet_catalog::{ModuleVersion, Range, Revision};
use brooklet_plan::FunctionInfo;
use maud::{Markup, html};

use super::figures::{count, moment};
use super::frame::{Pace, Page, Visit};
use super::parts::{heading, table, users};
use crate::api::Problem;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(modules(&visit).await)
}

async fn modules(visit: &Visit) -> Result<Page, Problem> {
    let mut modules = visit.app.control.catalog.modules(Range::ALL).await?;
    modules.sort_by_key(|module| module.stock);
    let stock = modules.iter().filter(|module| module.stock).count();
    let pipelines = visit.app.control.catalog.pipelines(Range::ALL).await?;
    let about = html! {
        "A module is a " code { ".wasm" } " file of functions. "
        code { "brooklet new" } " starts one, and " code { "brooklet build" } " makes the file."
    };
    let content = html! {
        (heading("Modules", about, html! {}))
        @if visit.viewer.may_write() { (upload()) }
        @for module in &modules { (card(module, &pipelines, visit.viewer.may_write())) }
        @if stock < brooklet_sandbox::stock::MODULES.len() {
            div.card.nothing #compiling { p.working { "Compiling the stock modules…" } }
        }
    };
    Ok(Page::new("Modules", Pace::Slow, content))
}

fn upload() -> Markup {
    html! {
        form.card.padded.fields #upload data-form="module" data-keep aria-label="Upload a module" {
            label.wide { "Module file" input type="file" name="file" accept=".wasm" required; }
            label { "Name" input name="name" required autocomplete="off" placeholder="rides"; }
            button.primary { "Upload" }
            div role="alert" {}
        }
    }
}

fn card(module: &ModuleVersion, pipelines: &[Revision], may_write: bool) -> Markup {
    let name = &module.name;
    let users = users(pipelines, |it| it.deployment.modules.iter().any(|used| used.name == *name));
    let head = html! { th { "Function" } th { "Kind" } th { "Parameters" } th { "Notes" } };
    let rows = html! {
        @for function in &module.functions {
            tr {
                th scope="row" { code { (name) "/" (function.name) } }
                td { span.tag.accent { (function.kind.name()) } }
                td.prose { @if function.parameters.is_empty() { span.muted { "–" } } @else { code { (function.parameters.join(", ")) } } }
                td.prose.muted { (notes(function)) }
            }
        }
    };
    html! {
        section.card.module id={ "module-" (name) } {
            header {
                div.row {
                    h2 { (name) }
                    span.tag { "version " (module.version) }
                    @if module.stock { span.tag { "stock" } }
                }
                div.meta {
                    span { (count(module.size_bytes.div_ceil(1024))) " KiB" }
                    code title={ "SHA-256 " (module.sha256) } { (format!("{:.12}", module.sha256)) }
                    @if !module.stock { span { "Uploaded " (moment(module.uploaded_at)) " UTC" } }
                    @if let Some(users) = users {
                        span { "Used by " (users) }
                    } @else if may_write && !module.stock {
                        button.danger data-action={ "DELETE /v1/modules/" (name) }
                            data-ask={ "Delete the module " (name) "?" }
                            data-consequence="Every version is deleted. A pipeline can then no longer roll back to a revision that used one."
                            data-done={ "Deleted the module " (name) "." } { "Delete" }
                    }
                }
            }
            (table(&format!("Functions of {name}"), head, rows))
        }
    }
}

fn notes(function: &FunctionInfo) -> String {
    let outputs = format!("outputs {}", function.outputs.join(", "));
    let notes = [
        (function.merges, "merges"),
        (function.retracts, "retracts"),
        (function.changes_keys, "changes keys"),
        (!function.outputs.is_empty(), outputs.as_str()),
    ];
    notes.iter().filter(|note| note.0).map(|note| note.1).collect::<Vec<_>>().join(" · ")
}
