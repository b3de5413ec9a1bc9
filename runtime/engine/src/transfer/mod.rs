//! Moving state from the tasks of one plan to those of another, key by key.
//!
//! The earlier tasks must have been drained, so that no record is on its way. Each of their entries
//! is given to [`Transfer::carry`], which writes it to its key's new task at once, in bounded
//! memory. Only what several tasks may have under one name goes through a pool, in which
//! [`Transfer::finish`] finds it side by side and makes one entry of it.

mod checkpoints;
mod entries;
mod merging;

use std::collections::BTreeMap;

use brooklet_plan::{Node, Placement, Plan, Succession};
use brooklet_record::time::Time;
use brooklet_record::wire::{Reader, Write};

use self::entries::{Entry, Whose};
use self::merging::Group;
use crate::TaskError;
use crate::function::Function;
use crate::state::space::{Area, Space};
use crate::state::{State, StateError, for_each_entry};

/// Stands for every task of a stage.
const ALL_TASKS: u32 = u32::MAX;

/// A plan, and how its stages are divided.
#[derive(Clone, Copy)]
pub struct Division<'a> {
    pub plan: &'a Plan,
    pub placements: &'a [Placement],
}

/// Takes an entry for a task, by its stage and number. No entry comes twice.
pub type WriteEntry<'a> = dyn FnMut((usize, u32), &[u8], &[u8]) -> Result<(), StateError> + 'a;

pub struct Transfer<'a> {
    from: Division<'a>,
    to: Division<'a>,
    succession: &'a Succession,
    /// The later node of each earlier one that goes on, with the stages that have it.
    successors: BTreeMap<Space, (&'a Node, Vec<usize>)>,
    /// By each earlier source's position, its later one.
    sources: Vec<Option<u16>>,
    /// Rises with each entry that needs a name of its own.
    serial: i64,
}

impl<'a> Transfer<'a> {
    pub fn new(from: Division<'a>, to: Division<'a>, succession: &'a Succession) -> Transfer<'a> {
        let mut homes = BTreeMap::<&str, (&Node, Vec<usize>)>::new();
        for (index, stage) in to.plan.stages.iter().enumerate() {
            for node in &stage.nodes {
                homes.entry(&node.name).or_insert((node, Vec::new())).1.push(index);
            }
        }
        let successor = |node: &Node| {
            Some((
                Space::named(&node.name),
                homes.get(succession.successor_of(&node.name)?)?.clone(),
            ))
        };
        let earlier = from.plan.stages.iter().flat_map(|stage| &stage.nodes);
        let later_position = |name: &str| {
            let mut later = (0..).zip(&to.plan.pipeline.sources);
            later.find(|(_, it)| succession.predecessor_of(&it.name) == Some(name)).map(|it| it.0)
        };
        let sources =
            from.plan.pipeline.sources.iter().map(|it| later_position(&it.name)).collect();
        let successors = earlier.filter_map(successor).collect();
        Transfer { from, to, succession, successors, sources, serial: 0 }
    }

    /// Takes an entry of an earlier task. `pool` begins empty, and is only written to.
    pub fn carry(
        &mut self,
        (stage, task): (usize, u32),
        (name, value): (&[u8], &[u8]),
        pool: &mut dyn State,
        write: &mut WriteEntry<'_>,
    ) -> Result<(), TaskError> {
        let (space, area, rest) = Area::split(name)?;
        let Some((node, stages)) = self.successors.get(&space) else { return Ok(()) };
        // Copies differ only where keys expire, as each task's stream touches them.
        if node.is_replicated && task > 0 && node.ttl.is_none() {
            return Ok(());
        }
        let may_be_split =
            self.from.plan.stages[stage].source.is_some() && self.from.placements[stage].tasks > 1;
        let entry = Entry { area, rest, value, split_from: may_be_split.then_some(task) };
        for carried in entry.carried(Space::named(&node.name), &self.sources, &mut self.serial)? {
            for stage in stages.iter().copied() {
                let (home, placement) = (&self.to.plan.stages[stage], self.to.placements[stage]);
                let task = match carried.whose {
                    _ if node.is_replicated => ALL_TASKS,
                    Whose::Key(key) if home.source.is_none() => home.task_of(key, placement),
                    Whose::Key(_) if placement.tasks == 1 => 0,
                    Whose::Key(_) | Whose::All => ALL_TASKS,
                };
                // Records of one origin may have been held under one name in two tasks.
                if task == ALL_TASKS || may_be_split || matches!(area, Area::Held) {
                    self.serial += 1;
                    let (group, rest) = merging::group_of(node, area, &carried.name);
                    let mut pooled = [stage as u32, task].map(u32::to_be_bytes).concat();
                    [group, rest].into_iter().for_each(|part| pooled.bytes(Some(part)));
                    pooled.extend(self.serial.to_be_bytes());
                    pool.put(&pooled, &carried.value)?;
                } else {
                    write((stage, task), &carried.name, &carried.value)?;
                }
            }
        }
        Ok(())
    }

    /// Writes what has been pooled. `functions` are the later plan's.
    pub fn finish(
        &self,
        pool: &mut dyn State,
        functions: &mut [Box<dyn Function>],
        now: Time,
        write: &mut WriteEntry<'_>,
    ) -> Result<(), TaskError> {
        let nodes = self.successors.values().map(|(node, _)| (Space::named(&node.name), *node));
        let nodes = BTreeMap::from_iter(nodes);
        let mut settle = |((stage, task), group): ((usize, u32), Group)| {
            let node = nodes[&Area::split(&group.name)?.0];
            let tasks =
                if task == ALL_TASKS { 0..self.to.placements[stage].tasks } else { task..task + 1 };
            for (name, value) in group.merge(node, self.to.plan, functions, now)? {
                tasks.clone().try_for_each(|task| write((stage, task), &name, &value))?;
            }
            Ok::<_, TaskError>(())
        };
        let mut open: Option<((usize, u32), Group)> = None;
        for_each_entry(pool, |pooled, value| {
            let mut pooled = Reader(pooled);
            let [stage, task] = [pooled.array()?, pooled.array()?].map(u32::from_be_bytes);
            let (name, rest) =
                (pooled.bytes()?.unwrap_or_default(), pooled.bytes()?.unwrap_or_default());
            let place = (stage as usize, task);
            open.take_if(|(at, group)| *at != place || group.name != name)
                .map_or(Ok(()), &mut settle)?;
            let (_, group) = open
                .get_or_insert_with(|| (place, Group { name: name.into(), members: Vec::new() }));
            group.members.push((rest.into(), value.into()));
            Ok::<_, TaskError>(())
        })?;
        open.map_or(Ok(()), settle)
    }
}
