//! Dead letters and late records.

use brooklet_control::inspect;
use brooklet_control::types::PipelineState;
use brooklet_control::types::inspect::{Letter, Redrive};
use maud::{Markup, html};

use super::subject::Subject;
use crate::api::Problem;
use crate::dashboard::figures::{count, moment};
use crate::dashboard::parts::{Icon, nothing, paging, sentence};
use crate::dashboard::records::{self, cut};

const LETTERS_A_PAGE: usize = 25;
const HEADLINE_BYTES: usize = 300;
const TEXT_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dead,
    Late,
}

pub(super) async fn tab(subject: &Subject<'_>, kind: Kind) -> Result<Markup, Problem> {
    let Subject { visit, status, .. } = subject;
    let (app, name, after) = (&visit.app, subject.name(), visit.parameter("after"));
    let (tab, title, topic, page) = match kind {
        Kind::Dead => {
            let page = inspect::dead_letters(&app.control, name, after, LETTERS_A_PAGE).await?;
            ("dead-letters", "Dead letters", &status.dead_letter_topic, page)
        }
        Kind::Late => {
            let page = inspect::late(&app.control, name, after, LETTERS_A_PAGE).await?;
            ("late", "Late records", &status.late_topic, page)
        }
    };
    let may_repair = kind == Kind::Dead && visit.viewer.may_write();
    let may_be_waiting = page.next.is_some()
        || page.items.iter().any(|letter| letter.redrive == Some(Redrive::Possible));
    Ok(html! {
        section.card #letters {
            header {
                h2 { (title) }
                div.meta {
                    span { "Topic " a href={ "/topics/" (topic) } { (topic) } }
                    @if may_repair && may_be_waiting { (redrive(subject)) }
                }
            }
            @if page.items.is_empty() {
                (none(subject, kind))
            } @else {
                @for letter in &page.items { (entry(subject, letter, may_repair)) }
                footer {
                    @match kind {
                        Kind::Dead => "Newest first. Replay one to reproduce it, deploy the fix, and then redrive them all.",
                        Kind::Late => { "Newest first. A longer " code { "grace" } " on the source makes windows wait for such records." },
                    }
                }
            }
        }
        (paging(&subject.path(tab), after.is_none(), page.next.as_deref()))
    })
}

fn redrive(subject: &Subject) -> Markup {
    let is_running = subject.status.state == PipelineState::Running;
    html! {
        button.primary #redrive data-action=(subject.post("dead-letters/redrive"))
            data-ask="Redrive the dead letters?"
            data-consequence={
                "Each that is still waiting goes back in at the step where it failed, once, under revision "
                (subject.status.revision)
                ". One that fails again becomes a new dead letter, and one whose window has closed is late."
            }
            data-if-match=(subject.tag())
            data-done=(if is_running { "The dead letters are going back in." } else { "The redrive is ordered, and begins once the pipeline is running." })
            { (Icon::Undo) "Redrive" }
    }
}

fn none(subject: &Subject, kind: Kind) -> Markup {
    match kind {
        Kind::Dead if subject.status.failed_step.is_some() => nothing(
            "No dead letters",
            html! { "The records that halted the pipeline are still in its input, and are read again when it starts." },
        ),
        Kind::Dead if subject.status.counters.is_some_and(|it| it.failed > 0) => nothing(
            "No dead letters",
            html! { "Records have failed, but " code { "on_error" } " skipped them, or the topic no longer keeps them." },
        ),
        Kind::Dead => nothing(
            "No dead letters",
            html! { "A record that a function fails on is kept here, with the reason, until you have mended the fault." },
        ),
        Kind::Late => nothing(
            "No late records",
            html! { "A record that arrives after its window has closed is kept here, so none is lost unseen." },
        ),
    }
}

fn entry(subject: &Subject, letter: &Letter, may_replay: bool) -> Markup {
    let Letter { partition, offset, rejection, .. } = letter;
    let headline = rejection.message.lines().take(3).collect::<Vec<_>>().join(" ");
    html! {
        details.letter id={ "letter-" (partition) "-" (offset) } data-holds {
            summary {
                time { (letter.written_at.map_or_else(|| "–".into(), moment)) }
                @if let Some(step) = &rejection.step { strong { (cut(step, 100)) } }
                @if !rejection.record.key.is_null() { code { (cut(&rejection.record.key_text(), 24)) } }
                span.text { (cut(&headline, HEADLINE_BYTES)) }
                @if letter.before_reset { span.tag { "from before a reset" } }
                @match letter.redrive {
                    Some(Redrive::Possible) => span.tag.warning { "waiting" },
                    Some(Redrive::Ordered) => span.tag.accent { "redrive ordered" },
                    Some(Redrive::Done) => span.tag.good { "redriven" },
                    Some(Redrive::Impossible) => span.tag { "cannot be redriven" },
                    None => {},
                }
            }
            div.stack.padded {
                (facts(letter))
                (block("Reason", &rejection.message))
                (block("Value", &rejection.record.payload_text()))
                @if let Some(partner) = &rejection.partner { (block("Its partner in the join", &partner.payload_text())) }
                @if !rejection.record.headers.is_empty() {
                    (block("Headers", &serde_json::Value::from(rejection.record.headers.clone()).to_string()))
                }
                @if !rejection.backtrace.is_empty() { (block("Backtrace", &rejection.backtrace.join("\n"))) }
                @if let Some(obstacle) = &letter.obstacle { p.muted { (sentence(obstacle)) } }
                @if may_replay && rejection.step.is_some() {
                    div.row {
                        button.replay data-show={ (subject.path("replay")) "?partition=" (partition) "&offset=" (offset) }
                            aria-controls={ "replay-" (partition) "-" (offset) } { (Icon::Play) "Replay" }
                        span.muted { "Runs it through revision " (subject.status.revision) ", and writes nothing." }
                    }
                    div.stack id={ "replay-" (partition) "-" (offset) } data-keep role="status" {}
                }
            }
        }
    }
}

fn facts(letter: &Letter) -> Markup {
    let rejection = &letter.rejection;
    let origin = rejection.origin.as_ref();
    let facts = [
        ("Time (UTC)", Some(records::when(&rejection.record))),
        (
            "Read from",
            origin.map(|it| {
                format!("{}, partition {}, offset {}", it.topic, it.partition, it.offset)
            }),
        ),
        ("Function", rejection.function.clone()),
        ("Module", letter.module.clone()),
        ("Revision", letter.revision.map(|number| number.to_string())),
        ("Cut short from", rejection.truncated_from.map(|bytes| format!("{} bytes", count(bytes)))),
    ];
    html! {
        dl.facts {
            div { dt { "Key" } dd { (records::key(&rejection.record)) } }
            @for (label, fact) in facts {
                @if let Some(fact) = fact { div { dt { (label) } dd { (cut(&fact, HEADLINE_BYTES)) } } }
            }
        }
    }
}

fn block(caption: &str, text: &str) -> Markup {
    html! { div { p.caption { (caption) } pre.wrapped tabindex="0" { (cut(text, TEXT_BYTES)) } } }
}
