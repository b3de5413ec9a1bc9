//! What tasks need to know of each other: whose partitions are idle or behind, and which tables
//! are loaded.
//!
//! Each task commits a short note with the offset of its changelog partition. Any worker can read
//! those from the group, so there is no channel between nodes, and waiting writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_engine::Activity;
use brooklet_plan::Plan;
use brooklet_record::time::Time;
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::every::Every;
use super::session::Session;
use crate::cluster::Mark;
use crate::{Partition, Result, TaskId, now};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Note {
    pub(super) activity: Activity,
    /// The lowest time among its partitions that have a backlog.
    pub(super) behind: Option<Time>,
    pub(super) loaded: bool,
}

impl Note {
    const UNKNOWN: Note = Note { activity: Activity::UNKNOWN, behind: None, loaded: false };

    pub(super) fn encode(self) -> String {
        serde_json::to_string(&self).expect("a note is plain data")
    }
}

pub(super) struct Peers {
    review: Every,
    /// By stage: the activity of its clock peers at the last review.
    earlier: BTreeMap<usize, Activity>,
}

impl Default for Peers {
    fn default() -> Peers {
        Peers { review: Every::millis(300), earlier: BTreeMap::new() }
    }
}

impl Peers {
    /// Whether any task reads the notes of this stage's.
    pub(super) fn follow_stage(plan: &Plan, stage: usize) -> bool {
        !plan.stages[stage].clock_peers.is_empty() || plan.is_awaited(stage)
    }
}

impl Session<'_> {
    pub(super) fn review_peers(&mut self) -> Outcome {
        let slowness = if self.is_resting() { 7 } else { 1 };
        if !self.peers.review.is_due_slowed(slowness) || self.status.trouble.is_some() {
            return Ok(());
        }
        // While Kafka does not answer, nothing is known to be idle or loaded, which is safe.
        let settled = self.settle_idleness().and_then(|()| self.settle_loading());
        if let Err(error) = settled.and_then(|()| self.compare_with_other_workers()) {
            self.status.trouble = Some(format!("retrying: {error}"));
            self.peers.earlier.clear();
        }
        self.start_reading();
        Ok(())
    }

    /// The notes of every task of `stages`: this worker's as they are, and others' as committed.
    pub(super) fn notes(&self, stages: &BTreeSet<usize>) -> Result<BTreeMap<TaskId, Note>> {
        let tasks = stages.iter().flat_map(|stage| {
            (0..self.tasks.program.setup.task_counts[*stage]).map(|number| (*stage, number))
        });
        let elsewhere: Vec<Partition> = tasks
            .clone()
            .filter(|id| !self.tasks.slots.contains_key(id))
            .map(|id| self.tasks.program.changelog_of(id))
            .collect();
        let committed = if elsewhere.is_empty() {
            BTreeMap::new()
        } else {
            self.job.cluster.answer(self.membership.notes(&elsewhere))?
        };
        let note = |id: TaskId| match self.tasks.slots.get(&id) {
            // A table counts as loaded only once its rows are committed, and so ahead of the stream.
            Some(slot) => Note { loaded: slot.committed.loaded, ..slot.note() },
            None => committed
                .get(&self.tasks.program.changelog_of(id))
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or(Note::UNKNOWN),
        };
        Ok(tasks.map(|id| (id, note(id))).collect())
    }

    /// Lets watermarks pass the partitions that are idle.
    ///
    /// A watermark goes only as far as both this review and the last allow. The clocks that it
    /// follows were thus read a moment before the idle partitions were seen at their end, and when
    /// a backlog lands on all partitions at about the same time, none of it turns late.
    fn settle_idleness(&mut self) -> Result<()> {
        let (stages, now) = (&self.job.plan.stages, now());
        let mut quiet = BTreeMap::new();
        for slot in self
            .tasks
            .slots
            .values()
            .filter(|slot| !stages[slot.id.0].clock_peers.is_empty() && !slot.task.has_work())
        {
            quiet.insert(slot.id, slot.task.quiet_partitions(now));
        }
        let listed = quiet.iter().flat_map(|(id, partitions)| {
            partitions
                .iter()
                .filter(|partition| !self.tasks.slots[id].vanished.contains(*partition))
        });
        let listed: BTreeSet<Partition> = listed.cloned().collect();
        let ends = self.job.cluster.offsets(&listed.into_iter().collect::<Vec<_>>(), Mark::End)?;
        let mut following = BTreeSet::new();
        for (id, mut partitions) in quiet {
            let Some(slot) = self.tasks.slots.get_mut(&id) else { continue };
            partitions.retain(|partition| slot.positions.get(partition) >= ends.get(partition));
            slot.task.set_idle(&partitions);
            self.tasks.is_dirty |= slot.committed_note != Some(slot.note());
            if !partitions.is_empty() || slot.task.activity().busy.is_none() {
                following.insert(id);
            }
        }
        let notes = self.notes(
            &following
                .iter()
                .flat_map(|(stage, _)| stages[*stage].clock_peers.iter().copied())
                .collect(),
        )?;
        let activity_of = |stage: usize| {
            let peers =
                notes.iter().filter(|((peer, _), _)| stages[stage].clock_peers.contains(peer));
            peers.fold(Activity::default(), |all, (_, note)| all.and(note.activity))
        };
        let followed: BTreeSet<usize> = following.iter().map(|(stage, _)| *stage).collect();
        let present: BTreeMap<usize, Activity> =
            followed.into_iter().map(|stage| (stage, activity_of(stage))).collect();
        for slot in self.tasks.slots.values_mut().filter(|slot| following.contains(&slot.id)) {
            let (present, earlier) = (
                present[&slot.id.0],
                *self.peers.earlier.get(&slot.id.0).unwrap_or(&Activity::UNKNOWN),
            );
            let watermark = present.watermark().min(earlier.watermark());
            slot.task.follow(
                Activity {
                    busy: present.busy.or(earlier.busy).map(|_| watermark),
                    highest: watermark,
                },
                now,
            );
        }
        self.peers.earlier = present;
        Ok(())
    }

    /// At first start each stage of a table handles all of its input, in turn. A stream waits for
    /// that, and then for the rows that were broadcast to it.
    fn settle_loading(&mut self) -> Result<()> {
        let plan = &self.job.plan;
        let waiting = self.tasks.slots.values().filter(|slot| !slot.released);
        let awaited = waiting.flat_map(|slot| &plan.stages[slot.id.0].waits_for).copied().collect();
        let notes = self.notes(&awaited)?;
        for slot in self.tasks.slots.values_mut() {
            let waits_for = &plan.stages[slot.id.0].waits_for;
            let (flag, to_read): (_, Vec<Partition>) = if !slot.released && !waits_for.is_empty() {
                if notes.iter().any(|((stage, _), note)| !note.loaded && waits_for.contains(stage))
                {
                    continue;
                }
                (&mut slot.released, slot.inbox.iter().cloned().collect())
            } else if !slot.loaded && plan.is_awaited(slot.id.0) {
                (&mut slot.loaded, slot.positions.keys().cloned().collect())
            } else {
                continue;
            };
            let targets = match slot.load_targets.take() {
                Some(targets) => targets,
                None => self.job.cluster.offsets(&to_read, Mark::End)?,
            };
            *flag = !slot.task.has_work()
                && targets.iter().all(|(partition, end)| slot.positions[partition] >= *end);
            slot.load_targets = (!*flag).then_some(targets);
            self.tasks.is_dirty |= *flag;
        }
        Ok(())
    }
}
