//! One pipeline's status, from the reports of all live nodes.

mod state;
mod watermarks;

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::{Error as CatalogError, Orders, Range, Revision};
use brooklet_engine::{Findings, StepCounters};
use brooklet_worker::{Report, TaskReport};

use self::state::{Reports, Wanted};
pub(crate) use self::watermarks::Holders;
use self::watermarks::watermarks;
use crate::Control;
use crate::heartbeat::{self, Member, RevisionReport};
use crate::plans::{layout_of, pinned_modules};
use crate::types::{
    Counters, FailedMove, PipelineState, PipelineStatus, Rates, SinkTopic, StepStatus, TaskStatus,
};

/// Nodes' ids and reports, freshest first.
type Working<'a> = [(&'a str, &'a RevisionReport)];

pub async fn of_revision(
    control: &Control,
    revision: &Revision,
) -> Result<PipelineStatus, CatalogError> {
    let orders = control.catalog.orders(&revision.pipeline).await?.unwrap_or_default();
    status(revision, &orders, &heartbeat::members(control).await?)
}

pub async fn list(
    control: &Control,
    range: Range<'_>,
) -> Result<Vec<PipelineStatus>, CatalogError> {
    let revisions = control.catalog.pipelines(range).await?;
    let mut desired_states = control.catalog.desired_states().await?;
    let members = heartbeat::members(control).await?;
    let status_of = |revision: &Revision| {
        let orders = desired_states.remove(&revision.pipeline).map(|desired| desired.orders);
        status(revision, &orders.unwrap_or_default(), &members)
    };
    revisions.iter().map(status_of).collect()
}

fn status(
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
    let tasks = merge_tasks(&reports.working);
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
        .chain(likely_mistakes(&reports.working))
        .collect();
    let redrives = freshest_tasks(&reports.working).map(|(_, _, task)| task.redrive_remaining);
    let sinks = deployment.sinks.iter().cloned().map(|(name, topic)| SinkTopic { name, topic });
    let total = |count: fn(&TaskStatus) -> u64| tasks.iter().map(count).sum();
    // `sum` starts from -0.0, which is what clients would be shown for no tasks.
    let rate = |rate: fn(&TaskStatus) -> f64| tasks.iter().map(rate).fold(0.0, |a, b| a + b);
    Ok(PipelineStatus {
        name: revision.pipeline.clone(),
        state,
        cause,
        notices: notices.into_iter().collect(),
        revision: revision.number,
        deployed_at: revision.deployed_at,
        running_revision: tasks.iter().map(|task| task.revision).min(),
        moving,
        failed_move,
        pause_ordered: orders.paused,
        settled: reports.is_settled(state),
        lag: total(|task| task.lag),
        lag_seconds: tasks.iter().map(|task| task.lag_seconds).fold(0.0, f64::max),
        redrive_remaining: redrives.max().unwrap_or(0),
        redrive_gone: orders.redrive_gone,
        rates: Rates {
            read_per_second: rate(|task| task.rates.read_per_second),
            written_per_second: rate(|task| task.rates.written_per_second),
        },
        counters: Counters {
            read: total(|task| task.counters.read),
            written: total(|task| task.counters.written),
            late: total(|task| task.counters.late),
            failed: total(|task| task.counters.failed),
            skipped: total(|task| task.counters.skipped),
            missed: total(|task| task.counters.missed),
            lost: total(|task| task.counters.lost),
        },
        steps: steps(&reports.working),
        watermarks: watermarks(&tasks),
        tasks,
        modules: pinned_modules(deployment),
        sinks: sinks.collect(),
        dead_letter_topic: layout.dead_letter_topic(),
        late_topic: layout.late_topic(),
    })
}

/// A task that has just moved is in two reports. The first, which is the fresher, counts.
fn freshest_tasks<'a>(
    working: &Working<'a>,
) -> impl Iterator<Item = (&'a str, &'a Report, &'a TaskReport)> + use<'a> {
    let mut tasks = BTreeMap::new();
    for &(node, RevisionReport { report, .. }) in working {
        for task in &report.tasks {
            tasks.entry((&task.stage, task.task)).or_insert((node, report, task));
        }
    }
    tasks.into_values()
}

fn merge_tasks(working: &Working<'_>) -> Vec<TaskStatus> {
    let tasks = freshest_tasks(working).map(|(node, report, task)| task_status(node, report, task));
    let mut tasks = Vec::from_iter(tasks);
    let holders = Holders::among(&tasks);
    tasks.iter_mut().for_each(|task| holders.trace(&mut task.held_by));
    tasks
}

fn task_status(node: &str, report: &Report, task: &TaskReport) -> TaskStatus {
    let TaskReport { read_per_second, written_per_second, .. } = *task;
    let brooklet_engine::Counters { read, written, late, failed, skipped, missed, lost } =
        task.counters;
    TaskStatus {
        stage: task.stage.clone(),
        task: task.task,
        node: node.into(),
        restore_remaining: task.restore_remaining,
        revision: report.revision,
        lag: task.lag,
        lag_seconds: task.lag_seconds,
        rates: Rates { read_per_second, written_per_second },
        counters: Counters { read, written, late, failed, skipped, missed, lost },
        watermark: task.watermark,
        held_by: task.held_by.clone(),
    }
}

fn steps(working: &Working<'_>) -> BTreeMap<String, StepStatus> {
    let status = |(name, counters): (String, StepCounters)| {
        let StepCounters { given, late, failed, skipped, raised_timestamps, .. } = counters;
        let rates = freshest_tasks(working).filter_map(|(_, _, it)| it.given_per_second.get(&name));
        let given_per_second = rates.fold(0.0, |sum, rate| sum + rate);
        (name, StepStatus { given, given_per_second, late, failed, skipped, raised_timestamps })
    };
    step_counters(working).into_iter().map(status).collect()
}

fn step_counters(working: &Working<'_>) -> BTreeMap<String, StepCounters> {
    let mut steps = BTreeMap::<String, StepCounters>::new();
    for (name, counters) in freshest_tasks(working).flat_map(|(_, _, task)| &task.steps) {
        *steps.entry(name.clone()).or_default() += *counters;
    }
    steps
}

/// What the records suggest is wrong with the pipeline's file.
fn likely_mistakes(working: &Working<'_>) -> BTreeSet<String> {
    let mut findings = Findings::default();
    freshest_tasks(working).for_each(|(_, _, task)| findings.add(&task.findings));
    findings.notices(&step_counters(working))
}
