//! What can be done to a pipeline, and what it has to say of itself.

use brooklet_control::types::PipelineState;
use maud::{Markup, html};

use super::subject::Subject;
use crate::dashboard::figures::{count, counted};
use crate::dashboard::parts::{Icon, known, sentence, warnings};

pub(super) fn buttons(subject: &Subject) -> Markup {
    let name = subject.name();
    html! {
        div.row #controls {
            a.button #edit href=(subject.path("edit")) { (Icon::Edit) "Edit" }
            // One id for both, so that the focus stays when one becomes the other.
            @if subject.status.pause_ordered {
                button #pause data-action=(subject.post("resume")) data-ask={ "Resume " (name) "?" }
                    data-consequence="It reads on from where it paused."
                    data-done={ "Resuming " (name) "." } { (Icon::Play) "Resume" }
            } @else {
                button #pause data-action=(subject.post("pause")) data-ask={ "Pause " (name) "?" }
                    data-consequence="Its tasks commit, keep their state, and read nothing until you resume it. Input waits in Kafka for as long as its topic keeps it."
                    data-done={ "Pausing " (name) "." } { (Icon::Pause) "Pause" }
            }
            button.danger #reset data-action=(subject.post("reset")) data-ask={ "Reset " (name) "?" }
                data-consequence="All of its state is cleared, and its input is read again. What it has written stays, so its sinks may get those results a second time."
                data-if-match=(subject.tag()) data-fields="to force name" data-name=(name) data-done={ "Reset " (name) "." } { "Reset" }
            button.danger #delete data-action={ "DELETE /v1/pipelines/" (name) } data-ask={ "Delete " (name) "?" }
                data-consequence="Its state, revisions and internal topics are removed for good. Its sink, dead-letter and late topics stay."
                data-if-match=(subject.tag()) data-fields="name" data-name=(name) data-done={ "Deleted " (name) "." } data-then="/" { "Delete" }
        }
    }
}

pub(super) fn alerts(subject: &Subject) -> Markup {
    let status = &subject.status;
    let older = status.running_revision.filter(|running| *running < status.revision);
    html! {
        div.stack #alerts {
            @match (status.state, &status.cause, older) {
                (PipelineState::Failed, cause, _) => (failed(subject, cause.as_deref().unwrap_or_default())),
                (PipelineState::Paused, ..) => div.alert {
                    p { strong { "Paused. " } "It keeps its state, and reads nothing until it is resumed." }
                },
                (PipelineState::Finished, ..) => div.alert {
                    p { strong { "Finished. " } "Every source has reached its end, and all results are written. Delete it to free its state." }
                },
                (PipelineState::Stalled, Some(cause), _) => div.alert.failed {
                    p { strong { "Stalled. " } (sentence(cause)) }
                },
                (PipelineState::Moving, Some(cause), _) => div.alert {
                    p { strong { "Moving. " } (sentence(cause)) }
                    @if let Some(moving) = status.moving.as_ref().filter(|it| it.total > 0) {
                        progress aria-label="This part of the move" value=(moving.done) max=(moving.total) {}
                    }
                },
                (_, Some(cause), _) => div.alert { p { strong { "Not running yet. " } (sentence(cause)) } },
                (_, _, Some(older)) => div.alert {
                    p { "Revision " (older) " runs on until every node has loaded revision " (status.revision) "." }
                },
                _ => {},
            }
            @if status.redrive_remaining > 0 {
                div.alert {
                    @if status.state == PipelineState::Running {
                        p { strong { "Redriving. " } "At most " (counted(status.redrive_remaining, "dead letter")) " to go." }
                    } @else {
                        p { strong { "A redrive is ordered. " } "It goes on once the pipeline is running." }
                    }
                }
            }
            @if status.redrive_gone > 0 {
                div.alert.failed {
                    p { strong { "Dead letters are gone. " } "The last redrive found " (counted(status.redrive_gone, "offset")) " deleted." }
                }
            }
            @if let Some(read) = status.read().filter(|_| subject.is_unfinished_backfill()) {
                (backfill(read, status.lag))
            }
            (warnings(&status.notices))
        }
    }
}

fn backfill(read: u64, lag: Option<u64>) -> Markup {
    html! {
        div.alert #backfill {
            p { strong { "Backfill. " } (counted(read, "record")) " read, and " (known(lag, count)) " to go before its end." }
            @if let Some(lag) = lag { progress aria-label="The backfill" value=(read) max=((read + lag).max(1)) {} }
        }
    }
}

fn failed(subject: &Subject, cause: &str) -> Markup {
    let name = subject.name();
    html! {
        div.alert.failed {
            strong { "This pipeline has stopped." }
            p.cause tabindex="0" { (cause) }
            p { "Mend the cause and deploy the change, or roll back. If the cause lay outside the pipeline, try again." }
            @if subject.status.pause_ordered { p { "It has also been told to pause, and stays paused until you resume it." } }
            @if subject.visit.viewer.may_write() {
                div.row {
                    button #retry data-action=(subject.post("resume?keep_pause=true"))
                        data-done={ "Starting " (name) " again." } { "Try again" }
                    @if cause.contains("--skip-lost") {
                        button.danger data-action=(subject.post("resume?keep_pause=true&skip_lost=true"))
                            data-ask="Go on without the lost input?"
                            data-consequence="Records were deleted before they were read. It goes on with what its topics have now, and results will lack the rest."
                            data-done={ "Starting " (name) " again." } { "Skip the lost input" }
                    }
                }
            }
        }
    }
}
