//! The clocks of a task's source partitions, and the watermark that they make.
//!
//! Record by record, the watermark is the lowest clock among the task's own partitions. Idleness
//! is kept off that path: from time to time the driver checks which quiet partitions really are at
//! their end, combines the [`Activity`] of all tasks, and lets each follow the result. A flag that
//! stayed set between checks would let the first partition of a new backlog make the others late.

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_plan::definition::{OnIdle, Source};
use brooklet_record::batch::{TopicId, Topics};
use brooklet_record::time::{Span, Time};
use serde::{Deserialize, Serialize};

/// What some partitions allow the watermark to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// The lowest clock among those that are not idle; none if all are.
    pub busy: Option<Time>,
    pub highest: Time,
}

impl Activity {
    /// Stands for a task that has not been heard from, and so holds every watermark back.
    pub const UNKNOWN: Activity = Activity { busy: Some(Time::NONE), highest: Time::NONE };

    pub fn and(self, other: Activity) -> Activity {
        let busy = self.busy.into_iter().chain(other.busy).min();
        Activity { busy, highest: self.highest.max(other.highest) }
    }

    pub fn watermark(self) -> Time {
        self.busy.unwrap_or(self.highest)
    }
}

/// The source partition on which a task's watermark rests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub partition: (Arc<str>, u32),
    /// The highest time read from it.
    pub highest: Time,
    /// When it last gave a usable record, or else when the task began.
    pub active_at: Time,
    pub is_idle: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    /// The highest time read from it.
    pub(crate) highest: Time,
    /// When, by the wall clock, it last gave a usable record.
    active_at: Time,
    idle: bool,
}

#[derive(Debug)]
pub(crate) struct Clocks {
    grace: Span,
    idle_after: Span,
    on_idle: OnIdle,
    partitions: BTreeMap<(TopicId, u32), Partition>,
    progress: Progress,
    /// When the watermark last moved with the wall clock.
    advanced_at: Option<Time>,
}

impl Clocks {
    pub(crate) fn new(source: Option<&Source>, watermark: Time) -> Clocks {
        Clocks {
            grace: source.map_or(Span::ZERO, |source| source.grace),
            idle_after: source.map_or(Span::ZERO, |source| source.idle),
            on_idle: source.map_or(OnIdle::Wait, |source| source.on_idle),
            partitions: BTreeMap::new(),
            progress: Progress { watermark, idle: false },
            advanced_at: None,
        }
    }

    pub(crate) fn add(&mut self, id: (TopicId, u32), highest: Time, now: Time) {
        self.partitions.entry(id).or_insert(Partition { highest, active_at: now, idle: false });
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress
    }

    pub(crate) fn highest(&self, id: (TopicId, u32)) -> Time {
        self.partitions.get(&id).map_or(Time::NONE, |partition| partition.highest)
    }

    /// The lowest clock among the other partitions.
    pub(crate) fn lowest_beside(&self, id: (TopicId, u32)) -> Time {
        let others = self.partitions.iter().filter(|(other, _)| **other != id);
        others.map(|(_, partition)| partition.highest - self.grace).min().unwrap_or(Time::END)
    }

    /// Notes that a partition has given usable records, up to the time `highest`.
    pub(crate) fn observe(&mut self, id: (TopicId, u32), highest: Time, now: Time) {
        let highest = highest.max(self.highest(id));
        self.partitions
            .insert(id, Partition { highest, active_at: now, idle: highest == Time::END });
        let lowest = self.lowest_beside(id).min(highest - self.grace);
        self.progress = Progress { watermark: self.progress.watermark.max(lowest), idle: false };
        self.advanced_at = None;
    }

    pub(crate) fn end(&mut self) {
        self.progress = Progress { watermark: Time::END, idle: true };
    }

    /// The partitions that would be idle, were they at their end.
    pub(crate) fn quiet(&self, now: Time) -> impl Iterator<Item = (TopicId, u32)> {
        let is_quiet = move |partition: &Partition| {
            self.on_idle != OnIdle::Wait && now - partition.active_at >= self.idle_after
        };
        self.partitions.iter().filter(move |(_, partition)| is_quiet(partition)).map(|(id, _)| *id)
    }

    pub(crate) fn quiet_from(&self) -> impl Iterator<Item = Time> {
        self.partitions.values().map(|partition| partition.active_at + self.idle_after)
    }

    pub(crate) fn active_times(&self) -> impl Iterator<Item = ((TopicId, u32), Time)> {
        self.partitions.iter().map(|(id, partition)| (*id, partition.active_at))
    }

    pub(crate) fn set_active_at(&mut self, id: (TopicId, u32), time: Time) {
        self.partitions.entry(id).and_modify(|partition| partition.active_at = time);
    }

    pub(crate) fn set_idle(&mut self, idle: &[(TopicId, u32)]) {
        let idle: std::collections::BTreeSet<_> = idle.iter().collect();
        for (id, partition) in &mut self.partitions {
            partition.idle = idle.contains(id) || partition.highest == Time::END;
        }
    }

    pub(crate) fn activity(&self) -> Activity {
        let of = |partition: &Partition| {
            let clock = partition.highest - self.grace;
            Activity { busy: (!partition.idle).then_some(clock), highest: clock }
        };
        let unfinished =
            self.partitions.values().filter(|partition| partition.highest != Time::END);
        unfinished.map(of).fold(Activity::default(), Activity::and)
    }

    pub(crate) fn follow(&mut self, all: Activity, now: Time) {
        let all = all.and(Activity { highest: Time::NONE, ..self.activity() });
        let idle = all.busy.is_none();
        let mut watermark = self.progress.watermark.max(all.watermark());
        if let Some(since) = self.advanced_at.filter(|since| idle && *since < now) {
            watermark = watermark + (now - since);
        }
        self.advanced_at = (idle && self.on_idle == OnIdle::Advance).then_some(now);
        self.progress = Progress { watermark, idle };
    }

    /// The busy partition that is furthest behind. With none, the idle one that came furthest.
    pub(crate) fn holder(&self, topics: &Topics) -> Option<Holder> {
        let open = || self.partitions.iter().filter(|(_, it)| it.highest != Time::END);
        let busy = open().filter(|(_, it)| !it.idle).min_by_key(|(_, it)| it.highest);
        let (&(topic, number), &Partition { highest, active_at, idle }) =
            busy.or_else(|| open().max_by_key(|(_, it)| it.highest))?;
        let partition = (topics.name(topic).clone(), number);
        Some(Holder { partition, highest, active_at, is_idle: idle })
    }

    pub(crate) fn has_idle_partition(&self) -> bool {
        self.partitions.values().any(|partition| partition.idle)
    }

    pub(crate) fn highest_times(&self) -> impl Iterator<Item = ((TopicId, u32), Time)> {
        self.partitions.iter().map(|(id, partition)| (*id, partition.highest))
    }
}

/// How far a stream of records has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) watermark: Time,
    /// All partitions behind it are idle.
    pub(crate) idle: bool,
}

impl Progress {
    pub(crate) fn lowest(all: impl Iterator<Item = Progress>) -> Progress {
        let lower = |a: Progress, b: Progress| Progress {
            watermark: a.watermark.min(b.watermark),
            idle: a.idle && b.idle,
        };
        all.reduce(lower).unwrap_or_default()
    }
}
