//! What one dead letter gives when it is run again.

use brooklet_control::inspect;
use brooklet_control::types::inspect::Replay;
use maud::{Markup, html};

use super::subject::current;
use crate::api::Problem;
use crate::dashboard::figures::counted;
use crate::dashboard::frame::Visit;
use crate::dashboard::{records, trial};

pub(in crate::dashboard) async fn replay(visit: Visit) -> Result<Markup, Problem> {
    let name = current(&visit).await?.pipeline;
    let partition = visit.parameter("partition").and_then(|text| text.parse().ok());
    let offset = visit.parameter("offset").and_then(|text| text.parse().ok());
    let place = partition.zip(offset);
    let place =
        place.ok_or_else(|| Problem::bad_request("give a dead letter's partition and offset"))?;
    let Replay { revision, knows_lateness, given, trial, .. } =
        inspect::replay(&visit.app.control, &name, Some(place), None).await?;
    let records = if given.is_empty() { &trial.outputs } else { &given };
    Ok(html! {
        @if trial.failed > 0 || trial.halted.is_some() {
            div.alert.failed { strong { "It fails under revision " (revision) " too." } (trial::failures(&trial)) }
        } @else if trial.late > 0 {
            div.alert.warning {
                p {
                    strong { "A redrive would make it late. " }
                    "It no longer fails under revision " (revision) ", but its window has closed. Only a reset would count it there."
                }
            }
        } @else {
            div.alert.good[knows_lateness] {
                p {
                    strong { "It passes under revision " (revision) ". " }
                    "On empty state, it gives " (counted(records.len() as u64, "record")) "."
                    @if !knows_lateness { " Whether it would be late is not known while the pipeline's tasks are not running." }
                }
            }
        }
        @if !records.is_empty() { div.card { (records::list("What it gives", records)) } }
        (trial::logs(&trial))
    })
}
