//! Answers "why is there no result yet?" for each window step.

use brooklet_catalog::Deployment;
use brooklet_control::types::{PipelineState, PipelineStatus, Wait};
use brooklet_plan::Plan;
use brooklet_plan::definition::{Step, Window, WindowUse};
use brooklet_record::time::Time;
use maud::{Markup, html};

use crate::dashboard::figures::instant;
use crate::dashboard::parts::{sentence, with_code};

pub(super) fn section(plan: &Plan, deployment: &Deployment, status: &PipelineStatus) -> Markup {
    let explain = |step: &Step| {
        let window = match step.window.as_ref()? {
            WindowUse::Inline(window) => *window,
            WindowUse::Registered(name) => deployment.window(name).ok()??,
        };
        let stage = plan.stages.iter().find(|it| it.steps().any(|name| name == step.name))?;
        let progress = status.watermarks.iter().find(|it| it.stage == stage.name);
        let is_new = status.counters_are_current
            && status.steps.get(&step.name).is_none_or(|it| it.given == 0);
        // A key's own clock closes its windows, and the watermark matters only for `ttl`.
        let wait = progress
            .and_then(|it| it.wait.as_ref())
            .filter(|_| !step.clock_by_key || step.ttl.is_some());
        Some(html! {
            li id={ "waiting-" (step.name) } {
                div.row { h3 { (step.name) } span.tag.accent { (window) } }
                p {
                    @match progress.and_then(|it| it.watermark) {
                        _ if step.clock_by_key => (by_key(step)),
                        Some(watermark) => (next_result(window, watermark)),
                        None if is_new => "No window can close yet.",
                        None => "The watermark is not known just now.",
                    }
                }
                @if let Some(Wait { explanation, remedy, .. }) = wait {
                    p { (sentence(explanation)) }
                    @if let Some(remedy) = remedy { p.muted { (with_code(remedy)) } }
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
            }
        }
    }
}

fn by_key(step: &Step) -> Markup {
    html! {
        "Each key's windows close when that key sends a later record. "
        @match step.ttl {
            Some(ttl) => { "A silent key's close once the watermark has moved " (ttl) "." },
            None => { "A silent key keeps its last window open; set " code { "ttl" } " on the step to close it." },
        }
    }
}

fn next_result(window: Window, watermark: i64) -> Markup {
    let time = |millis| html! { strong { (instant(millis)) " UTC" } };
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
