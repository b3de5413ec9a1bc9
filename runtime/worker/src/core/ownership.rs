//! Taking tasks on, and giving them up.
//!
//! Workers join one consumer group on a changelog topic, and never read through that membership.
//! Being assigned its partition n means owning the *slot* n, which is task n of every stage. A slot's
//! tasks begin to run together, and each goes through:
//!
//! ```text
//! assigned → its changelog's end is looked up → restoring → active → revoked
//! ```
//!
//! The end must be asked for after the assignment. From then on the group refuses the last owner's
//! offsets, so whatever that owner may still commit is in the log already, before the end.
//!
//! A leader that has been replaced without knowing it gives an earlier end. Each commit leaves its
//! changelog's end in the group too, so an end that does not reach that one is asked for again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brooklet_kafka::Partition;

use super::error::{Result, WorkerError};
use super::interval::Interval;
use super::protocol::{Answer, Now, Purpose, Query, Request};
use super::requests::Requests;
use super::restore::{ChangelogBounds, RestoringTask};
use super::revision::TaskId;
use super::store::LocalStore;
use super::tasks::Tasks;

/// A member keeps its place in the group for longer than this, even if it is frozen.
const SURELY_OWNER: Duration = Duration::from_secs(5);
/// A changelog that stays short of its last commit for this long has been truncated.
const SURELY_TRUNCATED: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Ownership {
    /// Changelogs whose restore has not begun, with their bounds once those are known.
    waiting: BTreeMap<Partition, Option<ChangelogBounds>>,
    assigned_at: BTreeMap<Partition, Duration>,
    short_since: BTreeMap<Partition, Duration>,
    retry: Interval<200>,
}

impl Ownership {
    pub(super) fn assign(&mut self, changelogs: Vec<Partition>, requests: &mut Requests, now: Now) {
        for changelog in changelogs {
            tracing::info!(changelog = &*changelog.0, task = changelog.1, "taking on a task");
            self.assigned_at.insert(changelog.clone(), now.uptime);
            self.waiting.insert(changelog, None);
            requests.forget(Purpose::Restore);
            self.retry.hasten();
        }
    }

    pub(super) fn revoke(&mut self, changelog: &Partition, tasks: &mut Tasks) {
        assert!(!tasks.is_dirty, "its next owner starts from the last commit");
        self.waiting.remove(changelog);
        self.assigned_at.remove(changelog);
        self.short_since.remove(changelog);
        if let Some(id @ (stage, task)) = tasks.revision.task_of(changelog) {
            tracing::info!(stage = tasks.revision.stage_name(stage), task, "giving up a task");
            tasks.give_up(id);
        }
    }

    /// Otherwise the worker may have been frozen, and another may have taken the task further.
    pub(super) fn is_sure_of(&self, changelog: &Partition, now: Now) -> bool {
        self.assigned_at.get(changelog).is_some_and(|at| now.uptime < *at + SURELY_OWNER)
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn review(
        &mut self,
        requests: &mut Requests,
        is_embedded: bool,
        now: Now,
    ) -> Result {
        if let Some(answer) = requests.take_answer(Purpose::Restore)? {
            for (changelog, bounds) in &mut self.waiting {
                let found = bounds_of(changelog, &answer, is_embedded);
                let Some((found, &committed)) = found.zip(answer.committed.get(changelog)) else {
                    continue;
                };
                // The commit's marker may not be there yet.
                if found.end + 1 >= committed {
                    self.short_since.remove(changelog);
                    *bounds = Some(found);
                    requests.push(Request::OpenStore(changelog.clone()));
                } else if now.uptime
                    > *self.short_since.entry(changelog.clone()).or_insert(now.uptime)
                        + SURELY_TRUNCATED
                {
                    let (topic, number) = changelog;
                    let how = format!(
                        "ends at offset {} of partition {number}, and was committed up to {committed}",
                        found.end
                    );
                    return Err(WorkerError::state_is_lost(topic, &how));
                }
            }
        } else if self.is_waiting()
            && !requests.is_asking(Purpose::Restore)
            && self.retry.is_due(now)
        {
            let ends = Vec::from_iter(self.waiting.keys().cloned());
            let mut configs = Vec::from_iter(ends.iter().map(|(topic, _)| topic.to_string()));
            configs.dedup();
            let (beginnings, committed) = (ends.clone(), ends.clone());
            let query = Query { beginnings, ends, committed, configs, ..Query::default() };
            requests.ask(Purpose::Restore, query);
        }
        Ok(())
    }

    pub(super) fn begin_restore(
        &mut self,
        changelog: Partition,
        store: Box<dyn LocalStore>,
        tasks: &mut Tasks,
    ) -> Result {
        let bounds = self.waiting.remove(&changelog).flatten();
        if let Some((id @ (stage, task), bounds)) = tasks.revision.task_of(&changelog).zip(bounds) {
            let restoring = RestoringTask::begin(changelog, bounds, store)?;
            let (stage, offsets) = (tasks.revision.stage_name(stage), restoring.remaining());
            tracing::info!(stage, task, offsets, "restoring a task");
            tasks.restoring.insert(id, restoring);
        }
        Ok(())
    }
}

fn bounds_of(changelog: &Partition, answer: &Answer, is_embedded: bool) -> Option<ChangelogBounds> {
    let deletes_kept = answer.configs.get(&*changelog.0)?.deletes_kept.to_duration();
    Some(ChangelogBounds {
        beginning: *answer.beginnings.get(changelog)?,
        end: *answer.ends.get(changelog)?,
        oldest_store: (!is_embedded).then_some(deletes_kept / 2),
    })
}

/// The tasks of each slot that has read its whole changelogs. One that a later revision has run
/// waits until this worker has that revision too.
pub(super) fn take_restored(tasks: &mut Tasks) -> Vec<(TaskId, RestoringTask)> {
    let Tasks { restoring, revision, .. } = tasks;
    let is_ready = |id: &TaskId| {
        restoring.get(id).is_some_and(|it| it.remaining() == 0 && it.revision() <= revision.number)
    };
    let ready = restoring.keys().filter(|id| revision.slot_of(**id).all(|mate| is_ready(&mate)));
    let ready = BTreeSet::from_iter(ready.copied());
    restoring.extract_if(.., |id, _| ready.contains(id)).collect()
}
