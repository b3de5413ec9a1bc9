//! Changing a pipeline.
//!
//! Each of these only writes to the catalog, and gives the current revision. Nodes follow within
//! moments, and the pipeline's status is `settled` once they have.

mod history;
pub(crate) mod revise;

use axum::http::StatusCode;
use brooklet_catalog::{Error as CatalogError, Orders, PinnedModule, Reason, Revision};
use brooklet_plan::definition::Start;
use brooklet_record::fields::TimeReader;

use self::revise::{ATTEMPTS, Candidate, Change};
use crate::api::Problem;
use crate::app::App;
use crate::plans::{self, layout_of};
use crate::retire;

pub(crate) use self::history::{diff, pinned_modules, revisions};

/// The pipeline's current revision, or a 404.
pub(crate) async fn current(app: &App, name: &str) -> Result<Revision, Problem> {
    app.catalog.pipeline(name).await?.ok_or_else(|| Problem::not_found("pipeline", name))
}

pub(crate) async fn pause(app: &App, name: &str) -> Result<Revision, Problem> {
    let revision = current(app, name).await?;
    order(app, revision, "pause", |orders| orders.paused = true).await
}

/// Ends a pause, and starts a failed pipeline again.
pub(crate) async fn resume(app: &App, name: &str, skip_lost: bool) -> Result<Revision, Problem> {
    let revision = current(app, name).await?;
    let mut beginnings = None;
    if skip_lost {
        let plan = plans::stored(app, &revision).await?;
        let layout = layout_of(&revision.deployment.layout)?;
        let ask = app.kafka(move |cluster| layout.source_beginnings(cluster, &plan));
        beginnings = Some(ask.await?);
    }
    order(app, revision, "resume", |orders| {
        orders.paused = false;
        orders.retries += 1;
        if let Some(beginnings) = beginnings {
            orders.skip_to = beginnings;
        }
    })
    .await
}

/// Has every dead letter so far put back in, but for those that already were.
pub(crate) async fn redrive(app: &App, name: &str) -> Result<Revision, Problem> {
    let revision = current(app, name).await?;
    let layout = layout_of(&revision.deployment.layout)?;
    let ends = app.kafka(move |cluster| layout.dead_letter_ends(cluster)).await?;
    order(app, revision, "redrive", |orders| {
        for (partition, end) in ends {
            // Of two redrives at once, the one that looked first may write last.
            let ordered = orders.redrive_to.entry(partition).or_default();
            *ordered = end.max(*ordered);
        }
    })
    .await
}

async fn order(
    app: &App,
    revision: Revision,
    what: &str,
    change: impl FnOnce(&mut Orders),
) -> Result<Revision, Problem> {
    app.catalog.change_orders(&revision.pipeline, &revision.deployment.layout, change).await?;
    tracing::info!(pipeline = revision.pipeline, "{what} ordered");
    Ok(revision)
}

/// Makes a revision with the code and settings of `to`, or else of the one before the current.
pub(crate) async fn rollback(
    app: &App,
    name: &str,
    to: Option<u64>,
    reset: bool,
) -> Result<Revision, Problem> {
    // Chosen once: if another rollback came first, "the one before" would be the one just left.
    let target = rollback_target(app, name, to).await?;
    let reason = Reason::Rollback { to: target.number, reset };
    for _ in 0..ATTEMPTS {
        let candidate = revive(app, &target, current(app, name).await?, reset).await?;
        let change = Change { name, candidate, reason: reason.clone(), start: None };
        if let Some((revision, _)) = revise::attempt(app, change).await? {
            return Ok(revision);
        }
    }
    Err(CatalogError::ConcurrentChange.into())
}

async fn rollback_target(app: &App, name: &str, to: Option<u64>) -> Result<Revision, Problem> {
    let latest = current(app, name).await?.number;
    let number = to.unwrap_or(latest - 1);
    app.catalog.revision(name, number).await?.ok_or_else(|| match to {
        Some(_) => Problem::new(
            StatusCode::NOT_FOUND,
            format!("the pipeline {name:?} has no revision {number}; its latest is {latest}"),
        ),
        None => Problem::new(
            StatusCode::CONFLICT,
            format!("the pipeline {name:?} has only one revision, so there is none to go back to"),
        ),
    })
}

/// A stored revision as a candidate. Only a current revision keeps its modules from being deleted.
async fn revive(
    app: &App,
    revision: &Revision,
    current: Revision,
    reset: bool,
) -> Result<Candidate, Problem> {
    for PinnedModule { name, version, sha256, .. } in &revision.deployment.modules {
        let stored = app.catalog.module(name, Some(*version)).await?;
        if stored.is_none_or(|stored| stored.sha256 != *sha256) {
            let detail = format!(
                "revision {} pins the module {name}@{version}, which has since been deleted; \
                 upload it again, and deploy that revision's file",
                revision.number
            );
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
    }
    let heritage = if reset { None } else { plans::heritage(app, &current).await? };
    let prepared = plans::anew(app, &revision.deployment, heritage).await?;
    Ok(Candidate { prepared, deployment: revision.deployment.clone(), follows: Some(current) })
}

/// Begins a new generation, with no state, that reads from `to` or else from each source's `start`.
pub(crate) async fn reset(app: &App, name: &str, to: Option<Start>) -> Result<Revision, Problem> {
    let written = to.map(|start| match start {
        Start::Earliest => "earliest".into(),
        Start::Latest => "latest".into(),
        Start::At(time) => time.to_string(),
    });
    for _ in 0..ATTEMPTS {
        let current = current(app, name).await?;
        let candidate = revive(app, &current.clone(), current, true).await?;
        let reason = Reason::Reset { to: written.clone() };
        let change = Change { name, candidate, reason, start: to };
        if let Some((revision, _)) = revise::attempt(app, change).await? {
            return Ok(revision);
        }
    }
    Err(CatalogError::ConcurrentChange.into())
}

/// Reads the `to` of a reset, which is written as a source's `start` is.
pub(crate) fn read_start(text: &str) -> Option<Start> {
    match text {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        _ => {
            let time = TimeReader::default().read(text.as_bytes()).ok()?;
            time.is_valid().then_some(Start::At(time))
        }
    }
}

/// Removes a pipeline and its internal topics.
pub(crate) async fn delete(app: &App, name: &str) -> Result<(), Problem> {
    if !app.catalog.delete_pipeline(name).await? {
        return Err(Problem::not_found("pipeline", name));
    }
    tracing::info!(pipeline = name, "pipeline deleted");
    retire::sweep(app, Some(name)).await;
    Ok(())
}
