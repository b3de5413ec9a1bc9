//! The model of a cluster, with the time and the seed that all share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brooklet_kafka::{GroupOffset, Partition, Position, TopicConfig, TopicInfo};
use brooklet_plan::Plan;
use brooklet_record::Record;
use brooklet_record::partitioner::Hashing;
use brooklet_record::time::Time;
use serde_json::json;

use super::group::Group;
use super::log::{Fate, Log};
use crate::changelog::{CHECKPOINT_KEY, Committed};
use crate::core::protocol::{Answer, Directions, Offsets, Query};
use crate::{Beginning, Layout, Orders, Revision};

/// A safeguard taken away, to show that the checker needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The broker takes offsets from anyone.
    NoFencing,
    /// State keeps what an aborted transaction changed.
    NoRollBack,
    /// The group tells of no commit, so a deposed leader is believed.
    UncheckedEnd,
}

pub(super) const START: Time = Time(1_000_000);

pub(super) struct Kafka {
    pub(super) now: Duration,
    pub(super) random: fastrand::Rng,
    pub(super) flaw: Option<Flaw>,
    /// Faults happen only while this is so.
    pub(super) is_stormy: bool,
    /// Nothing can be written while this is so.
    pub(super) is_read_only: bool,
    pub(super) written_bytes_a_second: Option<u64>,
    pub(super) happened: BTreeMap<&'static str, u64>,
    /// What the catalog says.
    pub(super) directions: Directions,
    pub(super) topics: BTreeMap<String, u32>,
    pub(super) log: Log,
    /// By name. Each generation has its own.
    pub(super) groups: BTreeMap<String, Group>,
    /// When each open transaction times out.
    pub(super) transactions: BTreeMap<usize, Duration>,
}

/// Its producers are taken for Java's.
pub(super) fn revision_of(
    number: u64,
    plan: Arc<Plan>,
    generation: &str,
    topics: &BTreeMap<String, u32>,
) -> Arc<Revision> {
    let layout = Layout::new(&plan, "", generation.into(), |it| {
        Hashing::murmur2(*topics.get(it.subscription.as_str()).unwrap_or(&2))
    });
    Arc::new(Revision {
        number,
        modules: vec!["t@1".into(); plan.functions.len()],
        plan,
        layout,
        payloads: Default::default(),
    })
}

impl Kafka {
    /// With a pipeline just deployed on these topics.
    pub(super) fn new(seed: u64, plan: &Arc<Plan>, topics: &[(&str, u32)]) -> Kafka {
        let topics =
            BTreeMap::from_iter(topics.iter().map(|(name, count)| (name.to_string(), *count)));
        let revision = revision_of(1, plan.clone(), "first", &topics);
        let directions = Directions {
            revision: revision.clone(),
            orders: Arc::default(),
            attempt: 0,
            serial: 1,
        };
        let (now, flaw, is_stormy, happened, log, groups, transactions) = Default::default();
        let mut kafka = Kafka {
            now,
            random: fastrand::Rng::with_seed(seed),
            flaw,
            is_stormy,
            is_read_only: false,
            written_bytes_a_second: None,
            happened,
            directions,
            topics,
            log,
            groups,
            transactions,
        };
        let mut beginnings = kafka.beginnings(&revision).into_iter();
        for (index, stage) in plan.stages.iter().enumerate() {
            let firsts = beginnings.next().unwrap_or_default().checkpoints(&revision.layout, stage);
            for (task, first) in (0..).zip(firsts) {
                kafka.write(&revision.changelog_of((index, task)), CHECKPOINT_KEY, &first.encode());
            }
        }
        kafka.make_topics(&revision);
        kafka
    }

    /// By source.
    pub(super) fn beginnings(&self, Revision { plan, layout, .. }: &Revision) -> Vec<Beginning> {
        let of = |source| {
            let partitions = layout.partitions_of(source, plan, &self.topics).unwrap();
            let starts = partitions.into_iter().map(|it| (it, Position::default())).collect();
            Beginning { starts, ..Beginning::default() }
        };
        plan.pipeline.sources.iter().map(of).collect()
    }

    pub(super) fn make_topics(&mut self, Revision { plan, layout, .. }: &Revision) {
        let own = layout.internal_topics().into_iter().chain(layout.reject_topics());
        self.topics.extend(plan.pipeline.sinks.iter().map(|sink| (sink.topic.clone(), 1)));
        self.topics.extend(own.map(|topic| (topic.name, topic.spec.partitions.unwrap())));
        let slots = layout.assigned_topics().into_iter().flat_map(|topic| {
            (0..self.topics[&topic]).map(move |number| (topic.as_str().into(), number))
        });
        self.groups.insert(layout.group(), Group { slots: slots.collect(), ..Group::default() });
    }

    /// Outside of any transaction.
    pub(super) fn write(&mut self, partition: &Partition, key: &[u8], value: &[u8]) {
        let record =
            Record { key: Some(key.into()), value: Some(value.into()), ..Record::default() };
        self.log.append(partition.clone(), None, record);
    }

