//! Folds records before a repartition, for an aggregate whose merges may come in any order.
//!
//! Only the records of one batch are folded together, so nothing is kept or held back. They have one
//! key and the same windows, all of which are open. Any other record goes on as it is, and so does
//! each of a group in which one fails or is skipped: the aggregate then judges it as it would have.

use std::ops::Range;

use brooklet_plan::definition::Window;
use brooklet_record::batch::{Batch, Column, Row, Stamp};
use brooklet_record::time::Time;
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::Context;
use super::partial::{Partial, Partials};
use super::window::falls_in_none;
use crate::function::Groups;

/// For fewer records, one more accumulator to write and to merge costs more than it saves.
const LEAST_RECORDS: usize = 4;
/// With its record, a partial must fit a message.
const ACCUMULATOR_BYTES: usize = 16 << 10;
/// After a batch that did not shrink by half, so many times its records pass untried.
const PAUSE: usize = 31;

pub(super) struct Prefold {
    window: Option<Window>,
    /// How many more records pass untried.
    pause: usize,
}

impl Prefold {
    pub(super) fn new(window: Option<Window>) -> Prefold {
        Prefold { window, pause: 0 }
    }

    /// What to send in the place of `input`, if that is not itself.
    pub(super) fn fold(&mut self, input: &Batch, cx: &mut Context<'_>) -> Option<Batch> {
        if self.pause > 0 || input.len() < LEAST_RECORDS {
            self.pause = self.pause.saturating_sub(input.len());
            return None;
        }
        let groups = self.groups(input);
        let folded = (2 * groups.rows.len() > input.len()).then(|| fold(input, &groups, cx));
        let folded = folded.flatten();
        if folded.as_ref().is_none_or(|folded| 2 * folded.len() > input.len()) {
            self.pause = PAUSE * input.len();
        }
        folded
    }

    /// When the next window begins or ends after a record's time, unless its clock is there already.
    /// `known` is a range of times that have one such boundary.
    #[inline]
    fn boundary(&self, stamp: &Stamp, known: &mut Range<Time>) -> Option<Time> {
        let Some(window) = self.window else { return Some(Time::END) };
        if falls_in_none(window, stamp.time) {
            return None;
        }
        if !known.contains(&stamp.time) {
            let latest = window.latest_at(stamp.time)?;
            *known = match window {
                Window::Hopping { every, .. } => {
                    let end = window.next_end(stamp.time)?;
                    latest.start.max(end - every)..end.min(latest.start + every)
                }
                _ => latest,
            };
        }
        (stamp.clock < known.end).then_some(known.end)
    }

    /// Those that are large enough to be folded.
    fn groups(&self, input: &Batch) -> Groups {
        let mut numbers: HashMap<(&[u8], Time), usize, RandomState> = HashMap::default();
        let (mut sizes, mut known) = (Vec::new(), Range::default());
        let mut members = Vec::with_capacity(input.len());
        for (row, (key, stamp)) in (0..).zip(input.keys.iter().zip(&input.stamps)) {
            if let Some(group) = key.zip(self.boundary(stamp, &mut known)) {
                let number = *numbers.entry(group).or_insert(sizes.len());
                sizes.resize(numbers.len(), 0);
                sizes[number] += 1;
                members.push((number, row));
            }
        }
        let mut large = 0..;
        let is_large = |size: &usize| (*size >= LEAST_RECORDS).then(|| large.next()).flatten();
        let renumbered: Vec<Option<u32>> = sizes.iter().map(is_large).collect();
        let members = members.iter().filter_map(|(number, row)| Some((renumbered[*number]?, *row)));
        Groups::of(large.start as usize, members)
    }
}

/// What becomes of a row.
#[derive(Clone, Copy)]
enum Fate {
    Passes,
    IsFolded,
    /// For so many records, with the accumulator of this group.
    Stands(u32, u32),
}

/// None after a crash, whose culprit is for the aggregate to find.
fn fold(input: &Batch, groups: &Groups, cx: &mut Context<'_>) -> Option<Batch> {
    let empty = Column::from_iter(groups.ends.iter().map(|_| None));
    let folded = cx.fold(&empty, input, groups, None).ok()?;
    let mut is_spoilt = vec![false; input.len()];
    for row in folded.failures.iter().map(|failure| failure.index).chain(folded.skipped) {
        is_spoilt[row as usize] = true;
    }
    let mut fates = vec![Fate::Passes; input.len()];
    for (group, (rows, accumulator)) in (0..).zip(groups.iter().zip(folded.accumulators.iter())) {
        if let [earlier @ .., last] = rows
            && accumulator.is_some_and(|it| it.len() <= ACCUMULATOR_BYTES)
            && !rows.iter().any(|row| is_spoilt[*row as usize])
        {
            earlier.iter().for_each(|row| fates[*row as usize] = Fate::IsFolded);
            fates[*last as usize] = Fate::Stands(rows.len() as u32, group);
        }
    }
    let rows = input.len() - groups.rows.len() + groups.ends.len();
    let mut sent = Batch::with_room(rows, input.values.data().len() / input.len());
    let (partials, mut partner) = (Partials::of(&cx.node.step), Vec::new());
    for (index, fate) in fates.into_iter().enumerate() {
        match fate {
            Fate::Passes => sent.push(input.row(index)),
            Fate::IsFolded => {}
            Fate::Stands(records, group) => {
                let accumulator = folded.accumulators.get(group as usize)?;
                partials.write(Partial { records, accumulator }, &mut partner);
                sent.push(Row { partner: Some(&partner), ..input.row(index) });
            }
        }
    }
    Some(sent)
}
