//! Collects the records of a batch by accumulator, so that one call folds them all.

use brooklet_record::batch::{Batch, Column};

use super::Arrival;
use crate::function::{Accumulators, Crash, Groups};
use crate::operators::{Context, Stop};
use crate::state::State;

/// Where a record goes into many windows, a call stops at this many additions.
const ADDITIONS: usize = 1 << 16;

/// How many accumulators are looked for at once.
pub(super) const LOOK_AHEAD: usize = 64;

/// `T` says where a group's accumulator belongs.
pub(super) struct Fold<'a, T> {
    pub(super) groups: Vec<Group<'a, T>>,
    accumulators: Column,
    /// The group and the row of each addition.
    additions: Vec<(u32, u32)>,
    max_bytes: usize,
}

pub(super) struct Group<'a, T> {
    pub(super) place: T,
    /// The last record added.
    pub(super) cause: &'a Arrival<'a>,
    pub(super) is_new: bool,
    rows: u32,
}

impl<'a, T> Fold<'a, T> {
    pub(super) fn new(rows: usize, cx: &Context<'_>) -> Fold<'a, T> {
        Fold {
            groups: Vec::new(),
            accumulators: Column::default(),
            additions: Vec::with_capacity(rows),
            max_bytes: cx.call_bytes(),
        }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.additions.len() >= ADDITIONS || self.accumulators.data().len() > self.max_bytes
    }

    /// Starts a group from an accumulator, or from nothing, and returns its number.
    pub(super) fn open(
        &mut self,
        place: T,
        accumulator: Option<&[u8]>,
        cause: &'a Arrival<'a>,
    ) -> u32 {
        self.accumulators.push(accumulator);
        self.groups.push(Group { place, cause, is_new: accumulator.is_none(), rows: 0 });
        self.groups.len() as u32 - 1
    }

    /// Starts a group whose accumulator is for [`Self::load`] to find. A fold has only such groups,
    /// or none.
    #[inline]
    pub(super) fn open_stored(&mut self, place: T, cause: &'a Arrival<'a>) -> u32 {
        self.groups.push(Group { place, cause, is_new: false, rows: 0 });
        self.groups.len() as u32 - 1
    }

    /// Reads the groups' accumulators. If they are too large for one call, it stops and gives the
    /// first row that must be left for a later one.
    pub(super) fn load(
        &mut self,
        entry_of: impl Fn(&T) -> &[u8],
        state: &mut dyn State,
    ) -> Result<Option<usize>, Stop> {
        for (block, first) in self.groups.chunks_mut(LOOK_AHEAD).zip((0..).step_by(LOOK_AHEAD)) {
            state.anticipate(&block.iter().map(|group| entry_of(&group.place)).collect::<Vec<_>>());
            for (group, number) in block.iter_mut().zip(first..) {
                if self.accumulators.data().len() > self.max_bytes {
                    let opener = self.additions.iter().find(|(of, _)| *of == number);
                    // The first row has all its windows, however large they are.
                    if let Some((_, row)) = opener.filter(|(_, row)| *row > self.additions[0].1) {
                        return Ok(Some(*row as usize));
                    }
                }
                let stored = state.get(entry_of(&group.place))?;
                group.is_new = stored.is_none();
                self.accumulators.push(stored);
            }
        }
        Ok(None)
    }

    #[inline]
    pub(super) fn add(&mut self, number: u32, arrival: &'a Arrival<'a>) {
        let group = &mut self.groups[number as usize];
        (group.cause, group.rows) = (arrival, group.rows + 1);
        self.additions.push((number, arrival.index as u32));
    }

    /// By group: whether the function skipped all of its rows.
    pub(super) fn untouched_groups(&self, skipped: &[u32]) -> Vec<bool> {
        let mut untouched = vec![!skipped.is_empty(); self.groups.len()];
        for (group, row) in self.additions.iter().filter(|_| !skipped.is_empty()) {
            untouched[*group as usize] &= skipped.binary_search(row).is_ok();
        }
        untouched
    }

    /// Gives each group's new accumulator, and at most one failure a row.
    pub(super) fn run(&self, input: &Batch, cx: &mut Context<'_>) -> Result<Accumulators, Stop> {
        if self.groups.is_empty() {
            return Ok(Accumulators::default());
        }
        let mut groups = Groups {
            rows: vec![0; self.additions.len()],
            ends: Vec::with_capacity(self.groups.len()),
        };
        let mut start = 0;
        for group in &self.groups {
            groups.ends.push(start);
            start += group.rows;
        }
        // Each end begins at its group's start, and moves on as the group's rows are placed.
        for (group, row) in &self.additions {
            let end = &mut groups.ends[*group as usize];
            groups.rows[*end as usize] = *row;
            *end += 1;
        }
        let mut folded = cx.fold(&self.accumulators, input, &groups)?;
        folded.failures.sort_by_key(|failure| failure.index);
        folded.failures.dedup_by_key(|failure| failure.index);
        folded.skipped.sort_unstable();
        folded.skipped.dedup();
        let was_added =
            |row: u32| self.additions.binary_search_by_key(&row, |(_, added)| *added).is_ok();
        if !folded.failures.iter().all(|failure| was_added(failure.index)) {
            // With one record in the call the only row is added, so this is never an isolated call.
            return Err(Stop::Crash(Crash::malformed(
                "an error names a record that was not to be folded",
            )));
        }
        Ok(folded)
    }
}
