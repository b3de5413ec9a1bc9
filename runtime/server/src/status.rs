//! One pipeline's status, from the reports of all live nodes.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::{Error, Range, Revision};
use brooklet_kafka::{Report, TaskReport};

use crate::api::types::{
    Counters, PipelineState, PipelineStatus, Rates, SinkTopic, StageWatermark, TaskStatus,
};
use crate::app::App;
use crate::deploy::layout_of;
use crate::heartbeat::{self, Member};

pub(crate) async fn of_revision(app: &App, revision: &Revision) -> Result<PipelineStatus, Error> {
    status(revision, &heartbeat::members(app).await?)
}

pub(crate) async fn list(app: &App, range: Range<'_>) -> Result<Vec<PipelineStatus>, Error> {
    let revisions = app.catalog.pipelines(range).await?;
    let members = heartbeat::members(app).await?;
    revisions.iter().map(|revision| status(revision, &members)).collect()
}

fn status(revision: &Revision, members: &[Member]) -> Result<PipelineStatus, Error> {
    let deployment = &revision.deployment;
    let layout = layout_of(&deployment.layout)?;
    let reports = reports_of(&revision.pipeline, revision.id, members);
    let tasks = merge_tasks(&reports);
    let (state, cause) = state_of(&reports, &tasks, layout.task_count() as usize);
    let notices: BTreeSet<_> = reports.iter().flat_map(|(_, report)| &report.notices).collect();
    let modules = deployment.modules.iter().map(|it| format!("{}@{}", it.name, it.version));
    let sinks = deployment.sinks.iter().cloned().map(|(name, topic)| SinkTopic { name, topic });
    let total = |count: fn(&TaskStatus) -> u64| tasks.iter().map(count).sum();
    // `sum` starts from -0.0, which is what clients would be shown for no tasks.
    let rate = |rate: fn(&TaskStatus) -> f64| tasks.iter().map(rate).fold(0.0, |a, b| a + b);
    Ok(PipelineStatus {
        name: revision.pipeline.clone(),
        state,
        cause,
        notices: notices.into_iter().cloned().collect(),
        revision: revision.number,
        deployed_at: revision.deployed_at,
        lag: total(|task| task.lag),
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
        },
        watermarks: watermarks(&tasks),
        tasks,
        modules: modules.collect::<BTreeSet<_>>().into_iter().collect(),
        sinks: sinks.collect(),
        dead_letter_topic: layout.dead_letter_topic(),
        late_topic: layout.late_topic(),
    })
}

fn reports_of<'a>(pipeline: &str, id: i64, members: &'a [Member]) -> Vec<(&'a str, &'a Report)> {
    let of_member = |member: &'a Member| {
        let current = member.reports.get(pipeline).filter(|report| report.revision_id == id)?;
        Some((member.id.as_str(), &current.report))
    };
    members.iter().filter_map(of_member).collect()
}

/// A task that has just moved is in two reports. The first, which is the fresher, counts.
fn merge_tasks(reports: &[(&str, &Report)]) -> Vec<TaskStatus> {
    let mut tasks = BTreeMap::new();
    for (node, report) in reports {
        for task in &report.tasks {
            tasks
                .entry((&task.stage, task.task))
                .or_insert_with(|| task_status(node, report, task));
        }
    }
    tasks.into_values().collect()
}

fn task_status(node: &str, report: &Report, task: &TaskReport) -> TaskStatus {
    let TaskReport { read_per_second, written_per_second, .. } = *task;
    let rates = Rates { read_per_second, written_per_second };
    let brooklet_engine::task::Counters { read, written, late, failed, skipped, missed } =
        task.counters;
    TaskStatus {
        stage: task.stage.clone(),
        task: task.task,
        node: node.into(),
        restore_remaining: task.restore_remaining,
        lag: task.lag,
        // A failed worker's report is frozen at its last figures.
        rates: if report.failure.is_some() { Rates::default() } else { rates },
        counters: Counters { read, written, late, failed, skipped, missed },
        watermark: task.watermark,
        held_by: task.held_by.clone(),
    }
}

