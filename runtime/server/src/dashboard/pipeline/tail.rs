//! The frame of a live tail. `tail.js` fills it from the API's events.

use maud::{Markup, html};

use super::subject::{Subject, step_options};
use crate::dashboard::parts::table;

pub(super) fn tab(subject: &Subject) -> Markup {
    let steps = subject.steps();
    let chosen = subject.chosen_step(&steps).or(steps.first().copied());
    let head = html! { th { "Time (UTC)" } th { "Key" } th { "Value" } };
    html! {
        section.card #tail data-url={ "/v1/pipelines/" (subject.name()) "/tail/" } {
            div.fields.padded {
                label { "Source or step" select #tail-step { (step_options(&steps, chosen)) } }
                label.wide { "Only records that contain" input #tail-filter type="search" autocomplete="off"; }
                button #tail-hold type="button" data-keep { "Hold" }
            }
            div.stack.padded.below #tail-notices role="status" data-keep {}
            div #tail-rows hidden data-keep { (table("Records", head, html! {})) }
            div.nothing #tail-empty data-keep { p.working { "Connecting…" } }
            footer #tail-counts data-keep { "A tail never slows the pipeline: it leaves records out instead." }
        }
    }
}
