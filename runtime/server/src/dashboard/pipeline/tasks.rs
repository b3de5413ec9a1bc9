//! Who runs each task, and what each step has counted.

use brooklet_control::types::{PipelineState, PipelineStatus};
use maud::{Markup, html};

use super::subject::Subject;
use crate::dashboard::figures::{count, duration, instant, rate};
use crate::dashboard::graph;
use crate::dashboard::parts::{known, nothing, table};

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
                        (PipelineState::Stalled, None) => "stalled",
                        (_, None) => "running",
                    }
                }
                td.number { (task.revision) }
                td.number { (rate(task.rates.read_per_second)) }
                td.number { (rate(task.rates.written_per_second)) }
                td.number { (known(task.lag, count)) }
                td.number { (known(task.lag_seconds, duration)) }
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
    let status = &subject.status;
    let head = html! {
        th { "Name" }
        th { "Kind" }
        th { "Topic, function or SQL" }
        @for label in ["Out / s", "Out", "Late", "Failed"] { th.number { (label) } }
    };
    let rows = html! {
        @for part in graph::parts(&subject.file) {
            @let counts = status.counters.map(|_| status.steps.get(part.name).copied().unwrap_or_default());
            tr {
                th scope="row" {
                    (part.name)
                    @if status.failed_step.as_deref() == Some(part.name) { " " span.tag.bad { "halted" } }
                }
                td.muted { (part.kind) }
                td.clauses { code { (part.detail) } }
                td.number { (known(status.rates.and(counts).map(|it| it.given_per_second.unwrap_or(0.0)), rate)) }
                td.number { (known(counts.map(|it| it.given), count)) }
                @for number in [counts.map(|it| it.late), counts.map(|it| it.failed)] {
                    td.number.alarming[number > Some(0)] { (known(number, count)) }
                }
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
