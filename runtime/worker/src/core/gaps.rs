//! Finding out why records are missing, and going on only where an operator has said so.
//!
//! A worker that was frozen may be looking for what its successor has since read, purged or
//! replaced. That is no loss, and a new start mends it.

use brooklet_kafka::{Partition, Position, TopicInfo, TopicUuid};
use brooklet_plan::definition::{Source, Subscription};
use brooklet_plan::{Operation, Plan};

use super::error::{Result, WorkerError};
use super::ownership::Ownership;
use super::protocol::{Answer, Now, Query};
use super::tasks::Tasks;
use crate::Orders;

pub(super) enum Gap {
    /// The next record of this partition is not there.
    Input(Partition),
    /// A changelog that was restored up to `end` did not give a whole state.
    Changelog { partition: Partition, end: i64, cause: String },
}

/// What has become of a log since a task was at some position in it.
#[derive(Clone, Copy)]
enum Loss {
    /// Its topic was deleted, and this one made under its name.
    Replaced(Option<TopicUuid>),
    /// It now begins here.
    Expired(i64),
    /// From here on it holds other records than those that were read, if any.
    Truncated(i64),
}

impl Gap {
    pub(super) fn query(&self, tasks: &Tasks) -> Query {
        let (Gap::Input(partition) | Gap::Changelog { partition, .. }) = self;
        let (asked, topics) = (vec![partition.clone()], vec![partition.0.to_string()]);
        let epoch = slowest(partition, tasks).and_then(|position| position.leader_epoch);
        let epoch_ends = epoch.map(|epoch| (partition.clone(), epoch)).into_iter().collect();
        Query { topics, beginnings: asked.clone(), ends: asked, epoch_ends, ..Query::default() }
    }

    /// Moves the tasks past the gap, if that is allowed.
    pub(super) fn resolve(
        self,
        answer: &Answer,
        tasks: &mut Tasks,
        ownership: &Ownership,
        now: Now,
    ) -> Result {
        match self {
            Gap::Input(partition) => pass(&partition, answer, tasks, (ownership, now)),
            Gap::Changelog { partition, end, cause }
                if answer.ends.get(&partition) == Some(&end) =>
            {
                Err(WorkerError::Fatal(cause))
            }
            // Compaction may have replaced records before the end with a later owner's.
            Gap::Changelog { .. } => Err(WorkerError::Restartable(
                "a changelog was written to during its restore".into(),
            )),
        }
    }
}

/// Where two tasks read one partition, it is fetched for the one that is behind.
fn slowest(partition: &Partition, tasks: &Tasks) -> Option<Position> {
    let inputs = tasks.active.values().filter_map(|active| active.inputs.get(partition));
    inputs
        .filter(|input| !input.has_ended)
        .map(|input| input.position)
        .min_by_key(|position| position.offset)
}

fn pass(
    partition: &Partition,
    answer: &Answer,
    tasks: &mut Tasks,
    (ownership, now): (&Ownership, Now),
) -> Result {
    let ((topic, number), plan) = (partition, &tasks.revision.plan);
    let adrift = || {
        WorkerError::Restartable(format!("reading partition {number} of {topic:?} lost its place"))
    };
    let found = answer.topics.get(&**topic).ok_or_else(adrift)?;
    let asked_epoch = slowest(partition, tasks).and_then(|position| position.leader_epoch);
    let mut has_moved = false;
    for active in tasks.active.values_mut() {
        let Some(input) = active.inputs.get_mut(partition).filter(|it| !it.has_ended) else {
            continue;
        };
        let at = input.position;
        let epoch_end = answer.epoch_ends.get(partition).filter(|_| at.leader_epoch == asked_epoch);
        let Some(loss) = Loss::of(at, partition, (found, epoch_end.copied()), answer) else {
            continue;
        };
        let source = plan.source_of(active.id.0).filter(|_| !input.is_inbox);
        let can_pass = source.is_some_and(|source| loss.can_be_passed(source, plan));
        if !can_pass
            || !(loss.is_expected(source) || loss.is_written_off(partition, found, &tasks.orders))
        {
            let what = loss.describe(at.offset, partition);
            return Err(match source {
                _ if !ownership.is_sure_of(&active.changelog, now) => adrift(),
                None => WorkerError::state_is_lost(topic, &format!("is not whole: {what}")),
                Some(_) if can_pass => WorkerError::Fatal(format!("{what}; {}", loss.remedy())),
                Some(_) => WorkerError::Fatal(format!(
                    "{what}; a table with a key of its own orders its rows by their offsets, so reset the pipeline"
                )),
            });
        }
        tracing::warn!("going on, though {}", loss.describe(at.offset, partition));
        let (next, lost) = match loss {
            Loss::Replaced(topic_id) => {
                let unread = input.known_end.map_or(0, |end| end - at.offset);
                (Position { topic_id, ..Position::default() }, unread)
            }
            Loss::Expired(offset) => {
                (Position { offset, leader_epoch: None, ..at }, offset - at.offset)
            }
            Loss::Truncated(offset) => (Position { offset, leader_epoch: None, ..at }, 0),
        };
        input.move_to(next);
        active.task.count_lost(lost.max(0).unsigned_abs());
        (has_moved, tasks.is_dirty) = (true, true);
    }
    has_moved.then_some(()).ok_or_else(adrift)
}

