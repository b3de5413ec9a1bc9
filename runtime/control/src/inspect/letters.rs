//! Dead letters and late records, read back from their topics.

use std::collections::BTreeMap;

use brooklet_engine::{Rejected, RejectedBy};
use brooklet_kafka::{Error as KafkaError, StoredRecord};
use brooklet_record::RecordLine;
use brooklet_record::batch::Row;
use brooklet_record::text::quote;
use brooklet_worker::Layout;

use crate::plans::layout_of;
use crate::status::{self, TaskName};
use crate::types::Page;
use crate::types::inspect::{Letter, Origin, Redrive, Rejection};
use crate::{Control, Error, ErrorKind};

/// A page ends early once it has this much, though it always has room for one record a partition.
const PAGE_BYTES: usize = 4 << 20;

/// How far redrives have come, by partition of the dead-letter topic.
struct Redrives {
    ordered: BTreeMap<u32, i64>,
    done: BTreeMap<TaskName, BTreeMap<u32, i64>>,
}

/// One of a pipeline's two topics of rejected records.
pub(super) struct Letters {
    topic: String,
    layout: Layout,
    /// None for late records.
    redrives: Option<Redrives>,
}

/// Newest first.
pub async fn dead_letters(
    control: &Control,
    pipeline: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Page<Letter>, Error> {
    Letters::dead(control, pipeline).await?.page(control, after, limit).await
}

/// Newest first.
pub async fn late(
    control: &Control,
    pipeline: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Page<Letter>, Error> {
    let layout = layout_of(&crate::plans::current(control, pipeline).await?.deployment.layout)?;
    Letters { topic: layout.late_topic(), layout, redrives: None }.page(control, after, limit).await
}

impl Letters {
    pub(super) async fn dead(control: &Control, pipeline: &str) -> Result<Letters, Error> {
        let revision = crate::plans::current(control, pipeline).await?;
        let layout = layout_of(&revision.deployment.layout)?;
        // This brings what is known of its tasks up to date.
        status::of_revision(control, &revision).await?;
        let (orders, topic) = (
            control.catalog.orders(pipeline).await?.unwrap_or_default(),
            layout.dead_letter_topic(),
        );
        let topic_id = control.kafka(move |cluster| cluster.topic_id(&topic)).await?;
        let is_new_topic = crate::topics::were_redrives_elsewhere(&orders, topic_id);
        let ordered = if is_new_topic { BTreeMap::new() } else { orders.redrive_to };
        let redrives = Redrives { ordered, done: control.last_known.redriven(pipeline, &layout) };
        Ok(Letters { topic: layout.dead_letter_topic(), layout, redrives: Some(redrives) })
    }

    async fn page(
        self,
        control: &Control,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<Letter>, Error> {
        let before = after.filter(|it| !it.is_empty()).map(read_cursor).transpose()?;
        control
            .kafka(move |cluster| {
                let (stored, next) =
                    cluster.page(&self.topic, &before.unwrap_or_default(), limit, PAGE_BYTES)?;
                let items = stored.iter().map(|stored| self.describe(stored).0).collect();
                Ok(Page { items, next: next.as_ref().map(write_cursor) })
            })
            .await
    }

    /// The letter at a partition and offset, or else the newest.
    pub(super) async fn one(
        self,
        control: &Control,
        at: Option<(u32, i64)>,
    ) -> Result<(Letter, Option<Rejected>), Error> {
        let topic = self.topic.clone();
        let found = control.kafka(move |cluster| -> Result<_, KafkaError> {
            match at {
                Some((partition, offset)) => cluster.record_at(&topic, partition, offset),
                None => Ok(cluster.page(&topic, &BTreeMap::new(), 1, PAGE_BYTES)?.0.pop()),
            }
        });
        let stored = found.await?.ok_or_else(|| {
            let place = at
                .map(|(partition, offset)| format!(" at offset {offset} of partition {partition}"));
            let detail =
                format!("{:?} has no dead letter{}", self.topic, place.unwrap_or_default());
            Error::new(ErrorKind::NotFound, detail)
        })?;
        Ok(self.describe(&stored))
    }

    /// A dead letter has the name that its step has now.
    fn describe(&self, stored: &StoredRecord) -> (Letter, Option<Rejected>) {
        let mut rejected = Rejected::from_record(&stored.record);
        let before_reset =
            rejected.as_mut().is_some_and(|it| self.layout.rename_letter(it).is_none());
        let author = rejected.as_ref().and_then(|rejected| rejected.author.as_ref());
        let obstacle = self.redrives.as_ref().and_then(|_| {
            let stale = "it is from before the pipeline was last reset, or deleted";
            obstacle_of(rejected.as_ref()).or(before_reset.then_some(stale))
        });
        let redrive = self.redrives.as_ref().map(|redrives| match obstacle {
            Some(_) => Redrive::Impossible,
            None => redrives.of(stored, author, &self.layout),
        });
        let foreign = || {
            let (reason, record) = (FOREIGN.into(), stored.record.clone());
            Rejection {
                step: None,
                ..rejection_of(&Rejected { reason, record, ..Rejected::default() })
            }
        };
        let letter = Letter {
            partition: stored.partition,
            offset: stored.offset,
            written_at: stored.record.time.finite(),
            module: author.and_then(|author| author.module.clone()),
            revision: author.map(|author| author.revision),
            before_reset,
            redrive,
            obstacle: obstacle.map(Into::into),
            rejection: rejected.as_ref().map_or_else(foreign, rejection_of),
        };
        (letter, rejected)
    }
}

impl Redrives {
    fn of(&self, stored: &StoredRecord, author: Option<&RejectedBy>, layout: &Layout) -> Redrive {
        let is_past =
            |offsets: &BTreeMap<u32, i64>| offsets.get(&stored.partition) > Some(&stored.offset);
        // After a move it is not known here which task has taken its author's place.
        let is_done = match author.filter(|author| author.generation == layout.generation()) {
            Some(author) => {
                self.done.get(&(author.stage.clone(), author.task)).is_some_and(is_past)
            }
            None => {
                self.done.len() >= layout.task_count() as usize && self.done.values().all(is_past)
            }
        };
        match is_past(&self.ordered) {
            false => Redrive::Possible,
            true if is_done => Redrive::Done,
            true => Redrive::Ordered,
        }
    }
}

const FOREIGN: &str = "Brooklet did not write it to this topic";

/// Why a dead letter cannot be put back in, whatever the pipeline.
pub(super) fn obstacle_of(rejected: Option<&Rejected>) -> Option<&'static str> {
    match rejected {
        None => Some(FOREIGN),
        Some(Rejected { truncated_from: Some(_), .. }) => Some("it was cut short to fit its topic"),
        Some(Rejected { place: None, .. }) => {
            Some("what failed was a timer or a merge, not a record")
        }
        Some(_) => None,
    }
}

pub(super) fn rejection_of(rejected: &Rejected) -> Rejection {
    let (message, frames) = rejected.reason.split_once("\n  at ").unwrap_or((&rejected.reason, ""));
    let partner =
        |value| RecordLine::from(Row { value: Some(value), headers: &[], ..rejected.record.row() });
    Rejection {
        step: Some(rejected.step.clone()),
        function: rejected.function.clone(),
        message: message.into(),
        backtrace: frames.split_terminator("\n  at ").map(Into::into).collect(),
        origin: rejected.origin.as_ref().map(|at| Origin {
            topic: at.topic.to_string(),
            partition: at.partition,
            offset: at.offset,
        }),
        record: rejected.record.row().into(),
        partner: rejected.partner.as_deref().map(partner),
        truncated_from: rejected.truncated_from.map(|bytes| bytes as u64),
    }
}

/// `PARTITION:OFFSET` for each partition, with commas between.
fn write_cursor(before: &BTreeMap<u32, i64>) -> String {
    let places: Vec<_> =
        before.iter().map(|(number, offset)| format!("{number}:{offset}")).collect();
    places.join(",")
}

fn read_cursor(text: &str) -> Result<BTreeMap<u32, i64>, Error> {
    let place = |text: &str| {
        let (number, offset) = text.split_once(':')?;
        Some((number.parse().ok()?, offset.parse().ok()?))
    };
    text.split(',').map(place).collect::<Option<_>>().ok_or_else(|| {
        let shown = quote(text.as_bytes());
        Error::new(
            ErrorKind::Malformed,
            format!("the parameter \"after\" is {shown}; give the \"next\" of the page before"),
        )
    })
}
