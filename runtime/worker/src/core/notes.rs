//! How tasks hear of each other.
//!
//! Each task commits a short [`Note`] as the metadata of its changelog partition's offset. Any
//! worker can read those from the consumer group, so there is no channel between nodes, and
//! waiting writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_kafka::Partition;

use super::protocol::Answer;
use super::revision::TaskId;
use super::tasks::Tasks;
use crate::changelog::{Committed, Note};

fn ids(tasks: &Tasks, stages: &BTreeSet<usize>) -> impl Iterator<Item = TaskId> {
    stages
        .iter()
        .flat_map(|stage| (0..tasks.revision.task_count(*stage)).map(|task| (*stage, task)))
}

/// What to ask for: the changelogs of the tasks of `stages` that run elsewhere.
pub(super) fn to_ask_for(tasks: &Tasks, stages: &BTreeSet<usize>) -> Vec<Partition> {
    let elsewhere = ids(tasks, stages).filter(|id| !tasks.active.contains_key(id));
    elsewhere.map(|id| tasks.revision.changelog_of(id)).collect()
}

/// The notes of every task of `stages`: this worker's as they are, and others' as committed.
pub(super) fn of_stages(
    tasks: &Tasks,
    stages: &BTreeSet<usize>,
    answer: &Answer,
) -> BTreeMap<TaskId, Note> {
    let note = |id: TaskId| match tasks.active.get(&id) {
        // A table counts as loaded only once its rows are committed, and so ahead of the stream.
        // The same goes for the last messages of a task that has finished, or been drained.
        Some(active) => {
            let Committed { loaded, finished, seal, .. } = active.committed;
            Note { loaded, finished, drained_for: seal.drained_for, ..active.note() }
        }
        None => Note::decode(answer.notes.get(&tasks.revision.changelog_of(id))),
    };
    ids(tasks, stages).map(|id| (id, note(id))).collect()
}
