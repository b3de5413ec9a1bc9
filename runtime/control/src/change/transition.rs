//! What it takes for a candidate to go on with a revision's state.

use std::collections::BTreeSet;
use std::sync::Arc;

use brooklet_catalog::{Move, Revision};
use brooklet_plan::{Conflict, Plan, Succession, Unless};

use crate::blocking::blocking;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::types::{PipelineState, PipelineStatus};
use crate::{Control, Error, ErrorKind, inspect, status};

pub(crate) struct Transition {
    pub(crate) earlier: Arc<Plan>,
    pub(crate) succession: Succession,
    /// None if the candidate can be swapped in.
    pub(crate) moving: Option<Move>,
}

/// The transition, or the conflicts that stand in its way. `dropped` names the sources and steps
/// whose offsets or state the user gives up.
pub(crate) async fn assess(
    control: &Control,
    running: &Revision,
    candidate: &Prepared,
    dropped: &BTreeSet<String>,
) -> Result<Result<Transition, Vec<Conflict>>, Error> {
    let prepared = match plans::prepare(control, running).await {
        Ok(prepared) => prepared,
        Err(LibraryError::Unusable(cause)) => return Ok(Err(vec![cause.into()])),
        Err(error) => return Err(error.into()),
    };
    let (earlier, layout) = (prepared.plan.clone(), layout_of(&running.deployment.layout)?);
    candidate
        .plan
        .check_dropped(&earlier, dropped)
        .map_err(|it| Error::new(ErrorKind::Invalid, it))?;
    let compared = (candidate.plan.clone(), earlier.clone(), dropped.clone());
    let succession = blocking(move || compared.0.succession(&compared.1, &compared.2)).await;
    let (mut conflicts, mut found_empty) = (Vec::new(), Vec::new());
    for conflict in &succession.conflicts {
        let step = conflict.step.as_deref().and_then(|step| succession.predecessor_of(step));
        match (&conflict.unless, step) {
            (Some(Unless::NothingRead(source)), _)
                if only_failed(&status::of_revision(control, running).await?, source) => {}
            (Some(Unless::NothingHeld), Some(step))
                if only_skipped(&status::of_revision(control, running).await?, &earlier, step) => {}
            (Some(Unless::NothingHeld), Some(step))
                if inspect::holds_nothing(control, &layout, &earlier, step).await? =>
            {
                found_empty.push(step.to_owned());
            }
            _ => conflicts.push(conflict.clone()),
        }
    }
    let unreadable =
        inspect::unreadable_state(control, running, prepared, (candidate, &succession));
    let unreadable = unreadable.await?.into_iter();
    let is_news = |it: &Conflict| conflicts.iter().all(|known| known.step != it.step);
    conflicts.extend(Vec::from_iter(unreadable.filter(is_news)));
    if !conflicts.is_empty() {
        return Ok(Err(conflicts));
    }
    let plan = &candidate.plan;
    let placements = plan.placements(|source| layout.placement_of(&source.name).hashing);
    let rescales =
        (plan.stages.iter().zip(placements)).any(|(it, is)| layout.tasks_of(&it.name) != is.tasks);
    // Only a move can make sure that a step still holds nothing when the change takes effect.
    let moving = (succession.reshapes || rescales || !found_empty.is_empty()).then(|| Move {
        from: running.id,
        dropped: dropped.clone(),
        found_empty,
        ..Move::default()
    });
    Ok(Ok(Transition { earlier, succession, moving }))
}

/// Whether a source has had records and could read none, so that no state stems from it.
fn only_failed(status: &PipelineStatus, source: &str) -> bool {
    let counted = status.steps.get(source).copied().unwrap_or_default();
    let tasks = || status.tasks.iter().filter(|task| task.stage == source);
    let is_known = status.counters.is_some()
        && tasks().count() > 0
        && tasks().all(|task| task.restore_remaining.is_none());
    match status.state {
        PipelineState::Running | PipelineState::Paused | PipelineState::Finished => {
            counted.given == 0 && counted.failed > 0
        }
        PipelineState::Failed => counted.given == 0 && is_known,
        _ => false,
    }
}

/// Whether a step has had records and found nothing to add in any, as with a misspelt field. Its
/// accumulators are then as new.
fn only_skipped(status: &PipelineStatus, plan: &Plan, step: &str) -> bool {
    let counted = |name: &str| status.steps.get(name).copied().unwrap_or_default();
    let inputs = plan.pipeline.steps.iter().filter(|it| it.name == step).flat_map(|it| &it.from);
    let taken: u64 = inputs.map(|input| counted(input).given).sum();
    let skipped: u64 = counted(step).skipped.iter().map(|(_, count)| count).sum();
    status.settled && taken > 0 && taken == skipped + counted(step).late + counted(step).failed
}
