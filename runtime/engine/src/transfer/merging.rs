//! Making one entry of what several tasks had under one name.
//!
//! Most of that is bookkeeping that every task has. A key's own state is in several only where
//! release 0.1.0 took each partition's keys for its own.

use std::collections::BTreeSet;

use brooklet_plan::definition::Window;
use brooklet_plan::{Aggregation, Node, Operation, Plan};
use brooklet_record::batch::Column;
use brooklet_record::text::quote;
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Reader, sortable};

use super::entries::{Entry, Whose};
use crate::TaskError;
use crate::function::Function;
use crate::operators::{change_entry, merge_horizons};
use crate::state::space::Area;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// Entries that belong together, each with what its name has beyond the group's.
pub(super) struct Group {
    pub(super) name: Vec<u8>,
    pub(super) members: Entries,
}

fn session_gap(node: &Node, area: Area) -> Option<Span> {
    match (&node.operation, area) {
        (
            Operation::Aggregate(Aggregation { window: Some(Window::Session { gap }), .. }),
            Area::Accumulator,
        ) => Some(*gap),
        _ => None,
    }
}

/// Splits a name into its group's and the rest. All sessions of a key are one group.
pub(super) fn group_of<'a>(node: &Node, area: Area, name: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let own_bytes = session_gap(node, area).map_or(0, |_| 8);
    name.split_at(name.len().saturating_sub(own_bytes))
}

/// What it takes to merge a key's states.
struct Merger<'a> {
    node: &'a Node,
    key: &'a [u8],
    plan: &'a Plan,
    functions: &'a mut [Box<dyn Function>],
}

impl Group {
    pub(super) fn merge(
        self,
        node: &Node,
        plan: &Plan,
        functions: &mut [Box<dyn Function>],
        now: Time,
    ) -> Result<Entries, TaskError> {
        let Group { name, members } = self;
        if let [(rest, value)] = &members[..] {
            return Ok(vec![([&name[..], rest].concat(), value.clone())]);
        }
        let (space, area, rest) = Area::split(&name)?;
        let values = Vec::from_iter(members.iter().map(|(_, value)| &value[..]));
        let key = match (Entry { area, rest, value: values[0], split_from: None }).whose()? {
            Some(Whose::Key(key)) => key,
            _ => &[],
        };
        let mut merger = Merger { node, key, plan, functions };
        let changed = |(start, last)| change_entry(space, key, (start, last), now);
        let updates = matches!(node.operation, Operation::Aggregate(it) if it.updates);
        if let Some(gap) = session_gap(node, area) {
            let (sessions, changes) = merger.sessions(&members, gap)?;
            let sessions =
                sessions.into_iter().map(|(end, value)| ([&name[..], &end].concat(), value));
            let changes = changes.into_iter().filter(|_| updates).map(changed);
            return Ok(sessions.chain(changes).collect());
        }
        let is_copy = node.is_replicated || values.iter().all(|value| *value == values[0]);
        let value = match (area, &node.operation) {
            (Area::Held, _) => {
                let suffix = |copy: u32| copy.to_be_bytes().into_iter().filter(move |_| copy > 0);
                let own = |(copy, value): (u32, &[u8])| {
                    (name.iter().copied().chain(suffix(copy)).collect(), value.into())
                };
                return Ok((0..).zip(values).map(own).collect());
            }
            (Area::Accumulator, Operation::Aggregate(Aggregation { window: None, .. })) => {
                // So that the sinks get the whole total, with no further record.
                let change = changed((Time::NONE, Time::END));
                return Ok(vec![(name.clone(), merger.accumulators(&values)?), change]);
            }
            (Area::Accumulator | Area::Window | Area::Pane | Area::Straggler, _) => {
                merger.accumulators(&values)?
            }
            (Area::ProcessState, _) => {
                return Err(merger.refusal("a process's states do not merge"));
            }
            (Area::Row, operation)
                if matches!(operation, Operation::Changes)
                    || !(is_copy || matches!(operation, Operation::Latest { .. })) =>
            {
                return Err(merger.refusal("it is not known which of its rows is the later"));
            }
            (Area::Horizon, _) => merge_horizons(&values)?,
            (Area::KeyInRows, _) => {
                let has_part = |part| values.iter().filter_map(|it| it.get(part)).copied().max();
                (0..).map_while(has_part).collect()
            }
            // No window of the key is closed that one of the tasks had open.
            (Area::KeyClock, _) => values.iter().min().copied().unwrap_or_default().into(),
            _ => values.iter().max().copied().unwrap_or_default().into(),
        };
        Ok(vec![(name, value)])
    }
}

impl Merger<'_> {
    fn refusal(&self, why: &str) -> TaskError {
        let step = self.node.owner();
        TaskError::Halted(format!(
            "step {step:?} holds several states for the key {}, whose records were in several \
             partitions, and {why}. Deploy with --drop-state {step} to begin that step again, or with \
             --reset to compute everything again",
            quote(self.key)
        ))
    }

    fn accumulators(&mut self, accumulators: &[&[u8]]) -> Result<Vec<u8>, TaskError> {
        let index = self.node.operation.function().unwrap_or_default();
        let used = &self.plan.functions[index];
        if !used.info.merges {
            return Err(self.refusal(&format!("{} cannot merge them", used.name)));
        }
        let parts: Column = accumulators.iter().copied().map(Some).collect();
        let reply = self.functions[index].merge(&parts, &[accumulators.len() as u32]);
        let reply = reply.and_then(|reply| reply.check(1, 1).map(|()| reply));
        let merged = reply.map_err(|crash| crash.reason).and_then(|mut reply| {
            let merged = reply.accumulators.get(0).map(<[u8]>::to_vec);
            let failure = reply.failures.pop().map(|failure| Err(failure.message));
            failure.unwrap_or(merged.ok_or("the merge gave nothing".into()))
        });
        merged.map_err(|reason| {
            self.refusal(&format!(
                "merging them failed: {}",
                reason.lines().next().unwrap_or_default()
            ))
        })
    }

    /// Joins the sessions that are within `gap` of each other. Gives each with its end, and the start
    /// and last instant of all that have changed or gone.
    fn sessions(
        &mut self,
        members: &Entries,
        gap: Span,
    ) -> Result<(Entries, BTreeSet<(Time, Time)>), TaskError> {
        let mut parts = Vec::new();
        for (end, value) in members {
            let mut value = Reader(value);
            parts.push((value.sortable_time()?, Reader(end).sortable_time()?, value.0));
        }
        parts.sort_unstable();
        let (mut sessions, mut changes, mut parts) = (Vec::new(), BTreeSet::new(), &parts[..]);
        while let Some((start, mut end, first)) = parts.first().copied() {
            let joins = |(from, to, _): &&(Time, Time, &[u8])| {
                let is_near = *from <= end + gap;
                end = if is_near { end.max(*to) } else { end };
                is_near
            };
            let joined;
            (joined, parts) = parts.split_at(parts.iter().take_while(joins).count().max(1));
            let mut accumulator = first.to_vec();
            if joined.len() > 1 {
                accumulator = self.accumulators(&Vec::from_iter(joined.iter().map(|it| it.2)))?;
                let bounds = joined.iter().map(|it| (it.0, it.1)).chain([(start, end)]);
                changes.extend(bounds.map(|(start, end)| (start, end + gap)));
            }
            sessions
                .push((sortable(end.0).into(), [&sortable(start.0), &accumulator[..]].concat()));
        }
        Ok((sessions, changes))
    }
}
