//! Which partitions a worker reads: finding new ones, and noticing what has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use brooklet_plan::definition::Subscription;

use super::every::Every;
use super::restore::state_is_lost;
use super::session::Session;
use super::{Outcome, Setback};
use crate::cluster::Mark;
use crate::{Job, Partition, Result, now};

/// A broker that has just started may not list a topic yet, so one absence proves nothing.
const ABSENCES_TO_BELIEVE: u32 = 3;

/// A member keeps its place for longer than this, even if it is frozen.
const SURELY_OWNER: Duration = Duration::from_secs(5);

pub(super) struct Inputs {
    discovery: Every,
    purging: Every,
    /// The source and repartition partitions that the reader is fetching.
    pub(super) fetching: BTreeSet<Partition>,
    /// How many reviews in a row have not found each topic that the pipeline needs.
    absences: BTreeMap<String, u32>,
    purged: BTreeMap<Partition, i64>,
    /// When the group last gave this worker each changelog.
    pub(super) gained_at: BTreeMap<Partition, Instant>,
}

impl Default for Inputs {
    fn default() -> Inputs {
        let (fetching, absences, purged, gained_at) = Default::default();
        Inputs {
            discovery: Every::millis(2_000),
            purging: Every::millis(10_000),
            fetching,
            absences,
            purged,
            gained_at,
        }
    }
}

impl Inputs {
    pub(super) fn hasten(&mut self) {
        self.discovery.hasten();
    }
}

/// When a topic grows, producers move keys to other partitions, and so to tasks that lack their
/// state. This runs before each commit, so that no result of that is ever seen.
pub(super) fn check_partitioning(Job { cluster, plan, layout, .. }: &Job) -> Outcome {
    for (index, stage) in plan.stages.iter().enumerate() {
        let is_divided = stage.keyed_in_place && layout.tasks_of(&stage.name) > 1;
        let Some(source) = plan.source_of(index).filter(|_| is_divided) else { continue };
        let (topic, had) =
            (source.subscription.as_str(), layout.first_partition_count(&stage.name));
        if let Some(has) = cluster.partition_count(topic)?.filter(|has| *has > had) {
            return Err(Setback::Fail(format!(
                "source {:?}: the topic {topic:?} has grown from {had} partitions to {has}, which moves keys away from \
                 their state; name the key's field with \"key\" so that records are repartitioned, and deploy with --reset",
                source.name
            )));
        }
    }
    Ok(())
}

