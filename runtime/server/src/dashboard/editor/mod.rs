//! The pipeline editor. `editor.js` posts the text as it changes, and shows what comes back.

mod check;
mod outcome;
mod preview;

use axum::response::Response;
use brooklet_catalog::Revision;
use maud::html;

use super::frame::{Pace, Page, Visit};

pub(super) use self::check::check;
pub(super) use self::preview::preview;

/// It names only stock functions, so it can be deployed as it is.
const EXAMPLE: &str = r#"name = "sensors"

# Created if it is missing. To fill it: brooklet simulate sensors
[topics."sensor.data"]
partitions = 4

[sources.readings]
topic = "sensor.data"
time = "timestamp"
grace = "2s"

[steps.per_second]
from = "readings"
aggregate = "sensor-aggregator/summary"
window = { tumbling = "1s" }

[sinks.metrics]
from = "per_second"
topic = "metrics.data"
"#;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(Ok(of(&visit, None)))
}

/// The editor of a pipeline's current revision, or of a new pipeline.
pub(super) fn of(visit: &Visit, current: Option<&Revision>) -> Page {
    if !visit.viewer.may_write() {
        return refusal();
    }
    let name = current.map(|revision| &revision.pipeline);
    let title = name.map_or_else(|| "New pipeline".into(), |name| format!("Edit {name}"));
    let text = current.map_or(EXAMPLE, |revision| &revision.deployment.text);
    let vars = current.map(|revision| &revision.deployment.vars).filter(|vars| !vars.is_empty());
    let content = html! {
        div.heading #heading {
            div {
                p.crumbs {
                    a href="/" { "Pipelines" } " / "
                    @if let Some(name) = name { a href={ "/pipelines/" (name) } { (name) } " /" }
                }
                h1 { (title) }
            }
        }
        div.alert.row #draft role="status" hidden {
            "This is your draft, which has not been deployed."
            button.discard type="button" { "Discard it" }
        }
        div.workbench #editor data-pipeline=[name] data-revision=[current.map(|it| it.number)] {
            section.card {
                header {
                    h2 #file-title { "Pipeline file" }
                    p.meta { @if let Some(current) = current { span { "From revision " span #base { (current.number) } } } @else { "An example to start from" } }
                }
                div.sheet {
                    div #lines aria-hidden="true" {}
                    // A parser drops the first line break of a textarea, which must not be the file's.
                    textarea #text aria-labelledby="file-title" spellcheck="false" autocapitalize="off" autocomplete="off" { "\n" (text) }
                }
                @if let Some(vars) = vars {
                    footer.stack #vars {
                        p { "These were deployed in place of the file's " code { "[vars]" } "." }
                        @for (name, value) in vars {
                            label { (name) textarea data-var=(name) rows="1" spellcheck="false" { "\n" (value) } }
                        }
                    }
                }
            }
            aside.card aria-label="Checks" {
                header { h2 { "Checks" } p.meta { "They run as you type" } }
                div #checks role="status" { div.nothing { p.working { "Checking…" } } }
                footer.row {
                    button.primary #start-preview type="button" disabled title="Ctrl+Enter" { "Preview" }
                    "Nothing is written until you deploy."
                }
            }
        }
        div.stack #preview tabindex="-1" {}
    };
    Page { script: Some("editor.js"), ..Page::new(&title, Pace::Still, content) }
}

fn refusal() -> Page {
    let content = html! {
        section.card.empty {
            h1 { "The editor needs a token that may deploy" }
            p { "Yours can only read. Sign out, and in again with another." }
        }
    };
    Page::new("Editor", Pace::Still, content)
}
