//! What a task's driver needs for settling idleness, and for saying what holds a watermark back.

use std::sync::Arc;

use brooklet_plan::Operation;
use brooklet_record::time::Time;

use super::Task;
use crate::repartition::Route;
use crate::state::space::Space;
use crate::{Activity, Holder, Progress};

impl Task {
    /// The partitions that have given no usable record for their source's `idle`.
    pub fn quiet_partitions(&self, now: Time) -> Vec<(Arc<str>, u32)> {
        self.clocks
            .quiet(now)
            .map(|(topic, partition)| (self.topics.name(topic).clone(), partition))
            .collect()
    }

    /// When each partition turns quiet, if it gives nothing more.
    pub(crate) fn idle_moments(&self) -> impl Iterator<Item = Time> {
        self.clocks.quiet_from()
    }

    /// Declares which partitions are idle: those that are quiet and were just seen at their end.
    pub fn set_idle(&mut self, partitions: &[(Arc<str>, u32)]) {
        let ids: Vec<_> = partitions
            .iter()
            .map(|(topic, partition)| (self.topics.id(topic), *partition))
            .collect();
        self.clocks.set_idle(&ids);
    }

    /// Keeps what `earlier` knew of how long each partition has been quiet. A new revision would
    /// otherwise hold its windows until an idle partition had been quiet for that long again.
    pub fn inherit_quiet(&mut self, earlier: &Task) {
        for ((topic, partition), since) in earlier.clocks.active_times() {
            let topic = self.topics.id(earlier.topics.name(topic));
            self.clocks.set_active_at((topic, partition), since);
        }
    }

    pub fn activity(&self) -> Activity {
        self.clocks.activity()
    }

    /// Raises the watermark past idle partitions. `all` is the activity of every task of the
    /// stage's clock peers.
    pub fn follow(&mut self, all: Activity, now: Time) {
        let before = self.clocks.progress();
        self.clocks.follow(all, now);
        if self.clocks.progress() != before {
            self.wake();
        }
    }

    /// How far it has come on each route that a later stage's watermark waits for.
    pub(crate) fn sendings(&self) -> impl Iterator<Item = (usize, Route, Progress)> {
        let nodes = self.setup.plan.stages[self.stage].nodes.iter().zip(&self.running);
        nodes.filter_map(|(node, runner)| match node.operation {
            Operation::Send { id, stage, inbox, .. }
                if node.inputs.iter().any(|it| it.holds_watermark) =>
            {
                Some((stage, Route { inbox: Space(inbox), sender: id }, runner.outgoing.progress))
            }
            _ => None,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    pub(crate) fn tasks_of(&self, stage: usize) -> u32 {
        self.setup.placements[stage].tasks
    }

    /// The highest time that one of its source partitions has given.
    pub fn highest_time(&self, topic: &str, partition: u32) -> Time {
        self.topics.find(topic).map_or(Time::NONE, |topic| self.clocks.highest((topic, partition)))
    }

    /// The watermark of its input.
    pub fn watermark(&self) -> Time {
        let inbox = self.running[0].inbox.as_ref();
        inbox.map_or_else(|| self.clocks.progress(), |inbox| inbox.progress()).watermark
    }

    /// None unless it reads a source, and that has not ended.
    pub fn holder(&self) -> Option<Holder> {
        self.clocks.holder(&self.topics).filter(|_| !self.has_input_ended())
    }

    /// The stages whose watermarks its own waits for just now.
    pub fn awaited_stages(&self) -> Vec<usize> {
        let stage = &self.setup.plan.stages[self.stage];
        match &stage.nodes[0].operation {
            Operation::Inbox { senders } => {
                senders.iter().filter(|it| it.holds_watermark).map(|it| it.stage).collect()
            }
            _ if self.clocks.has_idle_partition() => stage.clock_peers.clone(),
            _ => Vec::new(),
        }
    }
}