impl Session<'_> {
    pub(super) fn review_inputs(&mut self) -> Outcome {
        if self.inputs.purging.is_due() {
            self.purge_inboxes();
        }
        let slowness = if self.is_resting() && self.inputs.absences.is_empty() { 3 } else { 1 };
        if !self.inputs.discovery.is_due_slowed(slowness) {
            return Ok(());
        }
        let topics = match self.topics_of_interest() {
            Ok(topics) => topics,
            Err(error) if error.is_users_mistake() => return Err(error.into()),
            Err(error) => {
                self.status.trouble = Some(format!("retrying: {error}"));
                return Ok(());
            }
        };
        self.status.trouble = self.reader.trouble().map(|cause| format!("retrying: {cause}"));
        self.check_needed_topics(&topics)?;
        self.add_new_partitions(&topics)?;
        self.start_reading();
        Ok(())
    }

    /// The topics that the pipeline reads or cannot do without, each with why it matters.
    fn needed_topics(&self) -> Vec<(String, Setback)> {
        let (plan, layout) = (&self.job.plan, &self.job.layout);
        let mut needed = Vec::new();
        for stage in &plan.stages {
            for topic in [layout.changelog(&stage.name)]
                .into_iter()
                .chain(stage.has_inbox().then(|| layout.inbox(&stage.name)))
            {
                needed.push((topic.clone(), state_is_lost(&topic, "has been deleted")));
            }
        }
        for source in &plan.pipeline.sources {
            if let Subscription::Topic(topic) = &source.subscription {
                let cause = format!(
                    "source {:?}: the topic {topic:?} has been deleted; create it again and reset the pipeline",
                    source.name
                );
                needed.push((topic.clone(), Setback::Fail(cause)));
            }
        }
        needed
    }

    /// Listing every topic is costly on a large cluster, so only a pattern does that.
    fn topics_of_interest(&self) -> Result<BTreeMap<String, u32>> {
        if self
            .job
            .plan
            .pipeline
            .sources
            .iter()
            .any(|source| matches!(source.subscription, Subscription::Pattern { .. }))
        {
            return self.job.cluster.topics();
        }
        let mut topics = BTreeMap::new();
        for (topic, _) in self.needed_topics() {
            topics.extend(self.job.cluster.partition_count(&topic)?.map(|count| (topic, count)));
        }
        Ok(topics)
    }

    fn check_needed_topics(&mut self, topics: &BTreeMap<String, u32>) -> Outcome {
        self.inputs.absences.retain(|topic, _| !topics.contains_key(topic));
        for (topic, setback) in
            self.needed_topics().into_iter().filter(|(topic, _)| !topics.contains_key(topic))
        {
            let absences = self.inputs.absences.entry(topic).or_default();
            *absences += 1;
            if *absences >= ABSENCES_TO_BELIEVE {
                return Err(setback);
            }
        }
        Ok(())
    }

    /// Task n reads the partitions p with p mod N = n. One found later starts at its beginning.
    fn add_new_partitions(&mut self, topics: &BTreeMap<String, u32>) -> Outcome {
        let plan = &self.job.plan;
        for (stage, source) in plan.pipeline.sources.iter().enumerate() {
            let partitions = self.job.layout.partitions_of(source, plan, topics)?;
            let owner = |partition: &Partition| {
                (stage, partition.1 % self.tasks.program.setup.task_counts[stage])
            };
            let is_new = |partition: &Partition| {
                self.tasks
                    .slots
                    .get(&owner(partition))
                    .is_some_and(|slot| !slot.positions.contains_key(partition))
            };
            let new: Vec<Partition> = partitions.into_iter().filter(is_new).collect();
            for (partition, offset) in self.job.cluster.offsets(&new, Mark::Beginning)? {
                if let Some(slot) = self.tasks.slots.get_mut(&owner(&partition)) {
                    slot.add_input(partition, offset, now());
                    self.tasks.is_dirty = true;
                }
            }
            for slot in self.tasks.slots.values_mut().filter(|slot| slot.id.0 == stage) {
                let is_gone = |partition: &Partition| {
                    Some(partition) != slot.inbox.as_ref() && !topics.contains_key(&*partition.0)
                };
                if matches!(source.subscription, Subscription::Pattern { .. }) {
                    slot.vanished = slot
                        .positions
                        .keys()
                        .filter(|partition| is_gone(partition))
                        .cloned()
                        .collect();
                }
            }
        }
        Ok(())
    }

    /// Starts on each input that may be read and is not yet.
    pub(super) fn start_reading(&mut self) {
        let (mut wanted, room) = (BTreeSet::new(), self.queue_limit() / 2);
        let is_paused = self.tasks.orders.paused;
        for slot in self.tasks.slots.values_mut() {
            let is_waiting =
                !slot.released && !self.job.plan.stages[slot.id.0].waits_for.is_empty();
            for (partition, queue) in &mut slot.queues {
                let may_read =
                    !is_paused && (!is_waiting || slot.inbox.as_ref() == Some(partition));
                if may_read && !slot.reading.contains(partition) && queue.bytes() <= room {
                    queue.expect_more();
                    slot.reading.insert(partition.clone());
                    wanted.insert(partition.clone());
                }
            }
        }
        if !wanted.is_empty() {
            self.reader.start(&self.next_offsets(&wanted));
            self.inputs.fetching.extend(wanted);
        }
    }

    /// Where fetching goes on in each of `partitions`: at the earliest place of its readers.
    fn next_offsets(&self, partitions: &BTreeSet<Partition>) -> BTreeMap<Partition, i64> {
        let mut starts: BTreeMap<Partition, i64> = BTreeMap::new();
        for slot in self.tasks.slots.values() {
            for partition in slot.reading.intersection(partitions) {
                let start = starts.entry(partition.clone()).or_insert(i64::MAX);
                *start = slot.queues[partition].end(slot.positions[partition]).min(*start);
            }
        }
        starts
    }

    pub(super) fn stop_unread_inputs(&mut self) {
        let is_unread = |partition: &Partition| {
            !self.tasks.slots.values().any(|slot| slot.reading.contains(partition))
        };
        let unread: Vec<Partition> = self.inputs.fetching.extract_if(.., is_unread).collect();
        self.reader.stop(&unread);
    }

    /// Says why the next record of a partition is not there.
    pub(super) fn explain_gap(&self, partition: Partition) -> Setback {
        let (topic, number) = &partition;
        let bounds = [Mark::Beginning, Mark::End]
            .map(|mark| self.job.cluster.offsets(std::slice::from_ref(&partition), mark));
        let readers = self
            .tasks
            .slots
            .values()
            .filter_map(|slot| Some((slot, *slot.positions.get(&partition)?)));
        // An owner that was frozen may be asking for what its successor has read and purged. Only
        // a position that has just been restored proves a gap.
        let slowest = readers.min_by_key(|(_, next)| *next).filter(|(slot, _)| {
            self.inputs.gained_at.get(&slot.changelog).is_some_and(|at| at.elapsed() < SURELY_OWNER)
        });
        match (bounds, slowest) {
            ([Ok(beginning), _], Some((slot, next))) if beginning[&partition] > next => {
                let oldest = beginning[&partition];
                let gap = format!("offsets {next} to {} of partition {number}", oldest - 1);
                if slot.inbox.as_ref() == Some(&partition) {
                    state_is_lost(topic, &format!("no longer has {gap}"))
                } else if self.tasks.orders.may_skip_to(&partition) >= oldest {
                    Setback::Restart(format!("skipping {gap} of {topic:?}, as ordered"))
                } else {
                    Setback::Fail(format!(
                        "{gap} of {topic:?} were deleted before they were read; \
                         `brooklet resume --skip-lost` goes on without them"
                    ))
                }
            }
            ([_, Ok(end)], Some((_, next))) if end[&partition] < next => Setback::Fail(format!(
                "partition {number} of {topic:?} ends at offset {}, and had been read up to {next}, so it was truncated \
                 or made anew; reset the pipeline",
                end[&partition]
            )),
            _ => {
                Setback::Restart(format!("reading partition {number} of {topic:?} lost its place"))
            }
        }
    }

    /// What a task has committed of its inbox is never needed again.
    fn purge_inboxes(&mut self) {
        let committed = self.tasks.slots.values().filter_map(|slot| {
            let (topic, number) = slot.inbox.as_ref()?;
            Some(((topic.clone(), *number), *slot.committed.offsets.get(&**topic)?.get(number)?))
        });
        let committed: BTreeMap<Partition, i64> =
            committed.filter(|(_, offset)| *offset > 0).collect();
        if committed != self.inputs.purged {
            self.job.cluster.purge(&committed);
            self.inputs.purged = committed;
        }
    }
}
