//! How a pipeline is doing, and what it gives.

use brooklet_control::types::{PipelineState, PipelineStatus};
use maud::{Markup, html};

use super::subject::Subject;
use super::waiting;
use crate::dashboard::charts::{self, PERIODS};
use crate::dashboard::figures::{count, duration, rate};
use crate::dashboard::parts::tile;
use crate::dashboard::{graph, history, latest, results};

/// Each costs a read of Kafka every second. The graph links to the topics of the rest.
const SINKS_SHOWN: usize = 6;

pub(super) async fn tab(subject: &Subject<'_>) -> Markup {
    let Subject { visit, status, .. } = subject;
    let sinks = &status.sinks[..status.sinks.len().min(SINKS_SHOWN)];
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

fn figures(subject: &Subject) -> Markup {
    let PipelineStatus { rates, counters, lag, lag_seconds, .. } = subject.status;
    let a_second = |total| html! { "a second · " (count(total)) " in all" };
    let behind = html! {
        @if lag == 0 { "up to date" } @else { "records · " (duration(lag_seconds)) " behind" }
    };
    let see = |number: u64, tab: &str, words: &str| {
        html! { @if number == 0 { "none so far" } @else { a href=(subject.path(tab)) { (words) } } }
    };
    let (late, failed) = (counters.late, counters.failed);
    html! {
        dl.tiles #figures {
            (tile("In", &rate(rates.read_per_second), a_second(counters.read), false))
            (tile("Out", &rate(rates.written_per_second), a_second(counters.written), false))
            (tile("Lag", &count(lag), behind, false))
            (tile("Late", &count(late), see(late, "late", "See late records"), late > 0))
            (tile("Failed", &count(failed), see(failed, "dead-letters", "See dead letters"), failed > 0))
            @if counters.lost > 0 {
                (tile("Lost", &count(counters.lost), html! { "removed before they were read" }, true))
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
    let PipelineStatus { state, counters, .. } = subject.status;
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
