//! Each stage's watermark, and the partition that holds it back.

use std::collections::BTreeMap;

use brooklet_engine::name_of_task;

use crate::types::{StageWatermark, TaskStatus};

/// `tasks` are in the order of their stages' names.
pub(super) fn watermarks(tasks: &[TaskStatus]) -> Vec<StageWatermark> {
    let stages = tasks.chunk_by(|a, b| a.stage == b.stage);
    // A task with neither a watermark nor anything that holds one back has no input to wait for.
    let slowest = stages.filter_map(|stage| {
        stage.iter().min_by_key(|task| {
            (
                task.watermark.is_none() && task.held_by.is_none(),
                task.watermark,
                task.held_by.is_none(),
            )
        })
    });
    let of_stage = |task: &TaskStatus| StageWatermark {
        stage: task.stage.clone(),
        watermark: task.watermark,
        held_by: task.held_by.clone(),
    };
    slowest.map(of_stage).collect()
}

/// A task knows only which earlier task it waits for. By that one's name, what its stage waits for.
pub(crate) struct Holders(BTreeMap<String, String>);

impl Holders {
    pub(crate) fn among(tasks: &[TaskStatus]) -> Holders {
        let mut holders = BTreeMap::new();
        for stage in tasks.chunk_by(|a, b| a.stage == b.stage) {
            let held =
                stage.iter().filter_map(|task| Some((task.watermark, task.held_by.as_ref()?)));
            if let Some((_, holder)) = held.min() {
                holders.extend(
                    stage.iter().map(|it| (name_of_task(&it.stage, it.task), holder.clone())),
                );
            }
        }
        Holders(holders)
    }

    /// Follows it to a source's partition, or else to a task that nobody runs.
    pub(crate) fn trace(&self, held_by: &mut Option<String>) {
        // Reports of several revisions could lead in a circle.
        let chain = std::iter::successors(held_by.as_ref(), |holder| self.0.get(*holder));
        *held_by = chain.take(self.0.len() + 1).last().cloned();
    }
}
