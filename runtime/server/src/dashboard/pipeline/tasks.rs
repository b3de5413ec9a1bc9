//! Who runs each task, and what each step has counted.

use brooklet_control::types::{PipelineState, PipelineStatus};
use maud::{Markup, html};

use super::subject::Subject;
use crate::dashboard::figures::{count, duration, instant, rate};
use crate::dashboard::graph;
use crate::dashboard::parts::{nothing, table};

pub(super) fn tab(subject: &Subject) -> Markup {
    html! { (tasks(&subject.status)) (steps(subject)) }
}

fn tasks(status: &PipelineStatus) -> Markup {
    let head = html! {
        th { "Stage" }
        th.number { "Task" }
        th { "Node" }
        th { "State" }
        @for label in ["Revision", "In / s", "Out / s", "Lag", "Behind"] { th.number { (label) } }
        th { "Watermark (UTC)" }
        th { "Held back by" }
    };
    let rows = html! {
        @for task in &status.tasks {
            tr {
                th scope="row" { (task.stage) }
                td.number { (task.task) }
                td { code { (task.node) } }
                td {
                    @match (status.state, task.restore_remaining) {
                        (PipelineState::Failed, _) => "stopped",
                        (_, Some(left)) => { "restoring, " (count(left)) " to go" },
                        (PipelineState::Paused, None) => "paused",
                        (PipelineState::Finished, None) => "finished",
                        (_, None) => "running",
                    }
                }
                td.number { (task.revision) }
                td.number { (rate(task.rates.read_per_second)) }
                td.number { (rate(task.rates.written_per_second)) }
                td.number { (count(task.lag)) }
                td.number { (duration(task.lag_seconds)) }
                td.when { (task.watermark.map_or_else(|| "–".into(), instant)) }
                td.prose.muted { (task.held_by.as_deref().unwrap_or("–")) }
            }
        }
    };
    html! {
        section.card #tasks {
            header { h2 { "Tasks" } p.meta { "Kafka shares each stage's tasks among the nodes" } }
            @if status.tasks.is_empty() {
                (nothing("No node is running a task", html! { "They will appear here once the pipeline has started." }))
            } @else {
                (table("Tasks", head, rows))
            }
        }
    }
}

fn steps(subject: &Subject) -> Markup {
    let head = html! {
        th { "Name" }
        th { "Kind" }
        th { "Function or topic" }
        @for label in ["Out / s", "Out", "Late", "Failed"] { th.number { (label) } }
    };
    let rows = html! {
        @for part in graph::parts(&subject.file) {
            @let counts = subject.status.steps.get(part.name).copied().unwrap_or_default();
            tr {
                th scope="row" { (part.name) }
                td.muted { (part.kind) }
                td.text { code { (part.detail) } }
                td.number { (rate(counts.given_per_second)) }
                td.number { (count(counts.given)) }
                @for number in [counts.late, counts.failed] { td.number.alarming[number > 0] { (count(number)) } }
            }
        }
    };
    html! {
        section.card #steps {
            header { h2 { "Sources, steps and sinks" } p.meta { "Committed since the last reset" } }
            (table("Sources, steps and sinks", head, rows))
        }
    }
}
