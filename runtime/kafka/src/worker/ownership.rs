//! Taking tasks on, restoring them, and giving them up.

use std::collections::BTreeMap;
use std::time::Instant;

use brooklet_record::time::Span;

use super::membership::Change;
use super::restore::{Restore, Trust};
use super::session::Session;
use super::{Outcome, store};
use crate::cluster::Mark;
use crate::layout::TOMBSTONE_RETENTION;
use crate::{Cluster, Partition, Result, now};

fn trust_in_stores_of(cluster: &Cluster, changelog: &str) -> Result<Trust> {
    if cluster.embedded_broker().is_some() {
        return Ok(Trust::Always);
    }
    let deletes_kept = cluster.topic_limits(changelog)?.deletes_kept;
    Ok(Trust::Within(deletes_kept.map_or(TOMBSTONE_RETENTION, Span::to_duration) / 2))
}

impl Session<'_> {
    pub(super) fn follow_group(&mut self) -> Outcome {
        for change in self.membership.poll()? {
            match change {
                Change::Gained(changelogs) => self.gain(changelogs)?,
                Change::Lost(changelogs) => changelogs.iter().for_each(|one| self.lose(one)),
            }
            self.status.hasten();
        }
        Ok(())
    }

    fn gain(&mut self, changelogs: Vec<Partition>) -> Outcome {
        if changelogs.is_empty() {
            return Ok(());
        }
        let cluster = &self.job.cluster;
        let (ends, beginnings) = (
            cluster.offsets(&changelogs, Mark::End)?,
            cluster.offsets(&changelogs, Mark::Beginning)?,
        );
        let (mut starts, mut trusts) = (BTreeMap::new(), BTreeMap::new());
        for changelog in changelogs {
            let Some(id) = self.tasks.program.task_of(&changelog) else { continue };
            let trust = match trusts.get(&changelog.0) {
                Some(trust) => *trust,
                None => trust_in_stores_of(cluster, &changelog.0)?,
            };
            trusts.insert(changelog.0.clone(), trust);
            let restore = Restore::begin(
                changelog.clone(),
                beginnings[&changelog]..=ends[&changelog],
                store::open(&self.job.stores, &changelog)?,
                trust,
            )?;
            tracing::info!(
                stage = self.job.plan.stages[id.0].name,
                task = id.1,
                offsets = restore.remaining(),
                "restoring a task"
            );
            self.inputs.gained_at.insert(changelog.clone(), Instant::now());
            starts.insert(changelog, restore.position);
            self.tasks.restores.insert(id, restore);
        }
        self.reader.start(&starts);
        self.finish_restores()
    }

    fn lose(&mut self, changelog: &Partition) {
        let Some(id) = self.tasks.program.task_of(changelog) else { return };
        tracing::info!(stage = self.job.plan.stages[id.0].name, task = id.1, "giving up a task");
        if self.tasks.lose(id) {
            self.reader.stop([changelog]);
        }
        self.stop_unread_inputs();
    }

    pub(super) fn finish_restores(&mut self) -> Outcome {
        let end_of = |changelog: &Partition| {
            Ok(self.job.cluster.offsets(std::slice::from_ref(changelog), Mark::End)?[changelog])
        };
        let finished = self.tasks.finish_restores(now(), &end_of)?;
        if !finished.is_empty() {
            self.reader.stop(&finished);
            self.cadence.task_started = Instant::now();
            self.inputs.hasten();
            self.status.hasten();
        }
        Ok(())
    }
}
