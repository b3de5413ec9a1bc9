//! `/modules`: each module's versions and their users, and the functions of its latest.

use axum::response::Response;
use brooklet_catalog::{ModuleVersion, Range};
use brooklet_control::types::UsedVersion;
use brooklet_control::usage;
use brooklet_plan::FunctionInfo;
use maud::{Markup, html};

use super::figures::{count, counted, moment};
use super::frame::{Pace, Page, Visit};
use super::parts::{heading, table, users};
use crate::api::Problem;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(modules(&visit).await)
}

async fn modules(visit: &Visit) -> Result<Page, Problem> {
    let mut modules = usage::modules(&visit.app.control, &visit.caller, Range::ALL).await?;
    modules.sort_by_key(|module| module.stock);
    let stock = modules.iter().filter(|module| module.stock).count();
    let pipelines = visit.caller.pipelines(&visit.app.control).await?;
    let mut cards = Vec::new();
    for module in &modules {
        let versions = usage::module_versions(&visit.app.control, &module.name, &pipelines).await?;
        cards.push(card(module, &versions, visit.viewer.may_write()));
    }
    let about = html! {
        "A module is a " code { ".wasm" } " file of functions. "
        code { "brooklet new" } " starts one, and " code { "brooklet build" } " makes the file."
    };
    let content = html! {
        (heading("Modules", about, html! {}))
        @if visit.viewer.may_write() { (upload()) }
        @for card in cards { (card) }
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

fn card(module: &ModuleVersion, versions: &[UsedVersion], may_write: bool) -> Markup {
    let name = &module.name;
    let is_unused = versions.iter().all(|version| version.used_by.is_empty());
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
                    span.tag { "latest is version " (module.version) }
                    @if module.stock { span.tag { "stock" } }
                }
                div.meta {
                    @if may_write && is_unused && !module.stock {
                        button.danger data-action={ "DELETE /v1/modules/" (name) }
                            data-ask={ "Delete the module " (name) "?" }
                            data-consequence="Every version is deleted. A pipeline can then no longer roll back to a revision that used one."
                            data-done={ "Deleted the module " (name) "." } { "Delete" }
                    }
                }
            }
            (table(&format!("Functions of {name}"), head, rows))
            (version_table(name, versions))
        }
    }
}

/// Unused old versions are folded away, since each deployment may add one.
fn version_table(name: &str, versions: &[UsedVersion]) -> Markup {
    let (shown, folded): (Vec<_>, Vec<_>) =
        versions.iter().partition(|it| !it.used_by.is_empty() || it.version == versions[0].version);
    let list = |label: &str, versions: &[&UsedVersion]| {
        let head = html! { th { "Version" } th { "Used by" } th { "Uploaded (UTC)" } th.number { "KiB" } th { "SHA-256" } };
        let rows = html! {
            @for it in versions {
                tr id={ "version-" (name) "-" (it.version) } {
                    th scope="row" { code { (name) "@" (it.version) } }
                    td.prose { (users(&it.used_by).unwrap_or_else(|| html! { span.muted { "no pipeline" } })) }
                    td.muted { (moment(it.uploaded_at)) }
                    td.number { (count(it.size_bytes.div_ceil(1024))) }
                    td { code title=(it.sha256) { (format!("{:.12}", it.sha256)) } }
                }
            }
        };
        html! { div.versions { (table(&format!("{label} of {name}"), head, rows)) } }
    };
    html! {
        (list("Versions", &shown))
        @if !folded.is_empty() {
            details.file {
                summary.muted { (counted(folded.len() as u64, "unused version")) }
                (list("Unused versions", &folded))
            }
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
