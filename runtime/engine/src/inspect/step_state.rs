//! Finding a step's state, and listing it within bounds.

use std::collections::BTreeSet;

use brooklet_plan::definition::Window;
use brooklet_plan::{Aggregation, Node, Operation, Placement, Plan, Stage};
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::Reader;

use crate::operators::adopted_key;
use crate::state::entry::{AREA_BYTES, Entry, EntryKind, areas_of, process_state};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

/// How many entries that are in order of time are searched for one key. Its task waits meanwhile.
const SEARCHED: usize = 50_000;

/// The nodes that hold a step's state.
#[derive(Clone, Debug)]
pub struct StateOwner {
    /// For a table, which stores nothing by itself, this is a step that reads it.
    pub step: String,
    /// The names of that step's inputs, by side.
    inputs: Vec<String>,
    is_join: bool,
    /// Only the rows of this side are wanted.
    table_side: Option<u16>,
    /// Each with the name of its stage.
    nodes: Vec<(String, Node)>,
}

/// Entries, and how many more there is room for.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// Some may have been left out.
    pub truncated: bool,
    pub room: usize,
    /// The entry that passes this is the last.
    pub room_bytes: usize,
}

/// The sources and steps whose state can be looked up.
pub fn stateful_steps(plan: &Plan) -> Vec<&str> {
    let sources = plan.pipeline.sources.iter().map(|source| source.name.as_str());
    let names = sources.chain(plan.pipeline.steps.iter().map(|step| step.name.as_str()));
    names.filter(|name| StateOwner::of(plan, name).is_some()).collect()
}

impl StateOwner {
    /// None if the source or step has no state.
    pub fn of(plan: &Plan, name: &str) -> Option<StateOwner> {
        let own = StateOwner::among(plan, name, |node| !areas_of(node).is_empty());
        let only_orders = |own: &StateOwner| {
            own.nodes.iter().all(|(_, node)| matches!(node.operation, Operation::Order { .. }))
        };
        if own.as_ref().is_some_and(|own| !only_orders(own)) {
            return own;
        }
        let reader = plan.pipeline.steps.iter().find_map(|step| {
            let side = match step.with.as_deref() {
                Some(with) if with == name => 1,
                _ if step.from == [name] => 0,
                _ => return None,
            };
            let owner = StateOwner::among(plan, &step.name, |node| match node.operation {
                Operation::Changes | Operation::TableJoin { .. } => true,
                Operation::Lookup { .. } | Operation::Referrers => side == 1,
                Operation::ForeignKeyJoin { .. } => side == 0,
                _ => false,
            })?;
            Some(StateOwner { table_side: Some(side), ..owner })
        });
        reader.or(own)
    }

    fn among(plan: &Plan, name: &str, is_wanted: impl Fn(&Node) -> bool) -> Option<StateOwner> {
        let step = plan.pipeline.steps.iter().find(|step| step.name == name)?;
        let mut nodes = Vec::new();
        for stage in &plan.stages {
            let own = stage.nodes.iter().filter(|node| node.step == name && is_wanted(node));
            nodes.extend(own.map(|node| (stage.name.clone(), node.clone())));
        }
        let inputs = match &step.with {
            Some(with) => vec![step.from.join(", "), with.clone()],
            None => step.from.clone(),
        };
        (!nodes.is_empty()).then(|| StateOwner {
            step: name.into(),
            inputs,
            is_join: step.with.is_some(),
            table_side: None,
            nodes,
        })
    }

