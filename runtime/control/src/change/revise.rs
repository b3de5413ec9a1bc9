//! Making a pipeline's next revision: the step that deploy, rollback and reset share.

use std::collections::BTreeSet;

use brooklet_catalog::{Deployment, Error as CatalogError, Orders, Reason, Revision};
use brooklet_plan::definition::Start;

use super::{gone_input, transition};
use crate::plans::{Prepared, layout_of};
use crate::{Control, Error, generation, retire, schemas, topics};

/// How often a change starts over when others keep overtaking it.
pub(crate) const ATTEMPTS: usize = 5;

/// What could become a revision. Its deployment's layout means nothing yet.
pub struct Candidate {
    pub prepared: Prepared,
    pub deployment: Deployment,
    /// The revision that was current when it was planned.
    pub follows: Option<Revision>,
    /// The one whose state it was planned to go on with. During a move that is an earlier one.
    pub inherits: Option<Revision>,
}

pub(crate) struct Change<'a> {
    pub name: &'a str,
    pub author: &'a str,
    pub candidate: Candidate,
    pub reason: Reason,
    /// Where a new generation begins to read, in place of each source's `start`.
    pub start: Option<Start>,
    /// A reset may clear state whose input is gone.
    pub force: bool,
    /// The sources and steps whose offsets or state the user gives up.
    pub dropped: &'a BTreeSet<String>,
}

/// The current revision afterwards, and whether it is new. None if another change came first.
pub(crate) async fn attempt(
    control: &Control,
    change: Change<'_>,
) -> Result<Option<(Revision, bool)>, Error> {
    let Change { name, author, candidate, reason, start, force, dropped } = change;
    let Candidate { mut prepared, mut deployment, follows: current, inherits } = candidate;
    let (previous, plan) = (current.as_ref().map(|current| current.id), prepared.plan.clone());
    if let Some(current) = current.as_ref().filter(|_| reason.clears_state() && !force) {
        let (layout, plan) = (layout_of(&current.deployment.layout)?, plan.clone());
        let gone = control.kafka(move |it| gone_input::describe(&layout, it, &plan, start)).await?;
        if !gone.is_empty() {
            return Err(Error::input_is_gone(gone));
        }
    }
    let (mut fresh_layout, mut moving) = (None, None);
    match current.zip(inherits) {
        Some((current, running)) => {
            deployment.layout = current.deployment.layout.clone();
            let layout = layout_of(&deployment.layout)?;
            if deployment == current.deployment && dropped.is_empty() {
                control
                    .kafka(move |cluster| topics::ensure_outputs(&layout, cluster, &plan))
                    .await?;
                return start_again(control, current).await;
            }
            let assessed = transition::assess(control, &running, &prepared, dropped).await?;
            moving =
                assessed.map_err(|conflicts| Error::conflicts(running.number, conflicts))?.moving;
            schemas::register(&control.schemas, &mut prepared.plan, &mut deployment).await?;
            control
                .kafka(move |cluster| topics::ensure_users_topics(&layout, cluster, &plan))
                .await?;
        }
        None => {
            schemas::register(&control.schemas, &mut prepared.plan, &mut deployment).await?;
            let prefix = control.prefix.clone();
            let layout = control
                .kafka(move |cluster| generation::begin(cluster, &plan, &prefix, start))
                .await?;
            deployment.layout = serde_json::to_value(&layout).map_err(CatalogError::from)?;
            fresh_layout = Some(layout);
        }
    }
    match control
        .catalog
        .deploy(name, previous, &deployment, &prepared.plan.to_stored(), (&reason, author, moving))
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
                    control.kafka(move |cluster| generation::remove(&layout, cluster)).await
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
    let again =
        |orders: &mut Orders| (orders.retries, orders.failed_move) = (orders.retries + 1, None);
    match control.catalog.change_orders(pipeline, &deployment.layout, again).await {
        Ok(()) => Ok(Some((current, false))),
        Err(CatalogError::ConcurrentChange) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
