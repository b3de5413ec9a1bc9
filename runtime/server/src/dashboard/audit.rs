//! `/audit`: who asked for which change, and what came of it.

use axum::response::Response;
use brooklet_control::audit::{self, AuditFilter};
use brooklet_control::types::AuditEntry;
use maud::{Markup, html};

use super::figures::moment;
use super::frame::{Pace, Page, Visit};
use super::parts::{encoded, heading, nothing, paging, table};
use crate::api::Problem;

const ENTRIES_A_PAGE: usize = 50;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(trail(&visit).await)
}

async fn trail(visit: &Visit) -> Result<Page, Problem> {
    let [who, name] = ["who", "name"].map(|field| visit.parameter(field));
    let before = visit.parameter("after").and_then(|text| text.parse().ok());
    let filter = AuditFilter { who: who.map(Into::into), name: name.map(Into::into), before };
    let page = audit::entries(&visit.app.control, &visit.caller, &filter, ENTRIES_A_PAGE).await?;
    let head = html! { th { "Time (UTC)" } th { "Who" } th { "Asked to" } th { "Outcome" } th { "Detail" } };
    let [own, named] = [who, name].map(|it| encoded(it.unwrap_or_default()));
    let content = html! {
        (heading("Audit", html! { "Every change that was asked for, and every refusal of one. Newest first." }, html! {}))
        form.card.padded.fields #filter data-keep aria-label="Filter the entries" {
            label { "Token" input type="search" name="who" value=[who] autocomplete="off"; }
            label.wide { "Name of a pipeline, topic, module, window or token" input type="search" name="name" value=[name] autocomplete="off"; }
            button.primary { "Filter" }
        }
        section.card #audit {
            @if page.items.is_empty() {
                (nothing("No entries", html! { "Deployments, resets, uploads and the like appear here." }))
            } @else {
                (table("Audit trail", head, html! { @for entry in &page.items { (row(entry)) } }))
            }
        }
        (paging(&format!("/audit?who={own}&name={named}"), before.is_none(), page.next.as_deref()))
    };
    Ok(Page::new("Audit", Pace::Slow, content))
}

fn row(entry: &AuditEntry) -> Markup {
    let is_done = entry.outcome() == "done";
    html! {
        tr {
            td.when { (moment(entry.at)) }
            td title={ "From " (entry.address) } { @match &entry.who { Some(who) => strong { (who) }, None => span.remark { "unknown, at " (entry.address) }, } }
            td.prose { (entry.action) ": " (entry.kind) " " code { (entry.name) } }
            td { span.tag.good[is_done].warning[!is_done] { (entry.outcome()) } }
            td.payload { (entry.detail) }
        }
    }
}
