//! How a pipeline is doing, and what it gives.

use brooklet_control::types::{PipelineState, PipelineStatus};
use maud::{Markup, html};

use super::subject::Subject;
use super::waiting;
use crate::dashboard::charts::{self, PERIODS};
use crate::dashboard::figures::{count, duration, rate};
use crate::dashboard::parts::{known, tile};
use crate::dashboard::{graph, history, latest, results};

/// Each costs a read of Kafka every second. The graph links to the topics of the rest.
const SINKS_SHOWN: usize = 6;

pub(super) async fn tab(subject: &Subject<'_>) -> Markup {
    let Subject { visit, status, .. } = subject;
    let readable = status.sinks.iter().filter(|sink| visit.caller.may_read(&sink.topic));
    let sinks = Vec::from_iter(readable.take(SINKS_SHOWN));
    let topics = sinks.iter().map(|sink| sink.topic.as_str()).collect();
    let latest = latest::of_topics(&visit.app.control, &visit.app.latest_results, topics).await;
    html! {
        (figures(subject))
        section.card #graph { (graph::draw(&subject.file, Some(status))) }
        (recent_past(subject))
        @if let Some(plan) = &subject.plan {
            (waiting::section(plan, &subject.revision.deployment, status))
        }
        @for (sink, latest) in sinks.iter().zip(&latest) {
            @let label = format!("Latest results: {}", sink.name);
            section.card id={ "sink-" (sink.name) } {
                header {
                    h2 { (label) }
                    p.meta { span { "Topic " a href={ "/topics/" (sink.topic) } { (sink.topic) } } }
                }
                (results::show(&label, latest.as_deref(), no_results(subject)))
            }
        }
        @if status.sinks.len() > sinks.len() {
            p.muted { "Choose one of the other sinks in the graph to see its records." }
        }
    }
}

/// For a token that may not see its records or its file.
pub(super) fn status_only(subject: &Subject) -> Markup {
    html! { (figures(subject)) (recent_past(subject)) }
}

fn figures(subject: &Subject) -> Markup {
    let PipelineStatus { rates, counters, counters_are_current, lag, lag_seconds, .. } =
        subject.status;
    let last_known = if counters_are_current { "" } else { ", when last known" };
    let flow = |label, per_second: Option<f64>, total: Option<u64>| {
        let note = html! { "a second" @if let Some(total) = total { " · " (count(total)) " in all" (last_known) } };
        tile(label, known(per_second, rate), note, false)
    };
    let behind = html! {
        @match lag.zip(lag_seconds) {
            None => "not every task can tell",
            Some((0, _)) => "up to date",
            Some((_, seconds)) => { "records · " (duration(seconds)) " behind" },
        }
    };
    let rejected = |label, number: Option<u64>, tab, words| {
        let note = html! {
            @match number {
                None => "not every task has told",
                Some(0) => { @if counters_are_current { "none so far" } @else { "when last known" } },
                Some(_) if !subject.visit.caller.sees_records() => "in all",
                Some(_) => a href=(subject.path(tab)) { (words) },
            }
        };
        tile(label, known(number, count), note, number > Some(0))
    };
    let failed = counters.map(|it| it.failed);
    html! {
        dl.tiles #figures {
            (flow("In", rates.map(|it| it.read_per_second), counters.map(|it| it.read)))
            (flow("Out", rates.map(|it| it.written_per_second), counters.map(|it| it.written)))
            (tile("Lag", known(lag, count), behind, false))
            (rejected("Late", counters.map(|it| it.late), "late", "See late records"))
            @if let Some(step) = &subject.status.failed_step {
                (tile("Failed", "halted", html! {
                    "at " (step)
                    @if let Some(failed @ 1..) = failed { " · " a href=[subject.visit.caller.sees_records().then(|| subject.path("dead-letters"))] { (count(failed)) " before" } }
                }, true))
            } @else {
                (rejected("Failed", failed, "dead-letters", "See dead letters"))
            }
            @if let Some(lost @ 1..) = counters.map(|it| it.lost) {
                (tile("Lost", count(lost), html! { "removed before they were read" }, true))
            }
        }
    }
}

fn recent_past(subject: &Subject) -> Markup {
    let asked =
        PERIODS.into_iter().find(|(name, _)| subject.visit.parameter("last") == Some(*name));
    let (chosen, millis) = asked.unwrap_or(PERIODS[0]);
    let samples = history::leading_to(
        &subject.visit.app.control,
        &subject.visit.app.history,
        &subject.status,
        millis,
    );
    html! {
        section.card #charts {
            header {
                h2 { "History" }
                nav.choices aria-label="Period" {
                    @for (name, _) in PERIODS {
                        a href={ "?last=" (name) } aria-current=[(name == chosen).then_some("true")] { (name) }
                    }
                }
            }
            (charts::all(&samples, millis))
        }
    }
}

fn no_results(subject: &Subject) -> Markup {
    let (state, counters) = (subject.status.state, subject.status.counters.unwrap_or_default());
    let input = subject.file.sources.first().map_or("TOPIC", |it| it.subscription.as_str());
    html! {
        div.nothing {
            p { strong { "No results yet" } }
            @if state == PipelineState::Finished {
                p { "It has finished, and none of the " (counters.read) " records that it read gave a result." }
            } @else if state != PipelineState::Running {
                p { "They will appear here once the pipeline is running." }
            } @else if counters.read == 0 {
                p { "Nothing has been read. To send records from a file:" }
                pre tabindex="0" {
                    "brooklet produce " (input) " FILE --brokers " (subject.visit.app.control.cluster.brokers())
                }
            } @else if counters.failed > 0 {
                p { "Records are failing. The " a href=(subject.path("dead-letters")) { "dead letters" } " say why." }
            } @else {
                p { "Records are being read, but none has reached this sink. A window gives its result when it closes." }
            }
        }
    }
}
