//! Changing a pipeline.
//!
//! Each of these only writes to the catalog, and gives the current revision. Nodes follow within
//! moments, and the pipeline's status is `settled` once they have.

pub(crate) mod gone_input;
mod history;
pub mod revise;
pub(crate) mod transition;

use std::collections::BTreeSet;

use brooklet_catalog::{Deployment, Error as CatalogError, Orders, PinnedModule, Reason, Revision};
use brooklet_plan::definition::Start;
use brooklet_plan::{Heritage, Plan};
use brooklet_record::fields::TimeReader;

use self::revise::{ATTEMPTS, Candidate, Change};
use crate::plans::{self, current, layout_of};
use crate::{Caller, Control, Error, ErrorKind, Intent, Precondition, inspect, retire, topics};

pub use self::history::{diff, revisions};

/// A deployed pipeline, as its caller takes it to be.
pub struct Target {
    pub name: String,
    pub precondition: Precondition,
    pub caller: Caller,
}

impl Target {
    async fn current(&self, control: &Control) -> Result<Revision, Error> {
        let revision = current(control, &self.name).await?;
        self.precondition.check_pipeline(&self.name, Some(&revision)).map(|()| revision)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Resumption {
    /// It may go on past input that has been lost.
    pub skip_lost: bool,
    /// It only starts again after a failure, and a pause stays.
    pub keep_pause: bool,
}

pub async fn pause(control: &Control, target: &Target) -> Result<Revision, Error> {
    let revision = target.current(control).await?;
    order(control, revision, "pause", |orders| orders.paused = true).await
}

/// Ends a pause, and starts a failed pipeline again.
pub async fn resume(
    control: &Control,
    target: &Target,
    Resumption { skip_lost, keep_pause }: Resumption,
) -> Result<Revision, Error> {
    let revision = target.current(control).await?;
    let mut write_off = None;
    if skip_lost {
        let plan = plans::stored(control, &plans::running(control, &revision).await?).await?;
        let layout = layout_of(&revision.deployment.layout)?;
        let ask =
            control.kafka(move |cluster| topics::write_off_lost_input(&layout, cluster, &plan));
        write_off = Some(ask.await?);
    }
    order(control, revision, "resume", |orders| {
        orders.paused &= keep_pause;
        orders.retries += 1;
        if let Some(write_off) = write_off {
            write_off(orders);
        }
    })
    .await
}

/// Has every dead letter so far put back in, but for those that already were.
pub async fn redrive(control: &Control, target: &Target) -> Result<Revision, Error> {
    let revision = target.current(control).await?;
    let layout = layout_of(&revision.deployment.layout)?;
    let change = control.kafka(move |cluster| topics::redrive_so_far(&layout, cluster)).await?;
    // Tasks that have been drained take no letter back, and the later ones would pass it over.
    let mut is_moving = false;
    let unless_moving = |orders: &mut Orders| match orders.moving {
        Some(_) => is_moving = true,
        None => change(orders),
    };
    let revision = order(control, revision, "redrive", unless_moving).await?;
    match is_moving {
        true => Err(Error::new(
            ErrorKind::Conflict,
            "its state is being moved; redrive once that is done",
        )),
        false => Ok(revision),
    }
}

async fn order(
    control: &Control,
    revision: Revision,
    what: &str,
    change: impl FnOnce(&mut Orders),
) -> Result<Revision, Error> {
    control.catalog.change_orders(&revision.pipeline, &revision.deployment.layout, change).await?;
    tracing::info!(pipeline = revision.pipeline, "{what} ordered");
    Ok(revision)
}

/// Makes a revision with the code and settings of `to`, or else of the one before the current.
pub async fn rollback(
    control: &Control,
    target: &Target,
    to: Option<u64>,
    (reset, force): (bool, bool),
    dropped: &BTreeSet<String>,
) -> Result<Revision, Error> {
    // Chosen once: if another rollback came first, "the one before" would be the one just left.
    let (name, earlier) = (&*target.name, rollback_target(control, target, to).await?);
    let reason = Reason::Rollback { to: earlier.number, reset };
    for _ in 0..ATTEMPTS {
        let candidate =
            revive(control, &target.caller, &earlier, target.current(control).await?, reset)
                .await?;
        let change = Change {
            name,
            author: &target.caller.name,
            candidate,
            reason: reason.clone(),
            start: None,
            force,
            dropped,
        };
        if let Some((revision, _)) = revise::attempt(control, change).await? {
            return Ok(revision);
        }
    }
    Err(CatalogError::ConcurrentChange.into())
}

async fn rollback_target(
    control: &Control,
    target: &Target,
    to: Option<u64>,
) -> Result<Revision, Error> {
    let (name, latest) = (&target.name, target.current(control).await?.number);
    let number = to.unwrap_or(latest - 1);
    control.catalog.revision(name, number).await?.ok_or_else(|| match to {
        Some(_) => Error::new(
            ErrorKind::NotFound,
            format!("the pipeline {name:?} has no revision {number}; its latest is {latest}"),
        ),
        None => Error::new(
            ErrorKind::Conflict,
            format!("the pipeline {name:?} has only one revision, so there is none to go back to"),
        ),
    })
}

/// A stored revision as a candidate. Only a current revision keeps its modules from being deleted.
async fn revive(
    control: &Control,
    caller: &Caller,
    revision: &Revision,
    current: Revision,
    reset: bool,
) -> Result<Candidate, Error> {
    let file = inspect::file_of(revision).await;
    let patterns_within =
        caller.bounds_for(&file, Some(&current)).or(revision.deployment.patterns_within.clone());
    if let Some(objection) =
        file.objection(|it| caller.objection(it, patterns_within.as_ref(), Intent::Change))
    {
        return Err(Error::new(
            ErrorKind::Forbidden,
            format!("{objection}, as revision {} does", revision.number),
        ));
    }
    let deployment = Deployment { patterns_within, ..revision.deployment.clone() };
    for PinnedModule { name, version, sha256, .. } in &revision.deployment.modules {
        let stored = control.catalog.module(name, Some(*version)).await?;
        if stored.is_none_or(|stored| stored.sha256 != *sha256) {
            let detail = format!(
                "revision {} pins the module {name}@{version}, which has since been deleted; \
                 upload it again, and deploy that revision's file",
                revision.number
            );
            return Err(Error::new(ErrorKind::Conflict, detail));
        }
    }
    let (inherits, heritage) =
        plans::inheritance(control, Some(&current).filter(|_| !reset)).await?;
    // A revision that only release 0.1.0 has run has no plan, and had no renames.
    let target =
        control.catalog.plan(revision.id).await?.and_then(|it| Plan::from_stored(&it).ok());
    let heritage = heritage.map(|heritage| target.iter().fold(heritage, Heritage::going_back_to));
    let prepared = plans::anew(control, &deployment, heritage).await?;
    Ok(Candidate { prepared, deployment, follows: Some(current), inherits })
}

/// Begins a new generation, with no state, that reads from `to` or else from each source's `start`.
pub async fn reset(
    control: &Control,
    target: &Target,
    to: Option<Start>,
    force: bool,
) -> Result<Revision, Error> {
    let written = to.map(|start| match start {
        Start::Earliest => "earliest".into(),
        Start::Latest => "latest".into(),
        Start::At(time) => time.to_string(),
    });
    for _ in 0..ATTEMPTS {
        let (name, current) = (&*target.name, target.current(control).await?);
        let candidate = revive(control, &target.caller, &current.clone(), current, true).await?;
        let reason = Reason::Reset { to: written.clone() };
        let change = Change {
            name,
            author: &target.caller.name,
            candidate,
            reason,
            start: to,
            force,
            dropped: &BTreeSet::new(),
        };
        if let Some((revision, _)) = revise::attempt(control, change).await? {
            return Ok(revision);
        }
    }
    Err(CatalogError::ConcurrentChange.into())
}

/// Reads the `to` of a reset, which is written as a source's `start` is.
pub fn read_start(text: &str) -> Option<Start> {
    const A_DAY_MILLIS: u64 = 86_400_000;
    match text {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        // Someone who writes 2026, or 202601, does not mean the first minutes of 1970.
        _ if text.parse().is_ok_and(|millis: u64| (1..=A_DAY_MILLIS).contains(&millis)) => None,
        _ => {
            let time = TimeReader::default().read(text.as_bytes()).ok()?;
            time.is_valid().then_some(Start::At(time))
        }
    }
}

/// Removes a pipeline and its internal topics.
pub async fn delete(control: &Control, target: &Target) -> Result<(), Error> {
    let name = &*target.name;
    // Without a precondition, one that can no longer be read can still be deleted.
    let number = match target.precondition.is_given() {
        true => Some(target.current(control).await?.number),
        false => None,
    };
    if !control.catalog.delete_pipeline(name, number).await? {
        return Err(Error::not_found("pipeline", name));
    }
    tracing::info!(pipeline = name, "pipeline deleted");
    retire::sweep(control, Some(name)).await;
    Ok(())
}
