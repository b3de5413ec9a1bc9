//! The first checkpoints of the later tasks: their clocks, watermarks and counters.

use std::collections::BTreeMap;

use brooklet_plan::definition::Window;
use brooklet_plan::{Aggregation, Node, Operation};
use brooklet_record::time::{Span, Time};

use super::Transfer;
use crate::Checkpoint;

impl Transfer<'_> {
    /// Both are by stage, and then by task.
    pub fn checkpoints(&self, earlier: &[Vec<&Checkpoint>]) -> Vec<Vec<Checkpoint>> {
        let (watermarks, missed) = (self.watermarks(earlier), self.missed_input(earlier));
        let mut later = Vec::new();
        for (stage, placement) in self.to.plan.stages.iter().zip(self.to.placements) {
            let mut first = Checkpoint::default();
            for node @ Node { name, .. } in &stage.nodes {
                let saved = first.nodes.entry(name.clone()).or_default();
                // What folds for an aggregate must know which of its windows have closed.
                let judge = self.to.plan.aggregate_behind(node).map_or(name, |it| &it.name);
                saved.incoming = watermarks.get(&**judge).copied().unwrap_or_default();
                saved.missed_through = missed.get(&**name).copied();
            }
            later.push(vec![first; placement.tasks as usize]);
        }
        for (from, to) in self.sources.iter().enumerate() {
            if let Some(to) = to.map(usize::from) {
                self.carry_clocks((from, &earlier[from]), (to, &mut later[to]));
            }
        }
        self.carry_counters(earlier, &mut later);
        later
    }

    /// How far each node with state has acted, by its later name.
    fn watermarks(&self, earlier: &[Vec<&Checkpoint>]) -> BTreeMap<&str, Time> {
        let mut watermarks = BTreeMap::new();
        for (stage, tasks) in self.from.plan.stages.iter().zip(earlier) {
            for node in stage.nodes.iter().filter(|node| node.has_state() && !node.is_replicated) {
                let reached = tasks
                    .iter()
                    .map(|it| it.nodes.get(&node.name).map_or(Time::NONE, |it| it.incoming));
                // Behind a repartition each task's watermark holds for all input, and else for its own.
                let reached = if stage.source.is_some() { reached.min() } else { reached.max() };
                watermarks.extend(self.succession.successor_of(&node.name).zip(reached));
            }
        }
        watermarks
    }

    fn carry_clocks(
        &self,
        (from, earlier): (usize, &[&Checkpoint]),
        (to, later): (usize, &mut [Checkpoint]),
    ) {
        let source = &self.to.plan.pipeline.sources[to];
        let lowest = earlier.iter().map(|task| task.watermark).min().unwrap_or_default();
        later.iter_mut().for_each(|task| task.watermark = lowest);
        for task in earlier {
            // Its own windows have closed up to its watermark, which may have passed its clocks.
            let is_own = self.from.plan.stages[from].trusts_partitions;
            let floor = if is_own { task.watermark + source.grace } else { Time::NONE };
            for (topic, partitions) in
                task.highest.iter().filter(|it| source.subscription.matches(it.0))
            {
                for (number, highest) in partitions {
                    let reader = &mut later[*number as usize % later.len()];
                    reader
                        .highest
                        .entry(topic.clone())
                        .or_default()
                        .insert(*number, floor.max(*highest));
                }
            }
        }
    }

    /// Only their sums mean anything, so first tasks take them all.
    fn carry_counters(&self, earlier: &[Vec<&Checkpoint>], later: &mut [Vec<Checkpoint>]) {
        let mut homes = BTreeMap::new();
        for (index, stage) in self.to.plan.stages.iter().enumerate() {
            homes.extend(stage.nodes.iter().map(|node| (&*node.name, (index, &node.step))));
        }
        for (stage, tasks) in self.from.plan.stages.iter().zip(earlier) {
            let successors = stage.nodes.iter().filter_map(|node| {
                Some((&node.step, *homes.get(self.succession.successor_of(&node.name)?)?))
            });
            let successors = BTreeMap::from_iter(successors);
            for task in tasks {
                later[0][0].counters += task.counters;
                for (step, counters) in &task.steps {
                    if let Some((stage, step)) = successors.get(step) {
                        *later[*stage][0].steps.entry((*step).clone()).or_default() += *counters;
                    }
                }
            }
        }
    }

    /// By later node: it may have missed records of any time up to this.
    fn missed_input(&self, earlier: &[Vec<&Checkpoint>]) -> BTreeMap<&str, Time> {
        let saved = earlier.iter().flatten().flat_map(|task| &task.nodes);
        let carried = saved
            .filter_map(|(name, it)| self.succession.successor_of(name).zip(it.missed_through));
        let mut missed = BTreeMap::from_iter(carried);
        let nodes = self.to.plan.stages.iter().flat_map(|stage| &stage.nodes);
        let nodes = BTreeMap::from_iter(nodes.map(|node| (&node.name, node)));
        for newcomer in &self.succession.newcomers {
            let sources = self.sources.iter().zip(earlier).filter(|(to, _)| {
                to.is_some_and(|to| {
                    newcomer.sources.contains(&self.to.plan.pipeline.sources[usize::from(to)].name)
                })
            });
            let read = sources.flat_map(|(_, tasks)| tasks).flat_map(|task| {
                task.highest.values().flat_map(BTreeMap::values).chain([&task.watermark])
            });
            let withheld = (newcomer.upstream.iter())
                .filter_map(|name| Some(withheld_through(nodes.get(name)?, *missed.get(&**name)?)));
            let through = read.copied().chain(withheld).filter(|it| it.finite().is_some()).max();
            missed.extend(through.map(|through| (&*newcomer.node, through)));
        }
        missed
    }
}

/// The latest time of a result that `node` cannot give, for having missed records up to `missed`.
fn withheld_through(node: &Node, missed: Time) -> Time {
    match node.operation {
        Operation::Aggregate(Aggregation { window: Some(window), .. }) => match window {
            Window::Sliding { size } => missed + size,
            Window::Session { gap } => missed + gap + gap,
            _ => window.latest_at(missed).map_or(missed, |it| it.end - Span::MILLISECOND),
        },
        Operation::StreamJoin { before, after, .. } => missed + before + after,
        _ => missed,
    }
}
