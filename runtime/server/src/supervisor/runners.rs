//! What this node is doing about each pipeline, for whoever reports on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brooklet_engine::plan::Plan;
use brooklet_kafka::{Report, Runner};
use tokio::sync::watch;

use crate::heartbeat::RevisionReport;

#[derive(Default)]
pub(crate) struct Runners {
    slots: Mutex<BTreeMap<String, Slot>>,
    changed: watch::Sender<()>,
}

pub(super) struct Slot {
    pub(super) revision_id: i64,
    pub(super) activity: Activity,
}

pub(super) enum Activity {
    /// `modules` holds their SHA-256.
    Running {
        runner: Box<Runner>,
        plan: Arc<Plan>,
        modules: Vec<String>,
    },
    Stopping,
    Failed(String),
}

impl Runners {
    fn slots(&self) -> MutexGuard<'_, BTreeMap<String, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set(&self, pipeline: &str, slot: Option<Slot>) {
        match slot {
            Some(slot) => self.slots().insert(pipeline.into(), slot),
            None => self.slots().remove(pipeline),
        };
        self.changed.send_replace(());
    }

    /// Leaves the pipeline marked as stopping.
    pub(super) fn take_runner(&self, pipeline: &str) -> Option<Runner> {
        match std::mem::replace(&mut self.slots().get_mut(pipeline)?.activity, Activity::Stopping) {
            Activity::Running { runner, .. } => Some(*runner),
            _ => None,
        }
    }

    pub(super) fn modules_in_use(&self) -> BTreeSet<String> {
        let slots = self.slots();
        let modules = slots.values().flat_map(|slot| match &slot.activity {
            Activity::Running { modules, .. } => modules.as_slice(),
            _ => &[],
        });
        modules.cloned().collect()
    }

    pub(crate) fn reports(&self) -> BTreeMap<String, RevisionReport> {
        let report = |(pipeline, slot): (&String, &Slot)| {
            let report = match &slot.activity {
                Activity::Running { runner, .. } => runner.report(),
                Activity::Stopping => Report::default(),
                Activity::Failed(cause) => {
                    Report { failure: Some(cause.clone()), ..Report::default() }
                }
            };
            (pipeline.clone(), RevisionReport { revision_id: slot.revision_id, report })
        };
        self.slots().iter().map(report).collect()
    }

    /// That revision's plan, if this node runs it.
    pub(crate) fn plan(&self, pipeline: &str, revision_id: i64) -> Option<Arc<Plan>> {
        match self.slots().get(pipeline).filter(|slot| slot.revision_id == revision_id) {
            Some(Slot { activity: Activity::Running { plan, .. }, .. }) => Some(plan.clone()),
            _ => None,
        }
    }

    /// Returns once this node runs no revision of the pipeline whose id is below `id`.
    pub(crate) async fn none_before(&self, pipeline: &str, id: i64) {
        let mut changed = self.changed.subscribe();
        let runs_earlier = || self.slots().get(pipeline).is_some_and(|slot| slot.revision_id < id);
        while runs_earlier() && changed.changed().await.is_ok() {}
    }
}
