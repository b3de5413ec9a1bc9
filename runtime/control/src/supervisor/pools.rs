//! What this node is doing about each pipeline, for whoever reports on it or looks into it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use brooklet_catalog::{DesiredState, Orders};
use brooklet_kafka::lock;
use brooklet_plan::Plan;
use brooklet_record::time::Time;
use brooklet_worker::{Job, Probe, Report, Revision, WorkerPool, WrittenOff};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::types::MoveStatus;

#[derive(Default)]
pub struct Pools {
    pipelines: Mutex<BTreeMap<String, LocalPipeline>>,
    /// The moves that this node is carrying out.
    moves: Mutex<BTreeMap<String, MoveStatus>>,
    changed: watch::Sender<()>,
}

pub(super) struct LocalPipeline {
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
    pub(super) pool: WorkerPool,
    pub(super) revision: Arc<Revision>,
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
pub struct RevisionReport {
    pub(crate) revision_id: i64,
    pub(crate) orders_serial: u64,
    pub(crate) retries: u64,
    /// The consumer group that its workers are in. None if it has none.
    pub group: Option<String>,
    /// The report's failure is the node's own: it cannot load the revision.
    pub(crate) is_unloadable: bool,
    pub report: Report,
    pub(crate) moving: Option<MoveStatus>,
}

pub(super) fn for_workers(orders: &Orders, revision: &Revision) -> brooklet_worker::Orders {
    let Orders { serial, skip_to, skip_in, skipped_at, redrive_to, redrive_in, .. } =
        orders.clone();
    let seal = orders.moving.as_ref().and_then(|moving| moving.seal);
    // Its results could be wrong until the states of each key have been merged.
    let paused = orders.paused || (revision.may_split_keys() && orders.failed_move.is_none());
    let id = |text: Option<String>| text?.try_into().ok();
    let mut written_off = BTreeMap::<String, WrittenOff>::new();
    for (topic, (topic_id, leader_epochs)) in skip_in {
        let beginnings = BTreeMap::new();
        written_off.insert(topic, WrittenOff { topic_id: id(topic_id), leader_epochs, beginnings });
    }
    for (topic, beginnings) in skip_to {
        written_off.entry(topic).or_default().beginnings = beginnings;
    }
    let (written_off_at, redrive_in) = (skipped_at.map_or(Time::NONE, Time), id(redrive_in));
    brooklet_worker::Orders {
        serial,
        seal,
        paused,
        written_off,
        written_off_at,
        redrive_to,
        redrive_in,
    }
}

impl LocalPipeline {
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
                said.report = running.pool.report();
                said.group = Some(running.revision.layout.group());
            }
            Activity::Stopping => {}
            Activity::Unloadable(cause) => {
                (said.is_unloadable, said.report.failure) = (true, Some(cause.clone()));
            }
        }
        said
    }
}

