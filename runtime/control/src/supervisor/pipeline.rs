//! Takes one pipeline from revision to revision on this node, and hands on its orders.

use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::{DesiredState, Error as CatalogError, Orders};
use brooklet_worker::{Job, WorkerPool};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::pools::{Activity, Loaded, LocalPipeline, Running, for_workers};
use crate::blocking::blocking;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::{Control, moves};

const RETRY: Duration = Duration::from_secs(2);

pub(super) async fn supervise(
    control: Arc<Control>,
    pipeline: String,
    mut wanted: watch::Receiver<DesiredState>,
    predecessor: Option<JoinHandle<()>>,
) {
    if let Some(predecessor) = predecessor {
        drop(predecessor.await);
    }
    let moving = moves::attend(&control, &pipeline, wanted.clone());
    let running = async {
        while follow(&control, &pipeline, &mut wanted).await.is_ok() {}
        stop(&control, &pipeline).await;
    };
    tokio::join!(moving, running);
    control.library.journal().forget(&pipeline);
    control.last_known.forget(&pipeline);
}

/// Carries out what is wanted, and returns once that has changed. An error ends the pipeline here.
async fn follow(
    control: &Control,
    pipeline: &str,
    wanted: &mut watch::Receiver<DesiredState>,
) -> Result<(), watch::error::RecvError> {
    let mut desired = wanted.borrow_and_update().clone();
    let id = desired.running_id();
    if control.pools.must_load(pipeline, &desired) {
        let mut loading = std::pin::pin!(load_patiently(control, pipeline, id));
        // The old revision runs on while the new one compiles. A pause reaches it, but a resume or
        // a redrive that follows a deployment is meant for the new code.
        let loaded = loop {
            if desired.orders.paused {
                control.pools.pause(pipeline);
            }
            tokio::select! {
                biased;
                changed = wanted.changed() => changed?,
                loaded = &mut loading => break loaded,
            }
            desired = wanted.borrow_and_update().clone();
            if desired.running_id() != id {
                return Ok(());
            }
        };
        take_up(control, pipeline, id, loaded, &desired.orders).await;
    }
    control.pools.order(pipeline, &desired.orders);
    wanted.changed().await
}

/// Waits out a database or a broker that is down. An error is one that waiting will not mend.
async fn load_patiently(control: &Control, pipeline: &str, id: i64) -> Result<Loaded, String> {
    loop {
        match load(control, id).await {
            Ok(Some(loaded)) => return Ok(loaded),
            // It has been replaced or deleted, as the supervisor is about to say.
            Ok(None) => {}
            Err(LibraryError::Catalog(
                error @ (CatalogError::Silent | CatalogError::Database(_)),
            )) => {
                tracing::debug!(pipeline, "cannot load the revision yet: {error}");
            }
            Err(LibraryError::Kafka(error)) if !error.is_users_mistake() => {
                tracing::warn!(pipeline, "cannot look at the state of release 0.1.0 yet: {error}");
            }
            Err(error) => return Err(error.to_string()),
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn load(control: &Control, id: i64) -> Result<Option<Loaded>, LibraryError> {
    let Some(revision) = control.catalog.revision_by_id(id).await? else { return Ok(None) };
    let Prepared { plan, modules } = plans::prepare(control, &revision).await?;
    let Some(stores) = control.data_dir.stores() else { return Ok(None) };
    let pinned = &revision.deployment.modules;
    let job = Job {
        revision: plans::for_workers(
            control,
            &revision,
            plan.clone(),
            layout_of(&revision.deployment.layout)?,
        ),
        cluster: control.cluster.clone(),
        node_id: control.data_dir.node_id.clone(),
        stores,
        cores: control.cores.clone(),
        functions: Box::new(move || modules.instantiate(&plan)),
    };
    Ok(Some(Loaded { job, modules: pinned.iter().map(|pin| pin.sha256.clone()).collect() }))
}

async fn take_up(
    control: &Control,
    pipeline: &str,
    revision_id: i64,
    loaded: Result<Loaded, String>,
    orders: &Orders,
) {
    let activity = match loaded {
        Ok(loaded) => {
            let revision = loaded.job.revision.number;
            let Some(Loaded { job, modules }) = control.pools.swap(pipeline, revision_id, loaded)
            else {
                tracing::info!(pipeline, revision, "swapping the revision in");
                return;
            };
            stop(control, pipeline).await;
            tracing::info!(pipeline, revision, "starting workers");
            let (revision, given) = (job.revision.clone(), for_workers(orders, &job.revision));
            match WorkerPool::start(job, given) {
                Ok(pool) => Activity::Running(Box::new(Running { pool, revision, modules })),
                Err(error) => Activity::Unloadable(format!("no worker can be started: {error}")),
            }
        }
        // Its tasks go to nodes that can. Here they would run code that has been replaced.
        Err(cause) => {
            tracing::error!(pipeline, "the revision cannot run: {cause}");
            stop(control, pipeline).await;
            Activity::Unloadable(format!(
                "node {} cannot run it: {cause}",
                control.data_dir.node_id
            ))
        }
    };
    control
        .pools
        .set(pipeline, Some(LocalPipeline { revision_id, orders: orders.clone(), activity }));
}

async fn stop(control: &Control, pipeline: &str) {
    if let Some(pool) = control.pools.take_pool(pipeline) {
        blocking(move || drop(pool)).await;
        tracing::info!(pipeline, "workers stopped");
    }
    control.pools.set(pipeline, None);
}
