//! What a pipeline's functions have logged, on every node.

use brooklet_control::inspect::{self, LogFilter};
use maud::{Markup, html};

use super::subject::{Subject, step_options};
use crate::api::Problem;
use crate::dashboard::figures::{counted, moment};
use crate::dashboard::parts::{nothing, table, warnings};

pub(super) async fn tab(subject: &Subject<'_>) -> Result<Markup, Problem> {
    let steps = subject.steps();
    let step = subject.chosen_step(&steps);
    let filter = LogFilter { step: step.map(Into::into), ..LogFilter::default() };
    let logs = inspect::logs(&subject.visit.app.control, subject.name(), &filter).await?;
    let head =
        html! { th { "Time (UTC)" } th { "Level" } th { "Step" } th { "Message" } th { "Node" } };
    let rows = html! {
        @for line in logs.items.iter().rev() {
            tr {
                td.when { (moment(line.time)) }
                td.when { span.tag.warning[line.level == "warn"].bad[line.level == "error"] { (line.level) } }
                td.when { (line.step) }
                td.payload { (line.text) }
                td.when { code { (line.node) } }
            }
        }
    };
    Ok(html! {
        (warnings(&logs.unanswered))
        section.card #logs {
            header {
                h2 { "Functions' logs" }
                form #log-filter data-instant {
                    select name="step" aria-label="Step" {
                        option value="" { "All steps" }
                        (step_options(&steps, step))
                    }
                }
            }
            @if logs.items.is_empty() {
                (nothing("Nothing has been logged", html! {
                    "What a function prints, or logs with " code { "info!" } " and the like, appears here."
                }))
            } @else {
                (table("Log lines", head, rows))
                footer {
                    "The latest lines, newest first."
                    @if logs.dropped > 0 { " The rate limit has dropped " (counted(logs.dropped, "line")) "." }
                }
            }
        }
    })
}
