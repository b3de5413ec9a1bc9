//! One pipeline's status, from the reports of all live nodes.

mod last_known;
mod state;
mod tasks;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::{Error as CatalogError, Orders, Range, Revision};
use brooklet_engine::{Findings, StepCounters};

pub use self::last_known::LastKnown;
use self::last_known::Totals;
use self::state::{Reports, Wanted};
pub(crate) use self::tasks::TaskName;
use self::tasks::{Reported, each_once, restored};
use crate::heartbeat::{self, Member};
use crate::plans::{layout_of, pinned_modules};
use crate::types::{
    Counters, FailedMove, PipelineState, PipelineStatus, Rates, SinkTopic, StageWatermark,
    StepStatus, TaskStatus,
};
use crate::{Caller, Control, Intent};

pub(crate) async fn of_revision(
    control: &Control,
    revision: &Revision,
) -> Result<PipelineStatus, CatalogError> {
    let orders = control.catalog.orders(&revision.pipeline).await?.unwrap_or_default();
    status(&control.last_known, revision, &orders, &heartbeat::members(control).await?)
}

/// The same, as far as `caller` may see it.
pub async fn as_seen_by(
    control: &Control,
    caller: &Caller,
    revision: &Revision,
) -> Result<PipelineStatus, CatalogError> {
    Ok(without_records_unless_open(control, caller, of_revision(control, revision).await?).await)
}

/// Those in the scope of `caller`, as far as it may see them.
pub async fn list_for(
    control: &Control,
    caller: &Caller,
    range: Range<'_>,
) -> Result<Vec<PipelineStatus>, CatalogError> {
    let unfiltered =
        if caller.is_scoped() { Range { after: range.after, ..Range::ALL } } else { range };
    let mut revisions = control.catalog.pipelines(unfiltered).await?;
    revisions.retain(|revision| caller.has_pipeline(&revision.pipeline));
    revisions.truncate(range.limit as usize);
    let mut seen = Vec::new();
    for status in of_revisions(control, &revisions).await? {
        seen.push(without_records_unless_open(control, caller, status).await);
    }
    Ok(seen)
}

/// A failure, a stall or a notice may quote a record.
async fn without_records_unless_open(
    control: &Control,
    caller: &Caller,
    mut status: PipelineStatus,
) -> PipelineStatus {
    const WITHHELD: &str = "its cause may quote a record, and is not shown to this token";
    let has_words = status.cause.is_some() || !status.notices.is_empty();
    if has_words && caller.ensure_open(control, &status.name, Intent::Look).await.is_err() {
        status.notices.truncate(1);
        status.notices.fill(
            "it has notices, which may quote a record and are not shown to this token".into(),
        );
        status.failed_move.iter_mut().for_each(|it| it.cause = WITHHELD.into());
        status.moving.iter_mut().for_each(|it| it.trouble = None);
        if status.is_in_trouble() {
            status.cause = Some(WITHHELD.into());
        } else if let Some(moving) = &status.moving {
            status.cause = Some(moving.to_string());
        }
    }
    status
}

pub async fn of_all(control: &Control) -> Result<Vec<PipelineStatus>, CatalogError> {
    of_revisions(control, &control.catalog.pipelines(Range::ALL).await?).await
}

async fn of_revisions(
    control: &Control,
    revisions: &[Revision],
) -> Result<Vec<PipelineStatus>, CatalogError> {
    let mut desired_states = control.catalog.desired_states().await?;
    let members = heartbeat::members(control).await?;
    let status_of = |revision: &Revision| {
        let orders = desired_states.remove(&revision.pipeline).map(|desired| desired.orders);
        status(&control.last_known, revision, &orders.unwrap_or_default(), &members)
    };
    revisions.iter().map(status_of).collect()
}

