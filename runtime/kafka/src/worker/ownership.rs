//! Taking tasks on, restoring them, and giving them up.

use std::collections::BTreeMap;

use super::membership::Change;
use super::restore::Restore;
use super::session::Session;
use super::slot::{Slot, TaskId};
use super::{Outcome, Setback};
use crate::Partition;
use crate::cluster::Mark;

impl Session<'_> {
    pub(super) fn changelog_of(&self, (stage, number): TaskId) -> Partition {
        (self.job.layout.changelog(&self.job.plan.stages[stage].name).into(), number)
    }

    fn task_of(&self, (topic, number): &Partition) -> Option<TaskId> {
        let stage = self
            .job
            .plan
            .stages
            .iter()
            .position(|stage| *self.job.layout.changelog(&stage.name) == **topic)?;
        (*number < self.setup.task_counts[stage]).then_some((stage, *number))
    }

    pub(super) fn follow_group(&mut self) -> Outcome {
        for change in self.membership.poll()? {
            match change {
                Change::Gained(changelogs) => self.gain(changelogs)?,
                Change::Lost(changelogs) => {
                    changelogs.iter().try_for_each(|changelog| self.lose(changelog))?
                }
            }
            self.status.hasten();
        }
        Ok(())
    }

    fn gain(&mut self, changelogs: Vec<Partition>) -> Outcome {
        let cluster = &self.job.cluster;
        let (ends, beginnings) = (
            cluster.offsets(&changelogs, Mark::End)?,
            cluster.offsets(&changelogs, Mark::Beginning)?,
        );
        let mut starts = BTreeMap::new();
        for changelog in changelogs {
            let Some(id) = self.task_of(&changelog) else { continue };
            let restore = Restore::begin(
                self.job,
                changelog.clone(),
                beginnings[&changelog]..=ends[&changelog],
            )?;
            tracing::info!(
                stage = self.job.plan.stages[id.0].name,
                task = id.1,
                offsets = restore.remaining(),
                "restoring a task"
            );
            starts.insert(changelog, restore.position);
            self.restores.insert(id, restore);
        }
        self.reader.start(&starts)?;
        self.finish_restores()
    }

    fn lose(&mut self, changelog: &Partition) -> Outcome {
        let Some(id) = self.task_of(changelog) else { return Ok(()) };
        tracing::info!(stage = self.job.plan.stages[id.0].name, task = id.1, "giving up a task");
        if self.restores.remove(&id).is_some() {
            self.reader.stop([changelog])?;
        }
        self.slots.remove(&id).into_iter().for_each(Slot::close);
        self.stop_unread_inputs()
    }

    pub(super) fn finish_restores(&mut self) -> Outcome {
        let finished: Vec<_> =
            self.restores.extract_if(.., |_, restore| restore.remaining() == 0).collect();
        for (id, restore) in finished {
            let (stage, changelog) = (&self.job.plan.stages[id.0], restore.changelog.clone());
            self.reader.stop([&changelog])?;
            let restored = restore.finish()?;
            if restored.committed.revision > self.job.revision {
                let newer = restored.committed.revision;
                return Err(Setback::Restart(format!(
                    "revision {newer} has run already, and this node has not loaded it yet"
                )));
            }
            let inbox =
                stage.has_inbox().then(|| (self.job.layout.inbox(&stage.name).into(), id.1));
            self.slots.insert(id, Slot::new(id, &self.setup, changelog, inbox, restored)?);
            tracing::info!(stage = stage.name, task = id.1, "running a task");
            self.inputs.hasten();
            self.status.hasten();
        }
        Ok(())
    }
}