fn state_of(
    reports: &[(&str, &Report)],
    tasks: &[TaskStatus],
    expected: usize,
) -> (PipelineState, Option<String>) {
    if let Some(failure) = reports.iter().find_map(|(_, report)| report.failure.clone()) {
        return (PipelineState::Failed, Some(failure));
    }
    let restoring: Vec<u64> = tasks.iter().filter_map(|task| task.restore_remaining).collect();
    if !restoring.is_empty() {
        let (count, left) = (restoring.len(), restoring.iter().sum::<u64>());
        let cause = format!("restoring {count} of {expected} tasks; {left} records to go");
        return (PipelineState::Restoring, Some(cause));
    }
    let cause = match expected.saturating_sub(tasks.len()) {
        _ if reports.is_empty() => "waiting for a node to load this revision".into(),
        0 => return (PipelineState::Running, None),
        unowned => format!("waiting for Kafka to assign {unowned} of {expected} tasks"),
    };
    (PipelineState::Starting, Some(cause))
}

fn watermarks(tasks: &[TaskStatus]) -> Vec<StageWatermark> {
    let stages = tasks.chunk_by(|a, b| a.stage == b.stage);
    // A task with neither a watermark nor anything that holds one back has no input to wait for.
    let slowest = stages.filter_map(|stage| {
        stage.iter().min_by_key(|task| {
            (
                task.watermark.is_none() && task.held_by.is_none(),
                task.watermark,
                task.held_by.is_none(),
            )
        })
    });
    let of_stage = |task: &TaskStatus| StageWatermark {
        stage: task.stage.clone(),
        watermark: task.watermark,
        held_by: task.held_by.clone(),
    };
    slowest.map(of_stage).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heartbeat::RevisionReport;

    fn task(task: u32, watermark: Option<i64>) -> TaskReport {
        let held_by = Some(format!("partition {task}"));
        TaskReport { stage: "in".into(), task, watermark, held_by, ..TaskReport::default() }
    }

    fn report(tasks: Vec<TaskReport>) -> Report {
        Report { tasks, ..Report::default() }
    }

    #[test]
    fn only_the_freshest_report_of_the_current_revision_counts() {
        let member = |id: &str, revision_id, tasks| Member {
            id: id.into(),
            reports: [("p".into(), RevisionReport { revision_id, report: report(tasks) })].into(),
            ..Member::default()
        };
        let members = [
            member("fresh", 7, vec![task(1, Some(50))]),
            member("behind", 6, vec![task(2, Some(1))]),
            member("stale", 7, vec![task(0, Some(40)), task(1, Some(30))]),
        ];
        let tasks = merge_tasks(&reports_of("p", 7, &members));
        let owners: Vec<_> = tasks.iter().map(|task| (task.task, task.node.as_str())).collect();
        assert_eq!(owners, [(0, "stale"), (1, "fresh")]);
        let held_by = Some("partition 0".into());
        let slowest = StageWatermark { stage: "in".into(), watermark: Some(40), held_by };
        assert_eq!(watermarks(&tasks), [slowest]);
    }

    #[test]
    fn the_worst_task_decides_the_state() {
        let state = |report: &Report| {
            let reports = [("node", report)];
            state_of(&reports, &merge_tasks(&reports), 2).0
        };
        let mut report = report(vec![task(0, None)]);
        assert_eq!(state(&report), PipelineState::Starting);
        report.tasks.push(task(1, None));
        assert_eq!(state(&report), PipelineState::Running);
        report.tasks[0].restore_remaining = Some(0);
        assert_eq!(state(&report), PipelineState::Restoring);
        report.failure = Some("state is lost".into());
        assert_eq!(state(&report), PipelineState::Failed);
    }
}
