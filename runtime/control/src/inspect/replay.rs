//! Running one dead letter again, for what it gives.

use brooklet_catalog::Deployment;
use brooklet_engine::Rejected;
use brooklet_plan::Plan;
use brooklet_plan::definition::Source;
use brooklet_record::time::Time;
use bytes::Bytes;

use super::letters::{Letters, obstacle_of};
use super::{now, trial};
use crate::blocking::blocking;
use crate::plans::{self, Prepared};
use crate::types::inspect::Replay;
use crate::types::{PipelineStatus, TaskStatus};
use crate::{Control, Error, ErrorKind, schemas, status};

/// `at` is a partition and an offset; with none, the newest letter is taken. `module` takes the
/// place of the one that the letter's step uses.
pub async fn replay(
    control: &Control,
    pipeline: &str,
    at: Option<(u32, i64)>,
    module: Option<Bytes>,
) -> Result<Replay, Error> {
    let revision = crate::plans::current(control, pipeline).await?;
    let (letter, rejected) = Letters::dead(control, pipeline).await?.one(control, at).await?;
    let obstacle = obstacle_of(rejected.as_ref());
    let Some(rejected) = rejected.filter(|_| obstacle.is_none()) else {
        let (offset, obstacle) = (letter.offset, obstacle.unwrap_or_default());
        return Err(refusal(format!(
            "the dead letter at offset {offset} cannot be replayed: {obstacle}"
        )));
    };
    let status = status::of_revision(control, &revision).await?;
    let turn = trial::take_turn(control).await?;
    let mut prepared = plans::prepare(control, &revision).await?;
    if let Some(bytes) = module {
        prepared =
            swap_module(control, prepared, revision.deployment, &rejected.step, bytes).await?;
    }
    let host = trial::Host::of(control);
    let watermarks = watermarks_met(&rejected, &prepared.plan, &status);
    let knows_lateness = status.counters_are_current;
    let run = move || {
        let (trial, outcome) =
            trial::run(prepared, &host, now(), |trial| trial.replay(&rejected, &watermarks));
        drop(turn);
        let given = trial::first(outcome.given.iter(), |record| trial::bytes_of(record));
        let given = given.map(|record| record.row().into()).collect();
        Replay { letter, revision: revision.number, knows_lateness, given, trial }
    };
    Ok(blocking(run).await)
}

/// By source, the watermark that a redrive would meet. At the letter's own task that is the task's.
fn watermarks_met(letter: &Rejected, plan: &Plan, status: &PipelineStatus) -> Vec<Time> {
    let of_source = |source: &Source| {
        let is_author = |task: &&TaskStatus| {
            letter
                .author
                .as_ref()
                .is_some_and(|it| (&it.stage, it.task) == (&task.stage, task.task))
        };
        let own = status.tasks.iter().filter(|task| task.stage == source.name).find(is_author);
        let stage = status.watermarks.iter().find(|it| it.stage == source.name);
        own.map_or(stage.and_then(|it| it.watermark), |it| it.watermark).map_or(Time::NONE, Time)
    };
    plan.pipeline.sources.iter().map(of_source).collect()
}

fn refusal(detail: String) -> Error {
    Error::new(ErrorKind::Invalid, detail)
}

/// Plans anew, since the new module's functions may declare other things.
async fn swap_module(
    control: &Control,
    Prepared { plan, mut modules }: Prepared,
    deployment: Deployment,
    step: &str,
    bytes: Bytes,
) -> Result<Prepared, Error> {
    let function =
        plan.functions.iter().find(|it| it.step == step && it.sql.is_none()).ok_or_else(|| {
            refusal(format!(
                "the letter failed at {step:?}, which calls no function; leave out the module"
            ))
        })?;
    modules.insert(
        &function.name.module,
        function.name.version,
        control.library.compile(bytes).await?,
    );
    let draft = move || schemas::draft_of(&deployment);
    let prepared = blocking(move || Prepared::new(draft(), Some(&plan.heritage()), modules)).await;
    prepared
        .map_err(|problems| refusal(format!("the module does not fit the pipeline: {problems}")))
}
