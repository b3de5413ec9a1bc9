//! Making a pipeline's next revision: the step that deploy, rollback and reset share.

use brooklet_catalog::{Deployment, Error as CatalogError, Reason, Revision};
use brooklet_plan::definition::Start;

use super::gone_input;
use crate::blocking::blocking;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::types::{PipelineState, PipelineStatus};
use crate::{Control, Error, inspect, retire, status, topics};

/// How often a change starts over when others keep overtaking it.
pub(crate) const ATTEMPTS: usize = 5;

/// What could become a revision. Its deployment's layout means nothing yet.
pub struct Candidate {
    pub prepared: Prepared,
    pub deployment: Deployment,
    /// The revision that was current when it was planned.
    pub follows: Option<Revision>,
}

pub(crate) struct Change<'a> {
    pub name: &'a str,
    pub candidate: Candidate,
    pub reason: Reason,
    /// Where a new generation begins to read, in place of each source's `start`.
    pub start: Option<Start>,
    /// A reset may clear state whose input is gone.
    pub force: bool,
}

/// The current revision afterwards, and whether it is new. None if another change came first.
pub(crate) async fn attempt(
    control: &Control,
    change: Change<'_>,
) -> Result<Option<(Revision, bool)>, Error> {
    let Change { name, candidate, reason, start, force } = change;
    let Candidate { prepared, mut deployment, follows: current } = candidate;
    let (previous, plan) = (current.as_ref().map(|current| current.id), prepared.plan.clone());
    if let Some(current) = current.as_ref().filter(|_| reason.clears_state() && !force) {
        let (layout, plan) = (layout_of(&current.deployment.layout)?, plan.clone());
        let gone = control.kafka(move |it| gone_input::describe(&layout, it, &plan, start)).await?;
        if !gone.is_empty() {
            return Err(Error::input_is_gone(&gone));
        }
    }
    let mut fresh_layout = None;
    match current.filter(|_| !reason.clears_state()) {
        Some(current) => {
            deployment.layout = current.deployment.layout.clone();
            let layout = layout_of(&deployment.layout)?;
            if deployment == current.deployment {
                control
                    .kafka(move |cluster| topics::ensure_outputs(&layout, cluster, &plan))
                    .await?;
                return start_again(control, current).await;
            }
            let conflicts = conflicts(control, &current, &prepared).await?;
            if !conflicts.is_empty() {
                return Err(Error::conflicts(current.number, conflicts));
            }
            control
                .kafka(move |cluster| topics::ensure_users_topics(&layout, cluster, &plan))
                .await?;
        }
        None => {
            let prefix = control.prefix.clone();
            let layout = control
                .kafka(move |cluster| topics::begin_generation(cluster, &plan, &prefix, start))
                .await?;
            deployment.layout = serde_json::to_value(&layout).map_err(CatalogError::from)?;
            fresh_layout = Some(layout);
        }
    }
    match control
        .catalog
        .deploy(name, previous, &deployment, &prepared.plan.to_stored(), &reason)
        .await
    {
        Ok(revision) => {
            tracing::info!(pipeline = name, revision = revision.number, ?reason, "revision made");
            if reason.clears_state() {
                retire::sweep(control, Some(name)).await;
            }
            Ok(Some((revision, true)))
        }
        Err(CatalogError::ConcurrentChange) => {
            if let Some(layout) = fresh_layout
                && let Err(error) =
                    control.kafka(move |cluster| topics::remove(&layout, cluster)).await
            {
                tracing::warn!(pipeline = name, "unused internal topics remain: {error}");
            }
            Ok(None)
        }
        // The revision may have been stored all the same, so its topics must stay.
        Err(error) => Err(error.into()),
    }
}

/// Whoever asks for what is already there wants it to run.
async fn start_again(
    control: &Control,
    current: Revision,
) -> Result<Option<(Revision, bool)>, Error> {
    let Revision { pipeline, deployment, .. } = &current;
    match control.catalog.change_orders(pipeline, &deployment.layout, |it| it.retries += 1).await {
        Ok(()) => Ok(Some((current, false))),
        Err(CatalogError::ConcurrentChange) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Why `candidate` cannot go on with the state of `current`. Empty if it can.
pub async fn conflicts(
    control: &Control,
    current: &Revision,
    candidate: &Prepared,
) -> Result<Vec<String>, Error> {
    let earlier = match plans::prepare(control, current).await {
        Ok(earlier) => earlier,
        Err(LibraryError::Unusable(cause)) => return Ok(vec![cause]),
        Err(error) => return Err(error.into()),
    };
    let (plan, earlier_plan) = (candidate.plan.clone(), earlier.plan.clone());
    let mut conflicts = blocking(move || plan.conflicts_with(&earlier_plan)).await;
    if conflicts.iter().any(|conflict| conflict.source.is_some()) {
        let status = status::of_revision(control, current).await?;
        conflicts
            .retain(|it| !it.source.as_ref().is_some_and(|source| only_failed(&status, source)));
    }
    if !conflicts.is_empty() {
        return Ok(conflicts.into_iter().map(|conflict| conflict.reason).collect());
    }
    inspect::unreadable_state(control, current, earlier, candidate).await
}

/// Whether a source has had records and could read none, so that no state stems from it.
fn only_failed(status: &PipelineStatus, source: &str) -> bool {
    let counted = status.steps.get(source).copied().unwrap_or_default();
    let tasks = || status.tasks.iter().filter(|task| task.stage == source);
    let is_known = tasks().count() > 0 && tasks().all(|task| task.restore_remaining.is_none());
    match status.state {
        PipelineState::Running | PipelineState::Paused | PipelineState::Finished => {
            counted.given == 0 && counted.failed > 0
        }
        PipelineState::Failed => counted.given == 0 && is_known,
        _ => false,
    }
}
