//! One node's attempt at a move, from its claim to the write that ends it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::{DesiredState, Error as CatalogError, Move, Orders, Revision};
use brooklet_kafka::Error as KafkaError;
use brooklet_plan::Plan;
use brooklet_worker::{Layout, MoveError, MoveOrder, MoveProgress, StateMove};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::blocking::blocking;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::types::{MovePhase, MoveStatus};
use crate::{Control, generation, heartbeat};

/// A move that has made no progress for this long is called off.
pub(super) const PATIENCE: Duration = Duration::from_secs(600);
const ASK_AFTER_WORKERS_EVERY: Duration = Duration::from_secs(1);

pub(super) enum Ended {
    /// The move has been called off or taken over, or this node is stopping.
    Superseded,
    Passing(String),
    Final(String),
}

/// It runs on a thread that may block, from where it waits for the catalog too.
struct Attempt {
    control: Arc<Control>,
    runtime: Handle,
    revision: Revision,
    /// As the catalog has it since the orders of this serial.
    moving: (Move, u64),
    wanted: watch::Receiver<DesiredState>,
    /// How far it has come, and since when.
    status: (MoveStatus, Instant),
    asked_at: Instant,
}

/// Succeeds once the move is over, whether it is done or has been called off for a failure. With
/// `is_last`, any failure calls it off.
pub(super) async fn run(
    control: &Arc<Control>,
    (revision_id, moving): (i64, &Move),
    wanted: watch::Receiver<DesiredState>,
    is_last: bool,
) -> Result<(), Ended> {
    let revision = control.catalog.revision_by_id(revision_id).await?.ok_or(Ended::Superseded)?;
    let plans = plans_of(control, &revision, moving).await;
    let mut attempt = Attempt {
        control: control.clone(),
        runtime: Handle::current(),
        revision,
        moving: (moving.clone(), 0),
        wanted,
        status: (MoveStatus::default(), Instant::now()),
        asked_at: Instant::now(),
    };
    blocking(move || match plans.and_then(|plans| attempt.carry_out(plans)) {
        Err(Ended::Final(cause)) => attempt.call_off(cause),
        Err(Ended::Passing(cause)) if is_last => attempt.call_off(cause),
        outcome => outcome,
    })
    .await
}

/// The revision that runs with its plan, and the later plan.
type Plans = (Revision, Arc<Plan>, Prepared);

async fn plans_of(control: &Control, revision: &Revision, moving: &Move) -> Result<Plans, Ended> {
    let running = control.catalog.revision_by_id(moving.from).await?.ok_or(Ended::Superseded)?;
    let earlier = plans::stored(control, &running).await?;
    let later = match running.id == revision.id {
        true => plans::anew(control, &revision.deployment, Some(earlier.heritage())).await?,
        false => plans::prepare(control, revision).await?,
    };
    Ok((running, earlier, later))
}

impl Attempt {
    fn carry_out(&mut self, (running, earlier, later): Plans) -> Result<(), Ended> {
        let (control, moving) = (self.control.clone(), &self.moving.0);
        let succession = later.plan.succession(&earlier, &moving.dropped);
        // A deployment has been through its conflicts. A move that began by itself has not.
        if let Some(conflict) =
            succession.conflicts.first().filter(|_| running.id == self.revision.id)
        {
            return Err(Ended::Final(conflict.reason.clone()));
        }
        let from =
            plans::for_workers(&control, &running, earlier, layout_of(&running.deployment.layout)?);
        let (mut layout, beginnings) =
            generation::lay_out(&control.cluster, &later.plan, &control.prefix, None)?;
        layout.succeed(&from.layout, &succession.renames);
        for (source, beginning) in later.plan.pipeline.sources.iter().zip(&beginnings) {
            if succession.predecessor_of(&source.name).is_none() {
                layout.note_starts(&beginning.starts);
            }
        }
        let to = plans::for_workers(&control, &self.revision, later.plan.clone(), layout.clone());
        let order =
            MoveOrder { from, to, succession, beginnings, found_empty: moving.found_empty.clone() };

        // The catalog names the topics before they exist, so that no crash leaves them behind.
        let target = Some(serde_json::to_value(&layout).map_err(CatalogError::from)?);
        let claim =
            Move { mover: Some(control.data_dir.node_id.clone()), target, ..moving.clone() };
        self.order(|orders| orders.moving = Some(claim))?;
        tracing::info!(
            pipeline = self.revision.pipeline,
            group = layout.group(),
            "moving its state"
        );
        if let Err(ended) = self.fill(order, &layout, &later) {
            drop(generation::remove(&layout, &control.cluster));
            return Err(ended);
        }
        let plan = later.plan.to_stored();
        self.runtime.block_on(control.catalog.finish_move(
            &self.revision,
            &self.moving.0,
            &plan,
        ))?;
        tracing::info!(pipeline = self.revision.pipeline, "its state has been moved");
        Ok(())
    }