impl Pools {
    fn pipelines(&self) -> MutexGuard<'_, BTreeMap<String, LocalPipeline>> {
        lock(&self.pipelines)
    }

    pub(super) fn set(&self, pipeline: &str, local: Option<LocalPipeline>) {
        match local {
            Some(local) => self.pipelines().insert(pipeline.into(), local),
            None => self.pipelines().remove(pipeline),
        };
        self.changed.send_replace(());
    }

    /// Whether the revision is new here, or could not be loaded and is to be tried again.
    pub(super) fn must_load(&self, pipeline: &str, wanted: &DesiredState) -> bool {
        self.pipelines().get(pipeline).is_none_or(|local| {
            local.revision_id != wanted.running_id()
                || (local.running().is_none() && local.orders.retries != wanted.orders.retries)
        })
    }

    /// Hands a revision to the workers of its generation. Gives it back if there are none.
    pub(super) fn swap(&self, pipeline: &str, revision_id: i64, loaded: Loaded) -> Option<Loaded> {
        let mut pipelines = self.pipelines();
        let Some(local) = pipelines.get_mut(pipeline) else { return Some(loaded) };
        match &mut local.activity {
            Activity::Running(running)
                if running.revision.layout.group() == loaded.job.revision.layout.group() =>
            {
                (running.revision, running.modules) = (loaded.job.revision.clone(), loaded.modules);
                running.pool.revise(loaded.job);
                local.revision_id = revision_id;
                None
            }
            _ => Some(loaded),
        }
    }

    pub(super) fn order(&self, pipeline: &str, orders: &Orders) {
        let mut pipelines = self.pipelines();
        let Some(local) = pipelines.get_mut(pipeline) else { return };
        if let Some(Running { pool, revision, .. }) = local.running() {
            // In this order, for the orders may be what mends the failure.
            pool.order(for_workers(orders, revision));
            if orders.retries != local.orders.retries {
                pool.retry();
            }
        }
        local.orders = orders.clone();
    }

    /// Pauses, and leaves the other orders as they are.
    pub(super) fn pause(&self, pipeline: &str) {
        let given = self.pipelines().get(pipeline).map(|local| local.orders.clone());
        if let Some(given) = given {
            self.order(pipeline, &Orders { paused: true, ..given });
        }
    }

    /// Leaves the pipeline marked as stopping.
    pub(super) fn take_pool(&self, pipeline: &str) -> Option<WorkerPool> {
        match std::mem::replace(
            &mut self.pipelines().get_mut(pipeline)?.activity,
            Activity::Stopping,
        ) {
            Activity::Running(running) => Some(running.pool),
            _ => None,
        }
    }

    pub(super) fn modules_in_use(&self) -> BTreeSet<String> {
        let pipelines = self.pipelines();
        pipelines
            .values()
            .filter_map(LocalPipeline::running)
            .flat_map(|it| it.modules.clone())
            .collect()
    }

    pub fn reports(&self) -> BTreeMap<String, RevisionReport> {
        let pipelines = self.pipelines();
        let reports = pipelines.iter().map(|(pipeline, local)| (pipeline.clone(), local.report()));
        let mut reports = BTreeMap::from_iter(reports);
        for (pipeline, moving) in lock(&self.moves).clone() {
            reports.entry(pipeline).or_default().moving = Some(moving);
        }
        reports
    }

    pub(crate) fn show_move(&self, pipeline: &str, status: Option<MoveStatus>) {
        match status {
            Some(status) => lock(&self.moves).insert(pipeline.into(), status),
            None => lock(&self.moves).remove(pipeline),
        };
    }

    /// That revision and what its workers say, if this node runs it.
    pub(crate) fn running(
        &self,
        pipeline: &str,
        revision_id: i64,
    ) -> Option<(Arc<Revision>, Report)> {
        let pipelines = self.pipelines();
        let running =
            pipelines.get(pipeline).filter(|it| it.revision_id == revision_id)?.running()?;
        Some((running.revision.clone(), running.pool.report()))
    }

    /// That revision's plan, if this node runs it.
    pub(crate) fn plan(&self, pipeline: &str, revision_id: i64) -> Option<Arc<Plan>> {
        let pipelines = self.pipelines();
        let local = pipelines.get(pipeline).filter(|local| local.revision_id == revision_id)?;
        Some(local.running()?.revision.plan.clone())
    }

    /// Those of all that this node runs.
    pub(crate) fn plans(&self) -> Vec<Arc<Plan>> {
        let pipelines = self.pipelines();
        pipelines.values().filter_map(|it| Some(it.running()?.revision.plan.clone())).collect()
    }

    /// A way into this node's workers, and the plan that they were last given.
    pub fn probe(&self, pipeline: &str) -> Option<(Probe, Arc<Plan>)> {
        let pipelines = self.pipelines();
        let running = pipelines.get(pipeline)?.running()?;
        Some((running.pool.probe(), running.revision.plan.clone()))
    }

    /// Returns once this node runs no revision of the pipeline whose id is below `id`.
    pub(crate) async fn none_before(&self, pipeline: &str, id: i64) {
        let mut changed = self.changed.subscribe();
        let runs_earlier =
            || self.pipelines().get(pipeline).is_some_and(|local| local.revision_id < id);
        while runs_earlier() && changed.changed().await.is_ok() {}
    }
}
