//! Answers "why is there no result yet?" for each window step.

use brooklet_catalog::Deployment;
use brooklet_control::types::{PipelineState, PipelineStatus, StageWatermark};
use brooklet_plan::Plan;
use brooklet_plan::definition::{OnIdle, Source, Step, Window, WindowUse};
use brooklet_record::time::{Span, Time};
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
            Window::Tumbling { size } => {
                "The next window closes when it reaches " (time(next_end(watermark, size, size))) "."
            },
            Window::Hopping { size, every } => {
                "The next window closes when it reaches " (time(next_end(watermark, size, every))) "."
            },
            Window::Session { gap } => {
                "A session closes when it is more than " (gap) " past the session's last record."
            },
            Window::Sliding { .. } => "A window closes when it passes the window's end.",
        }
    }
}

/// The first end past the watermark, of windows that start at multiples of `every`.
fn next_end(watermark: i64, size: Span, every: Span) -> i64 {
    ((Time(watermark) - size).floor(every) + every + size).0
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_end_is_past_the_watermark() {
        let tumbling = |watermark| next_end(watermark, Span(10), Span(10));
        assert_eq!([-1, 0, 9, 10].map(tumbling), [0, 10, 10, 20]);
        let hopping = |watermark| next_end(watermark, Span(10), Span(4));
        assert_eq!([9, 10, 13].map(hopping), [10, 14, 14]);
    }
}
