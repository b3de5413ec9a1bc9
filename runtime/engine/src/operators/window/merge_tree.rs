//! Merges any range of a key's panes in O(log n), by caching the merges of aligned blocks.
//!
//! Panes have integer positions. A block of level `l` is the 2^l positions from a multiple of 2^l.
//! The range 3 to 17 is pane 3 and the blocks 4–7, 8–15 and 16–17, and the next range shares most
//! of them. A block is cached only if it has two panes or more, so gaps cost nothing. A block is
//! always merged from the same parts, so results do not depend on what happened to be cached.

use std::ops::RangeInclusive;

use brooklet_record::wire::sortable;

use crate::operators::{Context, Stop};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

#[derive(Clone, Copy)]
pub(super) struct MergeTree {
    pub(super) space: Space,
    /// No range is wide enough to hold a block above this level.
    pub(super) levels: u32,
}

#[derive(Clone, Copy)]
struct Block {
    first: i64,
    level: u32,
}

impl Block {
    fn around(position: i64, level: u32) -> Block {
        Block { first: position >> level << level, level }
    }

    fn last(self) -> i64 {
        self.first + (1 << self.level) - 1
    }
}

/// An accumulator that is known, or the number of the merge that will give it.
pub(super) enum Part {
    Known(Vec<u8>),
    Pending(usize),
}

struct Merge {
    parts: Vec<Part>,
    /// How many rounds of calls must come before it.
    round: usize,
    cache_as: Option<StateKey>,
}

/// Merges that depend on one another, to be made in as few calls as possible.
#[derive(Default)]
pub(super) struct Merges(Vec<Merge>);

/// What [`Merges`] gave, by number.
pub(super) struct Merged(Vec<Result<Vec<u8>, String>>);

impl Merges {
    /// The part that stands for all of `parts`, if there are any.
    pub(super) fn of(&mut self, mut parts: Vec<Part>, cache_as: Option<StateKey>) -> Option<Part> {
        if parts.len() < 2 {
            return parts.pop();
        }
        let after = |part: &Part| {
            if let Part::Pending(merge) = part { self.0[*merge].round + 1 } else { 0 }
        };
        let round = parts.iter().map(after).max().unwrap_or(0);
        self.0.push(Merge { parts, round, cache_as });
        Some(Part::Pending(self.0.len() - 1))
    }

    pub(super) fn run(self, cx: &mut Context<'_>) -> Result<Merged, Stop> {
        let mut merged = Merged(vec![Ok(Vec::new()); self.0.len()]);
        for round in 0..self.0.iter().map(|merge| merge.round + 1).max().unwrap_or(0) {
            let (mut ready, mut lists, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
            for (number, merge) in
                self.0.iter().enumerate().filter(|(_, merge)| merge.round == round)
            {
                match merge.parts.iter().map(|part| merged.get(part)).collect() {
                    Ok(list) => {
                        ready.push(number);
                        lists.push(list);
                    }
                    Err(reason) => outcomes.push((number, Err(reason))),
                }
            }
            outcomes.extend(ready.into_iter().zip(cx.merge(&lists)?));
            for (number, outcome) in outcomes {
                if let (Some(entry), Ok(accumulator)) = (&self.0[number].cache_as, &outcome) {
                    cx.state.put(entry, accumulator)?;
                }
                merged.0[number] = outcome;
            }
        }
        Ok(merged)
    }
}

impl Merged {
    pub(super) fn get<'a>(&'a self, part: &'a Part) -> Result<&'a [u8], String> {
        match part {
            Part::Known(accumulator) => Ok(accumulator),
            Part::Pending(merge) => self.0[*merge].as_deref().map_err(Clone::clone),
        }
    }
}

impl MergeTree {
    pub(super) fn panes(self, key: &[u8]) -> StateKey {
        self.space.area(Area::Pane).key(key)
    }

    fn blocks(self, key: &[u8]) -> StateKey {
        self.space.area(Area::CachedMerge).key(key)
    }

    fn cached(self, key: &[u8], block: Block) -> StateKey {
        self.blocks(key).number(block.first).raw(&[block.level as u8])
    }

    /// Drops the cached merges that hold a pane, which has changed.
    pub(super) fn invalidate(
        self,
        key: &[u8],
        position: i64,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        (1..=self.levels)
            .try_for_each(|level| state.delete(&self.cached(key, Block::around(position, level))))
    }

    /// Drops the panes before `position`, and the cached merges that hold them.
    pub(super) fn evict_before(
        self,
        key: &[u8],
        position: i64,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        self.panes(key).delete_through(state, position - 1)?;
        self.blocks(key).delete_through(state, position - 1)
    }

    /// Appends to `parts`, in order, accumulators that together hold the panes in `range`.
    pub(super) fn cover(
        self,
        key: &[u8],
        range: RangeInclusive<i64>,
        parts: &mut Vec<Part>,
        merges: &mut Merges,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        let (mut from, last) = range.into_inner();
        let largest = |position: i64, from: i64| {
            let blocks = (0..=self.levels).map(|level| Block::around(position, level));
            blocks
                .take_while(|block| from <= block.first && block.last() <= last)
                .last()
                .unwrap_or(Block::around(position, 0))
        };
        while from <= last {
            // Where panes are dense the next block is cached, and no scan is needed.
            let block = largest(from, from);
            let entry = if block.level == 0 {
                self.panes(key).number(from)
            } else {
                self.cached(key, block)
            };
            if let Some(accumulator) = entry.get(state)? {
                parts.push(Part::Known(accumulator));
                from = block.last() + 1;
                continue;
            }
            let (mut first, mut second) = (None, None);
            self.panes(key).scan(state, &sortable(from), |mut rest, value| {
                let position = rest.sortable()?;
                match first {
                    None if position <= last => first = Some((position, value.to_vec())),
                    _ => second = Some(position),
                }
                Ok(second.is_none())
            })?;
            let Some((position, pane)) = first else { break };
            let block = largest(position, from);
            let entry = self.cached(key, block);
            if second.is_none_or(|second| second > block.last()) {
                parts.push(Part::Known(pane));
            } else if let Some(accumulator) = entry.get(state)? {
                parts.push(Part::Known(accumulator));
            } else {
                let (middle, mut halves) = (block.first + (1 << (block.level - 1)), Vec::new());
                self.cover(key, block.first..=middle - 1, &mut halves, merges, state)?;
                self.cover(key, middle..=block.last(), &mut halves, merges, state)?;
                parts.extend(merges.of(halves, Some(entry)));
            }
            from = block.last() + 1;
        }
        Ok(())
    }
}
