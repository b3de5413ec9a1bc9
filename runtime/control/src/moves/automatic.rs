//! The moves that nobody has to ask for.
//!
//! State of release 0.1.0 is moved at once, which gives each key one owner. And once a topic's
//! producers place its keys otherwise than the tasks do, as after it has grown, the tasks follow.
//! Results are right either way, but most records would be copied through Kafka.

use brooklet_catalog::{DesiredState, Move, Orders};
use brooklet_kafka::{Cluster, Result};
use brooklet_record::partitioner::Hashing;
use brooklet_worker::{Report, Revision};

use crate::{Control, Error, generation};

/// A move is worth its cost once as many records have been copied as there are entries, and this many.
const LEAST_STRAYS: u64 = 10_000;
const LEAST_SAMPLED_KEYS: usize = 24;

#[derive(Default)]
pub(super) struct Automatic {
    /// How many strays there had been when the topics were last looked at.
    strays_seen: u64,
}

impl Automatic {
    pub(super) async fn review(
        &mut self,
        control: &Control,
        pipeline: &str,
        desired: &DesiredState,
    ) {
        if let Err(error) = self.begin_move(control, pipeline, desired).await {
            tracing::debug!(pipeline, "a move has not begun: {error}");
        }
    }

    async fn begin_move(
        &mut self,
        control: &Control,
        pipeline: &str,
        desired: &DesiredState,
    ) -> Result<(), Error> {
        let running = control.pools.running(pipeline, desired.revision_id);
        let Some((running, report)) = running.filter(|_| desired.orders.failed_move.is_none())
        else {
            return Ok(());
        };
        let is_wanted = running.may_split_keys()
            || (self.has_many_strays(&report)
                && control.kafka(move |it| is_misplaced(&running, it)).await?);
        if is_wanted
            && let Some(revision) = control.catalog.revision_by_id(desired.revision_id).await?
        {
            let begin = |orders: &mut Orders| {
                orders.moving = orders
                    .failed_move
                    .is_none()
                    .then(|| Move { from: revision.id, ..Move::default() });
            };
            control.catalog.change_move(&revision, None, begin).await?;
        }
        Ok(())
    }

    /// Each look waits for twice as many as the last, since no placement may suit the topic.
    fn has_many_strays(&mut self, Report { strays, tasks, .. }: &Report) -> bool {
        let entries: u64 = tasks.iter().map(|task| task.entries).sum();
        self.strays_seen = self.strays_seen.min(*strays);
        let are_many = *strays >= entries.max(LEAST_STRAYS).max(2 * self.strays_seen);
        if are_many {
            self.strays_seen = *strays;
        }
        are_many
    }
}

/// Whether some source's latest keys are nearly all where another hash puts them.
fn is_misplaced(Revision { plan, layout, .. }: &Revision, cluster: &Cluster) -> Result<bool> {
    let topics = cluster.topics()?;
    for (_, source) in plan.pipeline.sources.iter().enumerate().filter(|it| plan.is_followed(it.0))
    {
        let partitions = layout.partitions_of(source, plan, &topics)?;
        let keys = generation::recent_keys(cluster, &partitions)?;
        let percent = |hashing: Hashing| 100 * hashing.explains(&keys) / keys.len();
        if keys.len() >= LEAST_SAMPLED_KEYS
            && percent(Hashing::explaining(&keys, generation::width_of(&partitions))) >= 95
            && percent(layout.placement_of(&source.name).hashing) < 75
        {
            return Ok(true);
        }
    }
    Ok(false)
}
