//! From a revision to the plan that it runs.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::{Deployment, Revision};
use brooklet_engine::inspect::KeyAudit;
use brooklet_kafka::{Cluster, Error as KafkaError};
use brooklet_plan::definition::{Draft, Problems};
use brooklet_plan::{Heritage, Plan};
use brooklet_record::fields::Spelling;
use brooklet_worker::Layout;

use crate::blocking::blocking;
use crate::inspect::state_copy::read_state;
use crate::library::LibraryError;
use crate::{Control, Error, ModuleSet, schemas};

/// A plan with its modules compiled.
#[derive(Clone)]
pub struct Prepared {
    pub plan: Arc<Plan>,
    pub(crate) modules: ModuleSet,
}

impl Prepared {
    /// Plans a file. With a heritage, the plan can go on with an earlier one's state.
    pub fn new(
        draft: Draft,
        heritage: Option<&Heritage>,
        mut modules: ModuleSet,
    ) -> Result<Prepared, Problems> {
        let plan = match heritage {
            Some(heritage) => Plan::succeeding(heritage, draft, &mut modules),
            None => Plan::new(draft, &mut modules),
        };
        Ok(Prepared { plan: Arc::new(plan?), modules })
    }
}

pub(crate) fn layout_of(stored: &serde_json::Value) -> Result<Layout, brooklet_catalog::Error> {
    Ok(serde::Deserialize::deserialize(stored)?)
}

/// The plan of a current revision. No module is compiled for it.
pub(crate) async fn stored(
    control: &Control,
    revision: &Revision,
) -> Result<Arc<Plan>, LibraryError> {
    let text = match control.catalog.plan(revision.id).await? {
        Some(text) => text,
        None => supply(control, revision).await?,
    };
    blocking(move || Plan::from_stored(&text)).await.map(Arc::new).map_err(LibraryError::Unusable)
}

/// The same, without reading it again if this node runs it.
pub async fn at_hand(control: &Control, revision: &Revision) -> Result<Arc<Plan>, LibraryError> {
    match control.pools.plan(&revision.pipeline, revision.id) {
        Some(plan) => Ok(plan),
        None => stored(control, revision).await,
    }
}

/// A current revision, ready to run on this node.
pub(crate) async fn prepare(
    control: &Control,
    revision: &Revision,
) -> Result<Prepared, LibraryError> {
    let plan = stored(control, revision).await?;
    control.schemas.check(&plan).map_err(LibraryError::Unusable)?;
    let modules = control.library.module_set(&revision.deployment).await?;
    let check = move || {
        plan.check_limits().and_then(|()| modules.check(&plan)).map(|()| Prepared { plan, modules })
    };
    blocking(check).await.map_err(LibraryError::Unusable)
}

/// The revision whose state a successor of `current` goes on with, and what it must keep of that
/// one's plan. The latter is none if it cannot be told, and the comparison of the two then says why.
pub(crate) async fn inheritance(
    control: &Control,
    current: Option<&Revision>,
) -> Result<(Option<Revision>, Option<Heritage>), Error> {
    let Some(current) = current else { return Ok((None, None)) };
    let running = running(control, current).await?;
    match stored(control, &running).await {
        Ok(plan) => Ok((Some(running), Some(plan.heritage()))),
        Err(LibraryError::Unusable(_)) => Ok((Some(running), None)),
        Err(error) => Err(error.into()),
    }
}

/// Plans the file of an earlier deployment again.
pub(crate) async fn anew(
    control: &Control,
    deployment: &Deployment,
    heritage: Option<Heritage>,
) -> Result<Prepared, LibraryError> {
    let modules = control.library.module_set(deployment).await?;
    let deployment = deployment.clone();
    let plan = move || Prepared::new(schemas::draft_of(&deployment), heritage.as_ref(), modules);
    blocking(plan).await.map_err(|problems| {
        LibraryError::Unusable(format!(
            "the stored pipeline no longer passes its checks: {problems}"
        ))
    })
}

/// Plans a revision of release 0.1.0 so that it fits its state, once and for all.
async fn supply(control: &Control, revision: &Revision) -> Result<String, LibraryError> {
    let layout = layout_of(&revision.deployment.layout)?;
    let heritage = Heritage::of_unplanned(layout.stage_names());
    let mut plan = Plan::clone(&*anew(control, &revision.deployment, Some(heritage)).await?.plan);
    if plan.stages.len() != layout.stage_names().count() {
        let cause = "its stages are no longer those of its state; deploy it with --reset";
        return Err(LibraryError::Unusable(cause.into()));
    }
    let audit = KeyAudit::of(&plan);
    plan.keys.spelling =
        control.kafka(move |cluster| spelling_in(cluster, &layout, &audit)).await?;
    let own = plan.to_stored();
    control.catalog.supply_plan(revision.id, &own).await?;
    Ok(control.catalog.plan(revision.id).await?.unwrap_or(own))
}

/// The spelling under which records go on finding their state.
fn spelling_in(
    cluster: &Cluster,
    layout: &Layout,
    audit: &KeyAudit,
) -> Result<Spelling, KafkaError> {
    let (stages, mut spelling) = (Vec::from_iter(audit.stages()), Spelling::Canonical);
    if stages.is_empty() {
        return Ok(spelling);
    }
    let read = read_state(cluster, layout, &stages, Duration::MAX, |entry| {
        if !audit.may_be_respelled(entry.stage, entry.key, entry.value) {
            return ControlFlow::Continue(());
        }
        spelling = Spelling::AsWritten;
        ControlFlow::Break(())
    });
    match read {
        // State that is lost is the workers' to report.
        Ok(_) | Err(KafkaError::Refused(_)) => Ok(spelling),
        Err(error) => Err(error),
    }
}

/// The pipeline's current revision, or a 404.
pub async fn current(control: &Control, name: &str) -> Result<Revision, Error> {
    control.catalog.pipeline(name).await?.ok_or_else(|| Error::not_found("pipeline", name))
}

/// The revision whose state there is: `current`, or during a move the one that runs meanwhile.
pub async fn running(control: &Control, current: &Revision) -> Result<Revision, Error> {
    let moving = control.catalog.orders(&current.pipeline).await?.and_then(|orders| orders.moving);
    match moving.filter(|moving| moving.from < current.id) {
        Some(moving) => control.catalog.revision_by_id(moving.from).await?,
        None => Some(current.clone()),
    }
    .ok_or_else(|| brooklet_catalog::Error::ConcurrentChange.into())
}

/// A revision as its workers see it.
pub(crate) fn for_workers(
    control: &Control,
    revision: &Revision,
    plan: Arc<Plan>,
    layout: Layout,
) -> Arc<brooklet_worker::Revision> {
    let pinned = &revision.deployment.modules;
    let versions = plan.functions.iter().map(|function| {
        let (name, written) = (&function.name.module, function.name.version);
        let pin = pinned.iter().find(|pin| pin.name == *name && pin.written_version == written);
        pin.map_or_else(|| name.clone(), |pin| format!("{name}@{}", pin.version))
    });
    let (modules, payloads) = (versions.collect(), control.schemas.payloads());
    Arc::new(brooklet_worker::Revision { number: revision.number, plan, layout, modules, payloads })
}

/// The module versions that it pins, as `NAME@VERSION`.
pub fn pinned_modules(deployment: &Deployment) -> Vec<String> {
    let modules = deployment.modules.iter().map(|it| format!("{}@{}", it.name, it.version));
    modules.collect::<BTreeSet<_>>().into_iter().collect()
}
