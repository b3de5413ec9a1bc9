//! What state a pipeline is in, given what is wanted of it and what the nodes say.
//!
//! A report is a second old, and a node may still be compiling. So each says which revision and
//! orders it had heard, and a failure from before a deployment or a resume is not news.

use brooklet_catalog::Orders;
use brooklet_worker::Report;

use super::tasks::Reported;
use crate::heartbeat::{Member, RevisionReport};
use crate::types::PipelineState;

pub(super) struct Wanted<'a> {
    pub(super) pipeline: &'a str,
    pub(super) revision_id: i64,
    pub(super) revision: u64,
    /// The consumer group, which names the generation.
    pub(super) group: String,
    pub(super) task_count: usize,
    pub(super) orders: &'a Orders,
}

/// The reports that bear on what is wanted.
pub(super) struct Reports<'a> {
    wanted: Wanted<'a>,
    /// From nodes with workers in this generation, of whatever revision, freshest first.
    pub(super) working: Vec<(&'a str, &'a RevisionReport)>,
    /// Why the nodes that cannot load the revision cannot.
    pub(super) unloadable: Vec<&'a String>,
    node_count: usize,
}

impl Wanted<'_> {
    fn has_been_tried(&self, said: &RevisionReport) -> bool {
        said.revision_id >= self.revision_id && said.retries >= self.orders.retries
    }

    fn has_been_followed(&self, said: &RevisionReport) -> bool {
        said.orders_serial >= self.orders.serial
            && said.report.revision >= self.revision
            && said.report.settled
    }
}

impl<'a> Reports<'a> {
    pub(super) fn new(wanted: Wanted<'a>, members: &'a [Member]) -> Reports<'a> {
        let (mut working, mut unloadable) = (Vec::new(), Vec::new());
        for member in members {
            let Some(said) = member.reports.get(wanted.pipeline) else { continue };
            if said.group.as_ref() == Some(&wanted.group) {
                working.push((member.id.as_str(), said));
            } else if said.is_unloadable && wanted.has_been_tried(said) {
                unloadable.extend(&said.report.failure);
            }
        }
        // A failed worker goes on reporting tasks that others have since taken further.
        working.sort_by_key(|(_, said)| said.report.failure.is_some());
        Reports { wanted, working, unloadable, node_count: members.len() }
    }

    fn all(&self) -> impl Iterator<Item = &RevisionReport> {
        self.working.iter().map(|(_, said)| *said)
    }

    /// The report of a node that has failed at what is wanted now.
    pub(super) fn failure(&self) -> Option<&Report> {
        let tried = self.all().filter(|said| self.wanted.has_been_tried(said));
        tried.map(|said| &said.report).find(|report| report.failure.is_some())
    }

    /// With its cause.
    pub(super) fn state(&self, tasks: &[Reported<'_>]) -> (PipelineState, Option<String>) {
        let nowhere = self.unloadable.first().filter(|_| self.unloadable.len() == self.node_count);
        if let Some(failure) =
            self.failure().and_then(|it| it.failure.as_ref()).or(nowhere.copied())
        {
            return (PipelineState::Failed, Some(failure.clone()));
        }
        if self.all().any(|said| said.report.failure.is_some()) {
            return (PipelineState::Starting, Some("starting again after a failure".into()));
        }
        let expected = self.wanted.task_count;
        // A node that has handed all of its tasks over holds nothing up.
        let holds_up =
            |said: &&RevisionReport| !said.report.tasks.is_empty() || tasks.len() < expected;
        if let Some(cause) = self.all().filter(holds_up).find_map(|said| said.report.stall.clone())
        {
            return (PipelineState::Stalled, Some(cause));
        }
        let restoring: Vec<u64> = tasks.iter().filter_map(|it| it.task.restore_remaining).collect();
        if !restoring.is_empty() {
            let (count, left) = (restoring.len(), restoring.iter().sum::<u64>());
            let cause = format!("restoring {count} of {expected} tasks; {left} records to go");
            return (PipelineState::Restoring, Some(cause));
        }
        let has_paused = self.all().all(|said| said.report.paused || said.report.tasks.is_empty());
        let has_finished = self.all().flat_map(|said| &said.report.tasks).all(|it| it.finished);
        let cause = match expected.saturating_sub(tasks.len()) {
            _ if self.working.is_empty() => "waiting for a node to load this revision".into(),
            0 if has_paused => return (PipelineState::Paused, None),
            0 if has_finished => return (PipelineState::Finished, None),
            0 => return (PipelineState::Running, None),
            unowned => format!("waiting for Kafka to assign {unowned} of {expected} tasks"),
        };
        (PipelineState::Starting, Some(cause))
    }

    pub(super) fn is_settled(&self, state: PipelineState) -> bool {
        let is_as_ordered = match self.wanted.orders.paused {
            true => state == PipelineState::Paused,
            false => matches!(state, PipelineState::Running | PipelineState::Finished),
        };
        is_as_ordered && self.all().all(|said| self.wanted.has_been_followed(said))
    }
}

#[cfg(test)]
mod tests {
    use PipelineState::*;
    use brooklet_worker::TaskReport;

    use super::*;
    use crate::status::tasks::each_once;

    /// A node that runs one task, of revision 2, whose id is 20.
    fn node(task: u32) -> RevisionReport {
        let tasks = vec![TaskReport { task, ..TaskReport::default() }];
        let report = Report { tasks, revision: 2, settled: true, ..Report::default() };
        RevisionReport { revision_id: 20, group: Some("g".into()), report, ..Default::default() }
    }

