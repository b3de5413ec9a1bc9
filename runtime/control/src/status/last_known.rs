//! Totals that do not dip. What a task has committed stays so while nobody runs it, so its last
//! report stands in until the next.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use brooklet_catalog::Revision;
use brooklet_engine::{Counters, StepCounters};
use brooklet_kafka::lock;
use brooklet_worker::{Layout, TaskReport};

use super::tasks::TaskName;

/// By pipeline.
#[derive(Default)]
pub struct LastKnown(Mutex<HashMap<String, Known>>);

#[derive(Default)]
struct Known {
    revision_id: i64,
    origin: String,
    generation: String,
    tasks: BTreeMap<TaskName, TaskReport>,
    /// They outlast a move, whose new tasks share them out differently.
    totals: Option<Totals>,
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    pub(super) counters: Counters,
    pub(super) steps: BTreeMap<String, StepCounters>,
}

impl LastKnown {
    /// None until every task has been heard from once.
    pub(super) fn totals<'a>(
        &self,
        revision: &Revision,
        layout: &Layout,
        reported: impl Iterator<Item = &'a TaskReport>,
    ) -> Option<Totals> {
        let mut pipelines = lock(&self.0);
        let known = pipelines.entry(revision.pipeline.clone()).or_default();
        if known.generation != layout.generation() {
            let totals = known.totals.clone().filter(|_| known.origin == layout.origin());
            // A request that began before a move or a reset must not undo what came after.
            if revision.id < known.revision_id {
                return totals;
            }
            let (origin, generation) = (layout.origin().into(), layout.generation().into());
            *known =
                Known { revision_id: revision.id, origin, generation, totals, ..Known::default() };
        }
        for task in reported {
            let kept = known.tasks.entry((task.stage.clone(), task.task)).or_default();
            if (task.progress(), &task.redriven) >= (kept.progress(), &kept.redriven) {
                kept.clone_from(task);
            }
        }
        if known.tasks.len() >= layout.task_count() as usize {
            known.totals = Some(known.tasks.values().fold(Totals::default(), Totals::and));
        }
        known.totals.clone()
    }

    /// By task: the offset in each partition of the dead-letter topic below which it has taken
    /// its letters back.
    pub(crate) fn redriven(
        &self,
        pipeline: &str,
        layout: &Layout,
    ) -> BTreeMap<TaskName, BTreeMap<u32, i64>> {
        let pipelines = lock(&self.0);
        let known = pipelines.get(pipeline).filter(|it| it.generation == layout.generation());
        let tasks = known.into_iter().flat_map(|known| &known.tasks);
        tasks.map(|(name, task)| (name.clone(), task.redriven.clone())).collect()
    }

    pub(crate) fn forget(&self, pipeline: &str) {
        lock(&self.0).remove(pipeline);
    }
}

impl Totals {
    fn and(mut self, task: &TaskReport) -> Totals {
        self.counters += task.counters;
        for (name, counters) in &task.steps {
            *self.steps.entry(name.clone()).or_default() += *counters;
        }
        self
    }
}