    /// Whether an entry of one of its stages is something that the step remembers.
    pub fn holds(&self, name: &[u8]) -> bool {
        let prefixes = self.nodes.iter().flat_map(|(_, node)| {
            areas_of(node).into_iter().map(|area| Space::named(&node.name).area(area))
        });
        { prefixes }.any(|prefix| name.starts_with(&prefix))
    }

    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|(stage, _)| stage.as_str())
    }

    /// The name of the input that an entry came from.
    pub fn input_of(&self, entry: &Entry) -> Option<&str> {
        self.inputs.get(usize::from(entry.side?)).map(String::as_str)
    }

    /// Whether a join's entry is of its right side. None at any other step.
    pub fn is_right_side(&self, entry: &Entry) -> Option<bool> {
        entry.side.filter(|_| self.is_join).map(|side| side == 1)
    }

    /// The tasks that may have entries of `key`, by their stage's name and their number.
    pub fn tasks(
        &self,
        plan: &Plan,
        key: Option<&[u8]>,
        placement_of: impl Fn(&str) -> Placement,
    ) -> BTreeSet<(String, u32)> {
        let (mut tasks, mut has_copy) = (BTreeSet::new(), false);
        for (name, node) in &self.nodes {
            let placement = placement_of(name);
            let is_repartitioned = |stage: &&Stage| stage.name == *name && !stage.trusts_partitions;
            let numbers = match key.zip(plan.stages.iter().find(is_repartitioned)) {
                _ if node.is_replicated => 0..u32::from(!std::mem::replace(&mut has_copy, true)),
                Some((key, stage)) => {
                    let number = stage.task_of(key, placement);
                    number..number + 1
                }
                _ => 0..placement.tasks,
            };
            tasks.extend(numbers.map(|number| (name.clone(), number)));
        }
        tasks
    }

    /// Adds what one task of `stage` holds: under `key`, or else under any.
    pub fn list(
        &self,
        stage: &str,
        key: Option<&[u8]>,
        watermark: Time,
        state: &mut dyn State,
        listing: &mut Listing,
    ) -> Result<(), StateError> {
        for (_, node) in self.nodes.iter().filter(|(name, _)| name == stage) {
            let first = listing.entries.len();
            let joined = key.map(|key| adopted_key(Space::named(&node.name), key, state));
            let joined = joined.transpose()?.flatten();
            let (asked_for, key) = (key, joined.as_deref().or(key));
            for area in areas_of(node) {
                for search in self.searches(node, area, key, state)? {
                    search.run(node, area, key, state, listing)?;
                }
            }
            for entry in &mut listing.entries[first..] {
                if entry.kind == EntryKind::Pane {
                    entry.due_at = next_close(node, entry, watermark, state)?;
                }
                if joined.is_some() {
                    entry.record.key = asked_for.map(Into::into);
                }
            }
        }
        Ok(())
    }

    fn searches(
        &self,
        node: &Node,
        area: Area,
        key: Option<&[u8]>,
        state: &mut dyn State,
    ) -> Result<Vec<Search>, StateError> {
        let space = Space::named(&node.name);
        let prefixes = match (area, self.table_side) {
            (Area::Row, Some(side)) => vec![space.area(area).raw(&side.to_be_bytes())],
            (Area::Row, None) => {
                [0_u16, 1].map(|side| space.area(area).raw(&side.to_be_bytes())).into()
            }
            _ => vec![space.area(area)],
        };
        let mut searches = Vec::new();
        for prefix in prefixes {
            let (prefix, scanned, expected) = match (key, area) {
                (None, _) => (prefix, usize::MAX, usize::MAX),
                (Some(_), Area::Held) => (prefix, SEARCHED, usize::MAX),
                (Some(key), Area::Window) => {
                    searches.push(Search::AtEachTime { area: prefix, key: key.to_vec() });
                    continue;
                }
                (Some(key), Area::TimerByTime) => {
                    let stored = state.get(&space.area(Area::ProcessState).raw(key))?;
                    let timers =
                        stored.map(process_state).transpose()?.map_or(0, |(count, _)| count);
                    (prefix, SEARCHED, timers)
                }
                (Some(key), Area::Row | Area::ProcessState | Area::KeyClock | Area::Touched) => {
                    let entry = prefix.raw(key);
                    searches.push(Search::Exactly(entry.to_vec()));
                    continue;
                }
                (Some(key), _) => (prefix.key(key), usize::MAX, usize::MAX),
            };
            searches.push(Search::Under { prefix: prefix.to_vec(), scanned, expected });
        }
        Ok(searches)
    }
}

