//! Each task once, from the reports of all nodes.

use std::collections::BTreeMap;

use brooklet_worker::{Report, TaskReport};

use crate::heartbeat::RevisionReport;

/// A task's stage and number.
pub(crate) type TaskName = (String, u32);

#[derive(Clone, Copy)]
pub(super) struct Reported<'a> {
    pub(super) node: &'a str,
    pub(super) by: &'a Report,
    pub(super) task: &'a TaskReport,
}

/// In order of stage and number. `working` has the nodes' ids and reports, the failed ones last and
/// otherwise the freshest first.
///
/// A task that has just moved is in two reports, and the first counts. Failed workers go on
/// reporting theirs, and then the one that got furthest counts, so that all nodes choose alike.
pub(super) fn each_once<'a>(working: &[(&'a str, &'a RevisionReport)]) -> Vec<Reported<'a>> {
    let mut tasks = BTreeMap::new();
    for &(node, RevisionReport { report: by, .. }) in working {
        for task in &by.tasks {
            let offered = Reported { node, by, task };
            let kept = tasks.entry((&task.stage, task.task)).or_insert(offered);
            if kept.by.failure.is_some()
                && (task.progress(), node) > (kept.task.progress(), kept.node)
            {
                *kept = offered;
            }
        }
    }
    tasks.into_values().collect()
}

/// Those that have their state, and so their figures.
pub(super) fn restored<'a>(tasks: &[Reported<'a>]) -> impl Iterator<Item = &'a TaskReport> {
    tasks.iter().map(|it| it.task).filter(|task| task.restore_remaining.is_none())
}
