//! What a replay and a preview both show of a run that wrote nothing.

use brooklet_control::types::inspect::Trial;
use maud::{Markup, html};

use super::records::{self, cut};

const FAILURES_SHOWN: usize = 5;
const TEXT_BYTES: usize = 2000;

pub(super) fn failures(trial: &Trial) -> Markup {
    html! {
        @for failure in trial.failures.iter().take(FAILURES_SHOWN) {
            p.cause {
                @if let Some(step) = &failure.step { (step) ", " }
                "key " (records::key(&failure.record)) ": " (cut(&failure.message, TEXT_BYTES))
            }
        }
        @if let Some(cause) = &trial.halted { p.cause { "It stopped: " (cut(cause, TEXT_BYTES)) } }
    }
}

pub(super) fn logs(trial: &Trial) -> Markup {
    html! {
        @if !trial.logs.is_empty() {
            div {
                p.caption { "Its functions logged" }
                pre.wrapped tabindex="0" {
                    @for line in &trial.logs { (line.level) " " (line.step) ": " (cut(&line.text, TEXT_BYTES)) "\n" }
                }
            }
        }
    }
}