enum Search {
    Exactly(Vec<u8>),
    /// Steps from one closing time to the next, and looks the key up under each.
    AtEachTime {
        area: StateKey,
        key: Vec<u8>,
    },
    /// Looks at no more than `scanned` entries, for no more than `expected` of the key.
    Under {
        prefix: Vec<u8>,
        scanned: usize,
        expected: usize,
    },
}

impl Search {
    fn run(
        self,
        node: &Node,
        area: Area,
        key: Option<&[u8]>,
        state: &mut dyn State,
        listing: &mut Listing,
    ) -> Result<(), StateError> {
        let read =
            |name: &[u8], value: &[u8]| Entry::read(node, area, Reader(&name[AREA_BYTES..]), value);
        match self {
            Search::Exactly(name) => {
                let entry = state.get(&name)?.map(|value| read(&name, value)).transpose()?;
                entry.flatten().into_iter().for_each(|entry| listing.add(entry));
                Ok(())
            }
            Search::AtEachTime { area: prefix, key: wanted } => {
                let mut from = Some(i64::MIN);
                for _ in 0..SEARCHED {
                    let next =
                        from.map(|from| prefix.range(state, from..=i64::MAX, 1)).transpose()?;
                    let Some((last, _)) = next.into_iter().flatten().next() else { return Ok(()) };
                    let name = prefix.clone().number(last).raw(&wanted);
                    Search::Exactly(name.to_vec()).run(node, area, key, state, listing)?;
                    from = last.checked_add(1).filter(|_| !listing.truncated);
                }
                listing.truncated = true;
                Ok(())
            }
            Search::Under { prefix, mut scanned, mut expected } => {
                let mut problem = None;
                state.scan(&prefix, &mut |name, value| {
                    if !name.starts_with(&prefix) || expected == 0 {
                        return false;
                    }
                    if scanned == 0 || (key.is_none() && listing.is_full()) {
                        listing.truncated = true;
                        return false;
                    }
                    scanned -= 1;
                    match read(name, value) {
                        Ok(Some(entry)) if key.is_none() || entry.record.key.as_deref() == key => {
                            expected -= 1;
                            let had_room = !listing.is_full();
                            listing.add(entry);
                            return had_room;
                        }
                        Ok(_) => {}
                        Err(malformed) => problem = Some(malformed),
                    }
                    problem.is_none()
                })?;
                problem.map_or(Ok(()), |malformed| Err(malformed.into()))
            }
        }
    }
}

impl Listing {
    fn is_full(&self) -> bool {
        self.room == 0 || self.room_bytes == 0
    }

    fn add(&mut self, entry: Entry) {
        if self.is_full() {
            self.truncated = true;
            return;
        }
        self.room -= 1;
        self.room_bytes = self.room_bytes.saturating_sub(entry.record.row().bytes());
        self.entries.push(entry);
    }
}

/// The watermark that closes the next window which holds a pane.
fn next_close(
    node: &Node,
    pane: &Entry,
    watermark: Time,
    state: &mut dyn State,
) -> Result<Time, StateError> {
    let (space, key) = (Space::named(&node.name), pane.record.key.as_deref().unwrap_or_default());
    let Operation::Aggregate(Aggregation { window, key_grace, .. }) = node.operation else {
        return Ok(Time::NONE);
    };
    let clock = match key_grace {
        Some(_) => space.area(Area::KeyClock).raw(key).get_time(state)?.unwrap_or(Time::NONE),
        None => watermark,
    };
    let open_at = clock.max(pane.due_at - Span::MILLISECOND);
    Ok(match (window, pane.record.window) {
        (Some(window @ Window::Hopping { .. }), _) => window.next_end(open_at).unwrap_or_default(),
        (Some(Window::Sliding { size }), Some(bounds)) => {
            let windows = space.area(Area::SlidingWindow).key(key);
            let next = windows.range(state, open_at.0..=(bounds.start + size).0, 1)?.pop();
            next.map_or(Time::NONE, |(last, _)| Time(last) + Span::MILLISECOND)
        }
        _ => Time::NONE,
    })
}
