//! A pipeline's revisions, each with how it differs from the one before.

use brooklet_control::change;
use brooklet_control::types::RevisionDescription;
use maud::{Markup, html};

use super::subject::Subject;
use crate::api::Problem;
use crate::dashboard::diff;
use crate::dashboard::figures::moment;
use crate::dashboard::parts::{Icon, paging};
use crate::dashboard::records::cut;

const REVISIONS_A_PAGE: u32 = 10;
const FILE_BYTES: usize = 64 << 10;

pub(super) async fn tab(subject: &Subject<'_>) -> Result<Markup, Problem> {
    let after = subject.visit.parameter("after").and_then(|text| text.parse().ok());
    let page =
        change::revisions(&subject.visit.app.control, subject.name(), after, REVISIONS_A_PAGE)
            .await?;
    Ok(html! {
        @for revision in &page.items { (card(subject, revision)) }
        (paging(&subject.path("revisions"), after.is_none(), page.next.as_deref()))
    })
}

fn card(subject: &Subject, revision: &RevisionDescription) -> Markup {
    let number = revision.revision;
    let is_current = number == subject.status.revision;
    html! {
        section.card id={ "revision-" (number) } {
            header {
                div.row {
                    h2 { "Revision " (number) }
                    span.tag.warning[revision.reset] { (revision.reason()) }
                    @if is_current { span.tag.good { "current" } }
                }
                div.meta {
                    @for module in &revision.modules { code { (module) } }
                    span { (moment(revision.deployed_at)) " UTC" @if let Some(author) = &revision.author { ", by " (author) } }
                    @if subject.visit.viewer.may_write() && !is_current {
                        button.roll-back data-action=(subject.post(&format!("rollback?to={number}")))
                            data-ask={ "Roll back to revision " (number) "?" }
                            data-consequence="A new revision takes its code and settings. What has been written stays, and so does all state that you do not give up below."
                            data-if-match=(subject.tag()) data-fields="drop_state reset force" data-name=(subject.name())
                            data-done={ "Rolled back to revision " (number) "." }
                            data-unchanged={ "Nothing changed: revision " (subject.tag()) " already has the code and settings of " (number) "." }
                            { (Icon::Undo) "Roll back" }
                    }
                }
            }
            @match revision.diff.as_deref() {
                None => p.padded.muted { "The first revision." },
                Some("") => p.padded.muted { "The same code and settings as the one before." },
                Some(difference) => (diff::show(difference)),
            }
            details.file {
                summary.muted { "The whole file" }
                div.padded { pre.wrapped tabindex="0" { (cut(&revision.text, FILE_BYTES)) } }
            }
        }
    }
}