impl Loss {
    fn of(
        at: Position,
        partition: &Partition,
        (topic, epoch_end): (&TopicInfo, Option<i64>),
        answer: &Answer,
    ) -> Option<Loss> {
        if TopicUuid::differ(at.topic_id, topic.id) {
            return Some(Loss::Replaced(topic.id));
        }
        let (beginning, end) = (*answer.beginnings.get(partition)?, *answer.ends.get(partition)?);
        if beginning > at.offset {
            return Some(Loss::Expired(beginning));
        }
        let agrees_up_to = epoch_end.unwrap_or(end).min(end).max(beginning);
        (agrees_up_to < at.offset).then_some(Loss::Truncated(agrees_up_to))
    }

    /// Not where offsets that come again would lose against those in state.
    fn can_be_passed(self, source: &Source, plan: &Plan) -> bool {
        let mut nodes = plan.stages.iter().flat_map(|stage| &stage.nodes);
        let ranks_rows = source.table
            && (source.key.is_some()
                || nodes.any(|it| matches!(&it.operation, Operation::Latest { sides, ordered_sides } if sides != ordered_sides)));
        matches!(self, Loss::Expired(_)) || !ranks_rows
    }

    /// A pattern's topics come and go. A table would keep the rows of the one that went.
    fn is_expected(self, source: Option<&Source>) -> bool {
        matches!(self, Loss::Replaced(_))
            && source.is_some_and(|it| {
                !it.table && matches!(it.subscription, Subscription::Pattern { .. })
            })
    }

    fn is_written_off(
        self,
        (topic, number): &Partition,
        found: &TopicInfo,
        orders: &Orders,
    ) -> bool {
        let seen = orders.written_off.get(&**topic);
        seen.filter(|seen| !TopicUuid::differ(seen.topic_id, found.id)).is_some_and(|seen| {
            match self {
                Loss::Replaced(_) => seen.topic_id.is_some(),
                Loss::Expired(beginning) => seen.beginnings.get(number) >= Some(&beginning),
                Loss::Truncated(_) => {
                    let index = *number as usize;
                    seen.leader_epochs
                        .get(index)
                        .is_some_and(|it| Some(it) >= found.leader_epochs.get(index))
                }
            }
        })
    }

    fn describe(self, next: i64, (topic, number): &Partition) -> String {
        match self {
            Loss::Replaced(_) => format!(
                "the topic {topic:?} was deleted and made again, when its partition {number} had been read up to offset {next}"
            ),
            Loss::Expired(beginning) => format!(
                "offsets {next} to {} of partition {number} of {topic:?} were deleted before they were read",
                beginning - 1
            ),
            Loss::Truncated(offset) => format!(
                "partition {number} of {topic:?} was truncated to offset {offset}, when it had been read up to {next}"
            ),
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Loss::Replaced(_) => {
                "`brooklet resume --skip-lost` reads the new topic, and keeps the state"
            }
            Loss::Expired(_) => "`brooklet resume --skip-lost` goes on without them",
            Loss::Truncated(_) => {
                "`brooklet resume --skip-lost` reads on from there, and keeps the state"
            }
        }
    }
}
