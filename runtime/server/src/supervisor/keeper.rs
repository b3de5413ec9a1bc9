//! Takes one pipeline from revision to revision on this node.

use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::{Error as CatalogError, Revision};
use brooklet_kafka::{Job, Runner};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::runners::{Activity, Slot};
use crate::app::App;
use crate::blocking::blocking;
use crate::deploy::layout_of;
use crate::library::{LibraryError, Prepared};

const RETRY: Duration = Duration::from_secs(2);

pub(super) async fn keep(
    app: Arc<App>,
    pipeline: String,
    mut wanted: watch::Receiver<i64>,
    predecessor: Option<JoinHandle<()>>,
) {
    if let Some(predecessor) = predecessor {
        drop(predecessor.await);
    }
    loop {
        let id = *wanted.borrow_and_update();
        // The old revision runs on while the new one compiles.
        let loaded = tokio::select! {
            biased;
            changed = wanted.changed() => if changed.is_ok() { continue } else { break },
            loaded = load_patiently(&app, &pipeline, id) => loaded,
        };
        stop(&app, &pipeline).await;
        app.runners.set(&pipeline, Some(start(&app, &pipeline, id, loaded).await));
        if wanted.changed().await.is_err() {
            break;
        }
    }
    stop(&app, &pipeline).await;
}

/// Waits out a database that is down. An error is one that waiting will not mend.
async fn load_patiently(app: &App, pipeline: &str, id: i64) -> Result<(Revision, Job), String> {
    loop {
        match load(app, pipeline, id).await {
            Ok(Some(loaded)) => return Ok(loaded),
            // It has been replaced or deleted, as the supervisor is about to say.
            Ok(None) => {}
            Err(LibraryError::Catalog(
                error @ (CatalogError::Silent | CatalogError::Database(_)),
            )) => {
                tracing::debug!(pipeline, "cannot load the revision yet: {error}");
            }
            Err(error) => return Err(error.to_string()),
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn load(app: &App, pipeline: &str, id: i64) -> Result<Option<(Revision, Job)>, LibraryError> {
    let current = app.catalog.pipeline(pipeline).await?;
    let Some(revision) = current.filter(|current| current.id == id) else { return Ok(None) };
    let Prepared { plan, modules } = app.library.prepare(&revision.deployment).await?;
    let Some(stores) = app.data_dir.stores() else { return Ok(None) };
    let job = Job {
        cluster: app.cluster.clone(),
        plan: plan.clone(),
        layout: layout_of(&revision.deployment.layout)?,
        revision: revision.number,
        node_id: app.data_dir.node_id.clone(),
        stores,
        max_workers: app.threads,
        functions: Arc::new(move || modules.instantiate(&plan)),
    };
    Ok(Some((revision, job)))
}

async fn start(
    app: &App,
    pipeline: &str,
    revision_id: i64,
    loaded: Result<(Revision, Job), String>,
) -> Slot {
    let activity = match loaded {
        Ok((revision, job)) => {
            tracing::info!(pipeline, revision = revision.number, "starting workers");
            Activity::Running {
                plan: job.plan.clone(),
                modules: revision.deployment.modules.into_iter().map(|it| it.sha256).collect(),
                runner: Box::new(blocking(move || Runner::start(job)).await),
            }
        }
        Err(cause) => {
            tracing::error!(pipeline, "the revision cannot run: {cause}");
            Activity::Failed(format!("node {} cannot run it: {cause}", app.data_dir.node_id))
        }
    };
    Slot { revision_id, activity }
}

async fn stop(app: &App, pipeline: &str) {
    if let Some(runner) = app.runners.take_runner(pipeline) {
        blocking(move || runner.stop()).await;
        tracing::info!(pipeline, "workers stopped");
    }
    app.runners.set(pipeline, None);
}
