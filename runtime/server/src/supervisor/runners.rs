//! What this node is doing about each pipeline, for whoever reports on it or looks into it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brooklet_catalog::{DesiredState, Orders};
use brooklet_kafka::{Job, Probe, Report, Runner};
use brooklet_plan::Plan;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Runners {
    slots: Mutex<BTreeMap<String, Slot>>,
    changed: watch::Sender<()>,
}

pub(super) struct Slot {
    pub(super) revision_id: i64,
    /// The last that were handed on.
    pub(super) orders: Orders,
    pub(super) activity: Activity,
}

pub(super) enum Activity {
    Running(Box<Running>),
    Stopping,
    Unloadable(String),
}

pub(super) struct Running {
    pub(super) runner: Runner,
    pub(super) plan: Arc<Plan>,
    /// The consumer group, which names the generation.
    pub(super) group: String,
    /// Their SHA-256.
    pub(super) modules: Vec<String>,
}

/// A revision that is ready to run, and the SHA-256 of its modules.
pub(super) struct Loaded {
    pub(super) job: Job,
    pub(super) modules: Vec<String>,
}

/// What a node says about one pipeline, and what it had heard when it said so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RevisionReport {
    pub(crate) revision_id: i64,
    pub(crate) orders_serial: u64,
    pub(crate) retries: u64,
    /// The consumer group that its workers are in. None if it has none.
    pub(crate) group: Option<String>,
    /// The report's failure is the node's own: it cannot load the revision.
    pub(crate) is_unloadable: bool,
    pub(crate) report: Report,
}

pub(super) fn for_workers(orders: &Orders) -> brooklet_kafka::Orders {
    let Orders { paused, skip_to, redrive_to, .. } = orders.clone();
    brooklet_kafka::Orders { paused, skip_to, redrive_to }
}

impl Slot {
    fn running(&self) -> Option<&Running> {
        match &self.activity {
            Activity::Running(running) => Some(running),
            _ => None,
        }
    }

    fn report(&self) -> RevisionReport {
        let mut said = RevisionReport {
            revision_id: self.revision_id,
            orders_serial: self.orders.serial,
            retries: self.orders.retries,
            ..RevisionReport::default()
        };
        match &self.activity {
            Activity::Running(running) => {
                said.report = running.runner.report();
                said.group = Some(running.group.clone());
            }
            Activity::Stopping => {}
            Activity::Unloadable(cause) => {
                (said.is_unloadable, said.report.failure) = (true, Some(cause.clone()));
            }
        }
        said
    }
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

    /// Whether the revision is new here, or could not be loaded and is to be tried again.
    pub(super) fn must_load(&self, pipeline: &str, wanted: &DesiredState) -> bool {
        self.slots().get(pipeline).is_none_or(|slot| {
            slot.revision_id != wanted.revision_id
                || (slot.running().is_none() && slot.orders.retries != wanted.orders.retries)
        })
    }

    /// Hands a revision to the workers of its generation. Gives it back if there are none.
    pub(super) fn swap(&self, pipeline: &str, revision_id: i64, loaded: Loaded) -> Option<Loaded> {
        let mut slots = self.slots();
        let Some(slot) = slots.get_mut(pipeline) else { return Some(loaded) };
        match &mut slot.activity {
            Activity::Running(running) if running.group == loaded.job.layout.group() => {
                (running.plan, running.modules) = (loaded.job.plan.clone(), loaded.modules);
                running.runner.revise(loaded.job);
                slot.revision_id = revision_id;
                None
            }
            _ => Some(loaded),
        }
    }

    pub(super) fn order(&self, pipeline: &str, orders: &Orders) {
        let mut slots = self.slots();
        let Some(slot) = slots.get_mut(pipeline) else { return };
        if let Some(Running { runner, .. }) = slot.running() {
            // In this order, for the orders may be what mends the failure.
            runner.order(for_workers(orders));
            if orders.retries != slot.orders.retries {
                runner.retry();
            }
        }
        slot.orders = orders.clone();
    }

    /// Pauses, and leaves the other orders as they are.
    pub(super) fn pause(&self, pipeline: &str) {
        let given = self.slots().get(pipeline).map(|slot| slot.orders.clone());
        if let Some(given) = given {
            self.order(pipeline, &Orders { paused: true, ..given });
        }
    }

    /// Leaves the pipeline marked as stopping.
    pub(super) fn take_runner(&self, pipeline: &str) -> Option<Runner> {
        match std::mem::replace(&mut self.slots().get_mut(pipeline)?.activity, Activity::Stopping) {
            Activity::Running(running) => Some(running.runner),
            _ => None,
        }
    }

    pub(super) fn modules_in_use(&self) -> BTreeSet<String> {
        let slots = self.slots();
        slots.values().filter_map(Slot::running).flat_map(|it| it.modules.clone()).collect()
    }

    pub(crate) fn reports(&self) -> BTreeMap<String, RevisionReport> {
        self.slots().iter().map(|(pipeline, slot)| (pipeline.clone(), slot.report())).collect()
    }

    /// That revision's plan, if this node runs it.
    pub(crate) fn plan(&self, pipeline: &str, revision_id: i64) -> Option<Arc<Plan>> {
        let slots = self.slots();
        let slot = slots.get(pipeline).filter(|slot| slot.revision_id == revision_id)?;
        Some(slot.running()?.plan.clone())
    }

    /// A way into this node's workers, and the plan that they were last given.
    pub(crate) fn probe(&self, pipeline: &str) -> Option<(Probe, Arc<Plan>)> {
        let slots = self.slots();
        let running = slots.get(pipeline)?.running()?;
        Some((running.runner.probe(), running.plan.clone()))
    }

    /// Returns once this node runs no revision of the pipeline whose id is below `id`.
    pub(crate) async fn none_before(&self, pipeline: &str, id: i64) {
        let mut changed = self.changed.subscribe();
        let runs_earlier = || self.slots().get(pipeline).is_some_and(|slot| slot.revision_id < id);
        while runs_earlier() && changed.changed().await.is_ok() {}
    }
}