    pub(super) fn order(&mut self, change: impl FnOnce(&mut Orders)) {
        self.directions.serial += 1;
        let orders = Arc::make_mut(&mut self.directions.orders);
        orders.serial = self.directions.serial;
        change(orders);
    }

    /// Of the revision that should be running.
    pub(super) fn changelogs(&self) -> Vec<Partition> {
        let revision = &self.directions.revision;
        revision.task_ids().map(|id| revision.changelog_of(id)).collect()
    }

    pub(super) fn group(&mut self, Directions { revision, .. }: &Directions) -> &mut Group {
        self.groups.get_mut(&revision.layout.group()).unwrap()
    }

    pub(super) fn wall(&self) -> Time {
        Time(START.0 + self.now.as_millis() as i64)
    }

    /// True so many times in a thousand, and never once the storm is over.
    pub(super) fn fault(&mut self, per_mille: u32) -> bool {
        self.is_stormy && self.random.u32(..1000) < per_mille
    }

    pub(super) fn millis_below(&mut self, bound: u64) -> Duration {
        Duration::from_millis(self.random.u64(..bound))
    }

    pub(super) fn note(&mut self, event: &'static str) {
        *self.happened.entry(event).or_default() += 1;
    }

    pub(super) fn pass_to(&mut self, now: Duration) {
        self.now = now;
        self.groups.values_mut().for_each(|group| group.expire(now));
        let is_old = |_: &usize, deadline: &mut Duration| now > *deadline;
        for (transaction, _) in Vec::from_iter(self.transactions.extract_if(.., is_old)) {
            self.note("transaction timed out");
            self.end_transaction(transaction, Fate::Aborted);
        }
    }

    pub(super) fn end_transaction(&mut self, transaction: usize, fate: Fate) {
        self.transactions.remove(&transaction);
        self.log.finish(transaction, fate);
        for group in self.groups.values_mut() {
            let offsets = group.pending.remove(&transaction).filter(|_| fate == Fate::Committed);
            for GroupOffset { partition, offset, note } in offsets.into_iter().flatten() {
                group.notes.extend(note.map(|note| (partition.clone(), note)));
                group.offsets.insert(partition, offset);
            }
        }
    }

    pub(super) fn send(
        &mut self,
        partition: Partition,
        (key, group, id): (u64, u64, u64),
        time: Time,
    ) {
        let value = json!({ "id": id, "group": group }).to_string();
        let record = Record {
            key: Some(key.to_string().into()),
            value: Some(value.into()),
            time,
            ..Record::default()
        };
        self.log.append(partition, None, record);
    }

    /// The last checkpoint of some task that has not finished.
    pub(super) fn unfinished(&self) -> Option<(Partition, Committed)> {
        self.changelogs().into_iter().find_map(|changelog| {
            let records = self.log.committed(&changelog);
            let last = records.filter(|it| it.key.as_deref() == Some(CHECKPOINT_KEY)).last();
            let last = Committed::decode(last.unwrap().value.as_ref().unwrap()).unwrap();
            (!last.finished).then_some((changelog, last))
        })
    }

    pub(super) fn has(&self, (topic, number): &Partition) -> bool {
        self.topics.get(&**topic).is_some_and(|count| number < count)
    }

    pub(super) fn answer(&self, query: &Query, asker: &Directions) -> Answer {
        let group = &self.groups[&asker.revision.layout.group()];
        let offsets = |partitions: &[Partition], of: &dyn Fn(&Partition) -> i64| -> Offsets {
            partitions.iter().filter(|it| self.has(it)).map(|it| (it.clone(), of(it))).collect()
        };
        let committed = |partition: &Partition| {
            let mut pending = group.pending.values().flatten();
            let offset = match group.offsets.get(partition) {
                _ if self.flaw == Some(Flaw::UncheckedEnd) => -1,
                _ if pending.any(|it| it.partition == *partition) => return None,
                offset => offset.copied().unwrap_or(-1),
            };
            Some((partition.clone(), offset))
        };
        let info = |partitions| TopicInfo { partitions, ..TopicInfo::default() };
        let topics =
            self.topics.iter().filter(|(it, _)| query.all_topics || query.topics.contains(it));
        let note = |it: &Partition| Some((it.clone(), group.notes.get(it)?.clone()));
        Answer {
            topics: topics.map(|(name, count)| (name.clone(), info(*count))).collect(),
            configs: query
                .configs
                .iter()
                .map(|topic| (topic.clone(), TopicConfig::default()))
                .collect(),
            beginnings: offsets(&query.beginnings, &|_| 0),
            ends: offsets(&query.ends, &|partition| self.log.end(partition)),
            committed: query.committed.iter().filter_map(committed).collect(),
            epoch_ends: Offsets::new(),
            notes: query.notes.iter().filter_map(note).collect(),
        }
    }
}
