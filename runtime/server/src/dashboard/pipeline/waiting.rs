//! Answers "why is there no result yet?" for each window step.

use brooklet_catalog::Deployment;
use brooklet_control::types::{PipelineState, PipelineStatus, StageWatermark};
use brooklet_plan::Plan;
use brooklet_plan::definition::{OnIdle, Source, Step, Window, WindowUse};
use brooklet_record::time::Time;
use maud::{Markup, html};

use crate::dashboard::figures::instant;

pub(super) fn section(plan: &Plan, deployment: &Deployment, status: &PipelineStatus) -> Markup {
    let explain = |step: &Step| {
        let window = match step.window.as_ref()? {
            WindowUse::Inline(window) => *window,
            WindowUse::Registered(name) => deployment.window(name).ok()??,
        };
        let index = plan.stages.iter().position(|it| it.steps().any(|name| name == step.name))?;
        let progress = status.watermarks.iter().find(|it| it.stage == plan.stages[index].name);
        Some(html! {
            li {
                div.row { h3 { (step.name) } span.tag.accent { (window) } }
                p { (next_result(step, window, progress)) }
                p.muted {
                    @if let Some(held_by) = progress.and_then(|it| it.held_by.as_ref()) {
                        "Held back by " (held_by) ". "
                    }
                    @let stage = &plan.stages[index];
                    (rule(plan.source_of(stage.follows.first().copied().filter(|_| stage.is_in_place).unwrap_or(index))))
                }
            }
        })
    };
    let steps: Vec<Markup> = plan.pipeline.steps.iter().filter_map(explain).collect();
    html! {
        @if !steps.is_empty() && status.state != PipelineState::Finished {
            section.card #waiting {
                header { h2 { "What the windows are waiting for" } }
                ul.items { @for step in steps { (step) } }
                @if matches!(status.state, PipelineState::Paused | PipelineState::Failed) {
                    footer { "No window closes while the pipeline is " (status.state) "." }
                }
            }
        }
    }
}

fn next_result(step: &Step, window: Window, progress: Option<&StageWatermark>) -> Markup {
    let time = |millis| html! { strong { (instant(millis)) " UTC" } };
    if step.clock_by_key {
        return html! { "Each key's windows close when that key sends a later record." };
    }
    let Some(watermark) = progress.and_then(|progress| progress.watermark) else {
        return html! { "No window can close yet: the watermark is waiting for first records." };
    };
    html! {
        "The watermark is at " (time(watermark)) ". "
        @match window {
            Window::Session { gap } => {
                "A session closes when it is more than " (gap) " past the session's last record."
            },
            Window::Sliding { .. } => "A window closes when it passes the window's end.",
            _ => @if let Some(end) = window.next_end(Time(watermark)) {
                "The next window closes when it reaches " (time(end.0)) "."
            },
        }
    }
}

/// `source` is absent behind a repartition, where several may feed the step.
fn rule(source: Option<&Source>) -> String {
    let Some(source) = source else {
        return "The watermark is the latest time on the slowest input partition, less its grace."
            .into();
    };
    let (grace, idle) = (source.grace, source.idle);
    let when_quiet = match source.on_idle {
        OnIdle::Skip => format!("A partition that is quiet for {idle} is passed over."),
        OnIdle::Advance => format!("Once all are quiet for {idle}, it follows the wall clock."),
        OnIdle::Wait => "It waits for a quiet partition however long that takes.".into(),
    };
    format!(
        "The watermark is the latest time on the slowest partition, less a grace of {grace}. \
         {when_quiet}"
    )
}
