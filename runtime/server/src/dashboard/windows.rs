//! `/windows`: the registered windows.

use axum::response::Response;
use brooklet_catalog::Range;
use brooklet_control::usage;
use brooklet_plan::definition::Window;
use maud::{Markup, html};

use super::frame::{Pace, Page, Visit};
use super::parts::{heading, nothing, table, users};
use crate::api::Problem;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(windows(&visit).await)
}

async fn windows(visit: &Visit) -> Result<Page, Problem> {
    let windows = usage::windows(&visit.app.control, &visit.caller, Range::ALL).await?;
    let pipelines = visit.caller.pipelines(&visit.app.control).await?;
    let head = html! {
        th { "Window" } th { "Definition" } th { "Meaning" } th { "Used by" }
        th { span.unseen { "Actions" } }
    };
    let rows = html! {
        @for (name, window) in &windows {
            @let users = users(pipelines.iter().filter(|it| it.deployment.windows.contains_key(name)).map(|it| &it.pipeline));
            tr id={ "window-" (name) } {
                th scope="row" { (name) }
                td { span.tag.accent { (window) } }
                td.prose.muted { (meaning(*window)) }
                td { @match &users { Some(users) => (users), None => span.muted { "–" }, } }
                td.number {
                    @if visit.viewer.may_write() && users.is_none() {
                        button.danger data-action={ "DELETE /v1/windows/" (name) }
                            data-ask={ "Delete the window " (name) "?" }
                            data-consequence="No pipeline uses it now."
                            data-done={ "Deleted the window " (name) "." } { "Delete" }
                    }
                }
            }
        }
    };
    let about = html! {
        "Named windows that any step can use, as " code { "window = \"NAME\"" }
        ". A revision keeps the definition that it was deployed with."
    };
    let content = html! {
        (heading("Windows", about, html! {}))
        @if visit.viewer.may_write() { (register()) }
        section.card #windows {
            @if windows.is_empty() {
                (nothing("No windows are registered", html! {
                    "Register one to share it between pipelines. A step can also have its own, as "
                    code { "window = { tumbling = \"1m\" }" } "."
                }))
            } @else {
                (table("Windows", head, rows))
            }
        }
    };
    Ok(Page::new("Windows", Pace::Slow, content))
}

fn register() -> Markup {
    html! {
        form.card.padded.fields #register data-form="window" data-keep aria-label="Register a window" {
            label.wide { "Name" input name="name" required autocomplete="off" placeholder="each-minute"; }
            label {
                "Kind"
                select name="kind" {
                    @for kind in ["tumbling", "hopping", "sliding", "session", "calendar"] { option { (kind) } }
                }
            }
            // Each is shown for the kinds that it lists. The one named "size" is the kind's own value.
            label data-kinds="tumbling hopping sliding session" { "Size, or a session's gap" input name="size" required autocomplete="off" placeholder="1m"; }
            label data-kinds="calendar" hidden {
                "Period"
                select name="size" disabled { @for period in ["day", "week", "month", "quarter", "year"] { option { (period) } } }
            }
            label data-kinds="hopping" hidden { "Every" input name="every" required disabled autocomplete="off" placeholder="10s"; }
            label data-kinds="tumbling hopping" { "Offset (optional)" input name="offset" autocomplete="off" placeholder="6h"; }
            label data-kinds="calendar" hidden { "Time zone (optional)" input name="time_zone" disabled autocomplete="off" placeholder="Europe/Berlin"; }
            button.primary { "Register" }
            div role="alert" {}
        }
    }
}

fn meaning(window: Window) -> String {
    match window {
        Window::Tumbling { size, .. } => format!("One window each {size}, with no overlap"),
        Window::Hopping { size, every, .. } => format!("A window of {size} begins every {every}"),
        Window::Calendar { period, zone } => {
            format!("One window each {period}, by the clocks of {zone}")
        }
        Window::Session { gap } => format!("Lasts until its key has been quiet for {gap}"),
        Window::Sliding { size } => format!("One for each set of records that lie within {size}"),
    }
}