fn status(
    last_known: &LastKnown,
    revision: &Revision,
    orders: &Orders,
    members: &[Member],
) -> Result<PipelineStatus, CatalogError> {
    let deployment = &revision.deployment;
    let layout = layout_of(&deployment.layout)?;
    let wanted = Wanted {
        pipeline: &revision.pipeline,
        revision_id: revision.id,
        revision: revision.number,
        group: layout.group(),
        task_count: layout.task_count() as usize,
        orders,
    };
    let reports = Reports::new(wanted, members);
    let tasks = each_once(&reports.working);
    let totals = last_known.totals(revision, &layout, restored(&tasks));
    let moving = orders.moving.as_ref().map(|moving| {
        let mover = members.iter().find(|member| Some(&member.id) == moving.mover.as_ref());
        let mut said =
            mover.into_iter().chain(members).filter_map(|it| it.reports.get(&revision.pipeline));
        said.find_map(|said| said.moving.clone()).unwrap_or_default()
    });
    let (state, cause) = match &moving {
        Some(moving) => (PipelineState::Moving, Some(moving.to_string())),
        None => reports.state(&tasks),
    };
    let failed_move =
        orders.failed_move.clone().map(|it| FailedMove { revision: it.revision, cause: it.cause });
    let called_off = failed_move.iter().map(|FailedMove { revision, cause }| {
        format!("the state could not be moved for revision {revision}, and is as it was: {cause}")
    });
    let notices = reports.working.iter().flat_map(|(_, said)| &said.report.notices);
    let unloadable = reports.unloadable.iter().copied().filter(|it| cause.as_ref() != Some(*it));
    let notices: BTreeSet<_> = notices
        .chain(unloadable)
        .cloned()
        .chain(called_off)
        .chain(totals.iter().flat_map(|totals| likely_mistakes(&tasks, totals)))
        .collect();
    let sinks = deployment.sinks.iter().cloned().map(|(name, topic)| SinkTopic { name, topic });
    let has_all = tasks.len() >= layout.task_count() as usize;
    let lags = tasks.iter().map(|it| it.task.lag).collect::<Option<Vec<_>>>().filter(|_| has_all);
    let rates = Rates {
        read_per_second: sum(tasks.iter().map(|it| it.task.read_per_second)),
        written_per_second: sum(tasks.iter().map(|it| it.task.written_per_second)),
    };
    let watermarks = waits::watermarks(&layout, state, restored(&tasks));
    Ok(PipelineStatus {
        name: revision.pipeline.clone(),
        state,
        cause,
        failed_step: reports
            .failure()
            .filter(|_| state == PipelineState::Failed)
            .and_then(|it| it.failed_step.clone()),
        notices: notices.into_iter().collect(),
        revision: revision.number,
        deployed_at: revision.deployed_at,
        running_revision: tasks.iter().map(|it| it.by.revision).min(),
        moving,
        failed_move,
        pause_ordered: orders.paused,
        settled: reports.is_settled(state),
        lag: lags.as_ref().map(|lags| lags.iter().map(|lag| lag.records).sum()),
        lag_seconds: lags.map(|lags| lags.iter().map(|lag| lag.seconds).fold(0.0, f64::max)),
        redrive_remaining: tasks.iter().map(|it| it.task.redrive_remaining).max().unwrap_or(0),
        redrive_gone: orders.redrive_gone,
        rates: has_all.then_some(rates),
        counters: totals.as_ref().map(|totals| totals.counters.into()),
        counters_are_current: restored(&tasks).count() >= layout.task_count() as usize,
        steps: totals.map(|totals| steps(totals, has_all.then_some(&tasks))).unwrap_or_default(),
        tasks: tasks.iter().map(|task| task_status(task, &watermarks)).collect(),
        watermarks,
        modules: pinned_modules(deployment),
        sinks: sinks.collect(),
        dead_letter_topic: layout.dead_letter_topic(),
        late_topic: layout.late_topic(),
    })
}

/// `Iterator::sum` starts from -0.0, which is what clients would be shown for none.
fn sum(rates: impl Iterator<Item = f64>) -> f64 {
    rates.fold(0.0, |sum, rate| sum + rate)
}

impl From<brooklet_engine::Counters> for Counters {
    fn from(counters: brooklet_engine::Counters) -> Counters {
        let brooklet_engine::Counters { read, written, late, failed, skipped, missed, lost } =
            counters;
        Counters { read, written, late, failed, skipped, missed, lost }
    }
}

fn task_status(
    &Reported { node, by, task }: &Reported<'_>,
    stages: &[StageWatermark],
) -> TaskStatus {
    let (read_per_second, written_per_second) = (task.read_per_second, task.written_per_second);
    let awaited =
        stages.iter().find(|it| it.stage == task.stage && !task.awaited_stages.is_empty());
    TaskStatus {
        stage: task.stage.clone(),
        task: task.task,
        node: node.into(),
        restore_remaining: task.restore_remaining,
        revision: by.revision,
        lag: task.lag.map(|lag| lag.records),
        lag_seconds: task.lag.map(|lag| lag.seconds),
        rates: Rates { read_per_second, written_per_second },
        counters: task.restore_remaining.is_none().then(|| task.counters.into()),
        watermark: task.watermark,
        held_by: task.hold.as_ref().and_then(waits::held_by).or_else(|| awaited?.held_by.clone()),
    }
}

/// Rates need `all_tasks`.
fn steps(totals: Totals, all_tasks: Option<&[Reported<'_>]>) -> BTreeMap<String, StepStatus> {
    let status = |(name, counters): (String, StepCounters)| {
        let StepCounters { given, late, failed, skipped, raised_timestamps, .. } = counters;
        let given_per_second = all_tasks.map(|tasks| {
            sum(tasks.iter().filter_map(|it| it.task.given_per_second.get(&name).copied()))
        });
        (name, StepStatus { given, given_per_second, late, failed, skipped, raised_timestamps })
    };
    totals.steps.into_iter().map(status).collect()
}

/// What the records suggest is wrong with the pipeline's file.
fn likely_mistakes(tasks: &[Reported<'_>], totals: &Totals) -> BTreeSet<String> {
    let mut findings = Findings::default();
    restored(tasks).for_each(|task| findings.add(&task.findings));
    findings.notices(&totals.steps)
}
