//! Running one dead letter again, for what it gives.

use brooklet_catalog::Deployment;
use bytes::Bytes;

use super::letters::{Letters, obstacle_of};
use super::{now, trial};
use crate::blocking::blocking;
use crate::plans::{self, Prepared};
use crate::types::inspect::Replay;
use crate::{Control, Error, ErrorKind, schemas};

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
    let turn = trial::take_turn(control).await?;
    let mut prepared = plans::prepare(control, &revision).await?;
    if let Some(bytes) = module {
        prepared =
            swap_module(control, prepared, revision.deployment, &rejected.step, bytes).await?;
    }
    let host = trial::Host::of(control);
    let run = move || {
        let (trial, outcome) = trial::run(prepared, &host, now(), |trial| trial.replay(&rejected));
        drop(turn);
        let given = trial::first(outcome.given.iter(), |record| trial::bytes_of(record));
        let given = given.map(|record| record.row().into()).collect();
        Replay { letter, revision: revision.number, given, trial }
    };
    Ok(blocking(run).await)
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