    fn fill(&mut self, order: MoveOrder, layout: &Layout, later: &Prepared) -> Result<(), Ended> {
        let (cluster, stores) = (self.control.cluster.clone(), self.control.data_dir.stores());
        let mut functions = later.modules.instantiate(&later.plan).map_err(Ended::Final)?;
        cluster.ensure_topics(&layout.internal_topics())?;
        let (group, stores) = (order.from.layout.group(), stores.ok_or(Ended::Superseded)?);
        let mut state = StateMove::begin(order, self.moving.0.seal, cluster, &stores)?;
        state.copy(&mut |progress| self.observe(MovePhase::Copying, progress))?;
        if self.moving.0.seal.is_none() {
            self.order(|orders| {
                // Workers that had failed may well drain, since they read no source.
                orders.retries += 1;
                orders.moving.iter_mut().for_each(|moving| moving.seal = Some(orders.serial + 1));
            })?;
        }
        let seal = self.moving.0.seal.ok_or(Ended::Superseded)?;
        state.drain(seal, &mut |progress| {
            self.check_workers(&group, seal)?;
            self.observe(MovePhase::Draining, progress)
        })?;
        Ok(state
            .write(&mut functions, &mut |progress| self.observe(MovePhase::Writing, progress))?)
    }

    fn order(&mut self, change: impl FnOnce(&mut Orders)) -> Result<(), Ended> {
        let write = self.control.catalog.change_move(&self.revision, Some(&self.moving.0), change);
        let Orders { moving, serial, .. } = self.runtime.block_on(write)?;
        self.moving = (moving.ok_or(Ended::Superseded)?, serial);
        Ok(())
    }

    fn observe(&mut self, phase: MovePhase, progress: MoveProgress) -> Result<(), MoveError> {
        let is_other = |orders: &Orders| {
            orders.serial >= self.moving.1 && orders.moving.as_ref() != Some(&self.moving.0)
        };
        if self.wanted.has_changed().is_err() || is_other(&self.wanted.borrow().orders) {
            return Err(MoveError::Unwanted);
        }
        let status =
            MoveStatus { phase, done: progress.done, total: progress.total, trouble: None };
        if status != self.status.0 {
            self.control.pools.show_move(&self.revision.pipeline, Some(status.clone()));
            self.status = (status, Instant::now());
        } else if self.status.1.elapsed() > PATIENCE {
            let minutes = PATIENCE.as_secs() / 60;
            return Err(MoveError::Final(format!("for {minutes} minutes it was {status}")));
        }
        Ok(())
    }

    /// A worker that fails after the order to seal would keep its tasks from ever doing so.
    fn check_workers(&mut self, group: &str, seal: u64) -> Result<(), MoveError> {
        if self.asked_at.elapsed() < ASK_AFTER_WORKERS_EVERY {
            return Ok(());
        }
        let members = self.runtime.block_on(heartbeat::members(&self.control)).unwrap_or_default();
        self.asked_at = Instant::now();
        let said = members.iter().filter_map(|member| member.reports.get(&self.revision.pipeline));
        let mut sealing =
            said.filter(|it| it.orders_serial >= seal && it.group.as_deref() == Some(group));
        match sealing.find_map(|said| said.report.failure.as_ref()) {
            Some(failure) => Err(MoveError::Final(format!(
                "records that were on their way could not be handled; mend that first: {failure}"
            ))),
            None => Ok(()),
        }
    }

    fn call_off(&self, cause: String) -> Result<(), Ended> {
        tracing::error!(pipeline = self.revision.pipeline, "the move has failed: {cause}");
        Ok(self.runtime.block_on(self.control.catalog.fail_move(
            &self.revision,
            &self.moving.0,
            cause,
        ))?)
    }
}

impl From<MoveError> for Ended {
    fn from(error: MoveError) -> Ended {
        match error {
            MoveError::Unwanted => Ended::Superseded,
            MoveError::Passing(cause) => Ended::Passing(cause),
            MoveError::Final(cause) => Ended::Final(cause),
        }
    }
}

impl From<KafkaError> for Ended {
    fn from(error: KafkaError) -> Ended {
        MoveError::from(error).into()
    }
}

impl From<CatalogError> for Ended {
    fn from(error: CatalogError) -> Ended {
        match error {
            CatalogError::ConcurrentChange => Ended::Superseded,
            error => Ended::Passing(error.to_string()),
        }
    }
}

impl From<LibraryError> for Ended {
    fn from(error: LibraryError) -> Ended {
        match error {
            LibraryError::Catalog(error) => error.into(),
            LibraryError::Kafka(error) => error.into(),
            error => Ended::Final(error.to_string()),
        }
    }
}