    fn changed(task: u32, change: impl FnOnce(&mut RevisionReport)) -> RevisionReport {
        let mut said = node(task);
        change(&mut said);
        said
    }

    fn look<T>(orders: &Orders, said: &[RevisionReport], at: impl Fn(&Reports<'_>) -> T) -> T {
        let member = |(index, said): (usize, &RevisionReport)| Member {
            id: index.to_string(),
            reports: [("p".into(), said.clone())].into(),
            ..Member::default()
        };
        let members: Vec<_> = said.iter().enumerate().map(member).collect();
        let group = "g".into();
        let wanted =
            Wanted { pipeline: "p", revision_id: 20, revision: 2, group, task_count: 2, orders };
        at(&Reports::new(wanted, &members))
    }

    fn verdict(orders: &Orders, said: &[RevisionReport]) -> (PipelineState, bool) {
        look(orders, said, |reports| {
            let state = reports.state(&each_once(&reports.working)).0;
            (state, reports.is_settled(state))
        })
    }

    #[test]
    fn only_the_freshest_report_of_the_current_generation_counts() {
        let before_reset = changed(2, |it| it.group = Some("earlier".into()));
        let stale = changed(0, |it| it.report.tasks.extend(node(1).report.tasks));
        let said = [node(1), before_reset, stale];
        assert_eq!(owners(&said), ["2", "0"]);
    }

    fn owners(said: &[RevisionReport]) -> Vec<String> {
        look(&Orders::default(), said, |reports| {
            each_once(&reports.working).iter().map(|it| it.node.to_owned()).collect()
        })
    }

    #[test]
    fn of_failed_nodes_the_one_that_got_furthest_has_the_task_whoever_is_asked() {
        let failed = |read| {
            changed(0, |it| {
                (it.report.failure, it.report.tasks[0].counters.read) = (Some("halt".into()), read)
            })
        };
        assert_eq!(owners(&[failed(5), failed(4)]), ["0"]);
        assert_eq!(owners(&[failed(4), failed(5)]), ["1"]);
        assert_eq!(owners(&[failed(5), node(0)]), ["1"]);
    }

    #[test]
    fn the_worst_node_decides_and_a_swap_is_running_but_not_settled() {
        let beside = |other| verdict(&Orders::default(), &[node(0), other]);
        assert_eq!(beside(node(1)), (Running, true));
        assert_eq!(beside(node(0)), (Starting, false));
        let compiling = changed(1, |it| (it.revision_id, it.report.revision) = (10, 1));
        assert_eq!(beside(compiling), (Running, false));
        let restoring = changed(1, |it| it.report.tasks[0].restore_remaining = Some(0));
        assert_eq!(beside(restoring), (Restoring, false));
        assert_eq!(beside(changed(1, |it| it.report.failure = Some("lost".into()))).0, Failed);
    }

    #[test]
    fn it_has_finished_only_once_every_task_is_known_to_have() {
        let finished = |task| changed(task, |it| it.report.tasks[0].finished = true);
        assert_eq!(verdict(&Orders::default(), &[finished(0)]), (Starting, false));
        assert_eq!(verdict(&Orders::default(), &[finished(0), node(1)]), (Running, true));
        assert_eq!(verdict(&Orders::default(), &[finished(0), finished(1)]), (Finished, true));
    }

    #[test]
    fn a_stall_counts_only_where_it_holds_up_a_task() {
        let stalled = changed(1, |it| it.report.stall = Some("no leader".into()));
        assert_eq!(verdict(&Orders::default(), &[node(0), stalled.clone()]), (Stalled, false));
        let mut idle = stalled;
        idle.report.tasks.clear();
        assert_eq!(verdict(&Orders::default(), &[node(0), idle.clone()]).0, Stalled);
        assert_eq!(verdict(&Orders::default(), &[node(0), node(1), idle]).0, Running);
    }

    #[test]
    fn what_was_said_before_an_order_is_not_its_outcome() {
        let failed = changed(1, |it| it.report.failure = Some("lost".into()));
        let resumed = Orders { serial: 1, retries: 1, ..Orders::default() };
        assert_eq!(verdict(&resumed, &[node(0), failed.clone()]).0, Starting);
        let replaced = RevisionReport { revision_id: 10, ..failed };
        assert_eq!(verdict(&Orders::default(), &[node(0), replaced]).0, Starting);

        let pause = Orders { serial: 3, paused: true, ..Orders::default() };
        let paused = |task, serial| {
            changed(task, |it| (it.orders_serial, it.report.paused) = (serial, true))
        };
        assert_eq!(verdict(&pause, &[paused(0, 3), node(1)]), (Running, false));
        assert_eq!(verdict(&pause, &[paused(0, 3), paused(1, 1)]), (Paused, false));
        assert_eq!(verdict(&pause, &[paused(0, 3), paused(1, 3)]), (Paused, true));
    }

    #[test]
    fn a_revision_fails_to_load_only_if_it_does_so_on_every_node() {
        let report = Report { failure: Some("no memory".into()), ..Report::default() };
        let unable = RevisionReport { is_unloadable: true, group: None, report, ..node(0) };
        let both = changed(0, |it| it.report.tasks.extend(node(1).report.tasks));
        assert_eq!(verdict(&Orders::default(), &[unable.clone(), both]), (Running, true));
        assert_eq!(verdict(&Orders::default(), &[unable.clone(), unable]).0, Failed);
    }
}
