//! Finding out why records are missing, before the pipeline is failed for it.
//!
//! A worker that was frozen may be looking for what its successor has since read, purged or
//! replaced. That is no loss, and a new start mends it.

use brooklet_kafka::Partition;

use super::error::WorkerError;
use super::ownership::Ownership;
use super::protocol::{Answer, Now, Query};
use super::tasks::Tasks;

pub(super) enum Gap {
    /// The next record of this partition is not there.
    Input(Partition),
    /// A changelog that was restored up to `end` did not give a whole state.
    Changelog { partition: Partition, end: i64, cause: String },
}

impl Gap {
    pub(super) fn query(&self) -> Query {
        let (Gap::Input(partition) | Gap::Changelog { partition, .. }) = self;
        let asked = vec![partition.clone()];
        Query { beginnings: asked.clone(), ends: asked, ..Query::default() }
    }

    pub(super) fn explain(
        self,
        answer: &Answer,
        tasks: &Tasks,
        ownership: &Ownership,
        now: Now,
    ) -> WorkerError {
        let partition = match self {
            Gap::Input(partition) => partition,
            Gap::Changelog { partition, end, cause }
                if answer.ends.get(&partition) == Some(&end) =>
            {
                return WorkerError::Fatal(cause);
            }
            // Compaction may have replaced records before the end with a later owner's.
            Gap::Changelog { .. } => {
                return WorkerError::Restartable(
                    "a changelog was written to during its restore".into(),
                );
            }
        };
        let (topic, number) = &partition;
        let readers = tasks.active.values().filter_map(|it| Some((it, it.inputs.get(&partition)?)));
        let slowest = readers.min_by_key(|(_, input)| input.position);
        let slowest = slowest.filter(|(active, _)| ownership.is_sure_of(&active.changelog, now));
        let bounds = answer.beginnings.get(&partition).zip(answer.ends.get(&partition));
        match slowest.map(|(_, input)| (input.position, input.is_inbox)).zip(bounds) {
            Some(((next, is_inbox), (&oldest, _))) if oldest > next => {
                let gap = format!("offsets {next} to {} of partition {number}", oldest - 1);
                if is_inbox {
                    WorkerError::state_is_lost(topic, &format!("no longer has {gap}"))
                } else if tasks.orders.may_skip_to(&partition) >= oldest {
                    WorkerError::Restartable(format!("skipping {gap} of {topic:?}, as ordered"))
                } else {
                    WorkerError::Fatal(format!(
                        "{gap} of {topic:?} were deleted before they were read; \
                         `brooklet resume --skip-lost` goes on without them"
                    ))
                }
            }
            Some(((next, _), (_, &end))) if end < next => WorkerError::Fatal(format!(
                "partition {number} of {topic:?} ends at offset {end}, and had been read up to {next}, \
                 so it was truncated or made anew; reset the pipeline"
            )),
            _ => WorkerError::Restartable(format!(
                "reading partition {number} of {topic:?} lost its place"
            )),
        }
    }
}
