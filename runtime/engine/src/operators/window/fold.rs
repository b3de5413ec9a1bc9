//! Collects the records of a batch by accumulator, so that one call folds them all.

use brooklet_record::batch::{Batch, Column};

use super::Arrival;
use super::distinct::Touched;
use crate::function::{Accumulators, Crash, Failure, Groups};
use crate::operators::partial::Partials;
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
        self.groups.push(Group { place, cause, is_new: accumulator.is_none() });
        self.groups.len() as u32 - 1
    }

    /// Starts a group whose accumulator is for [`Self::load`] to find. A fold has only such groups,
    /// or none.
    #[inline]
    pub(super) fn open_stored(&mut self, place: T, cause: &'a Arrival<'a>) -> u32 {
        self.groups.push(Group { place, cause, is_new: false });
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
        self.groups[number as usize].cause = arrival;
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
    pub(super) fn run(
        &self,
        input: &Batch,
        values: Option<Touched<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Accumulators, Stop> {
        if self.groups.is_empty() {
            return Ok(Accumulators::default());
        }
        let groups = Groups::of(self.groups.len(), self.additions.iter().copied());
        let mut folded = match input.partners.data() {
            [] => cx.fold(&self.accumulators, input, &groups, values)?,
            _ => self.fold_and_merge(input, &groups, values, cx)?,
        };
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

    /// Folds each group's records, and then merges its partials in.
    fn fold_and_merge(
        &self,
        input: &Batch,
        groups: &Groups,
        values: Option<Touched<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<Accumulators, Stop> {
        let partials = Partials::of(&cx.node.step);
        let partial = |row: u32| Some(partials.read(input.partners.get(row as usize))?.accumulator);
        let (mut records, mut stored, mut have_records) =
            (Groups::default(), Column::default(), vec![]);
        for (rows, accumulator) in groups.iter().zip(self.accumulators.iter()) {
            let before = records.rows.len();
            records.rows.extend(rows.iter().filter(|row| partial(**row).is_none()));
            // Values are kept by the numbers of the groups, so those must stay.
            if *have_records.push_mut(records.rows.len() > before || values.is_some()) {
                records.ends.push(records.rows.len() as u32);
                stored.push(accumulator);
            }
        }
        let Accumulators { accumulators: folded, mut failures, skipped } = match stored.len() {
            0 => Accumulators::default(),
            _ => cx.fold(&stored, input, &records, values)?,
        };
        let mut folded = folded.iter();
        let own = self.accumulators.iter().zip(have_records);
        let own: Vec<_> =
            own.map(|(stored, has)| if has { folded.next()? } else { stored }).collect();
        let list = |(own, rows): (&Option<_>, &[u32])| {
            Vec::from_iter(own.iter().copied().chain(rows.iter().filter_map(|row| partial(*row))))
        };
        let lists: Vec<Vec<&[u8]>> = own.iter().zip(groups.iter()).map(list).collect();
        let long = Vec::from_iter(lists.iter().filter(|list| list.len() > 1).cloned());
        let (mut merged, mut accumulators) = (cx.merge(&long)?.into_iter(), Column::default());
        for ((own, rows), list) in own.iter().zip(groups.iter()).zip(&lists) {
            match (list.len() > 1).then(|| merged.next()).flatten() {
                None => accumulators.push(list.first().copied()),
                Some(Ok(whole)) => accumulators.push(Some(&whole)),
                Some(Err(_)) => {
                    let parts = rows.iter().filter_map(|row| Some((*row, partial(*row)?)));
                    accumulators.push(merge_singly(*own, parts, &mut failures, cx)?.as_deref());
                }
            }
        }
        Ok(Accumulators { accumulators, failures, skipped })
    }
}

/// Leaves out each partial that cannot be merged, as a failure of its row.
fn merge_singly<'a>(
    own: Option<&[u8]>,
    partials: impl Iterator<Item = (u32, &'a [u8])>,
    failures: &mut Vec<Failure>,
    cx: &mut Context<'_>,
) -> Result<Option<Vec<u8>>, Stop> {
    let mut whole = own.map(<[u8]>::to_vec);
    for (index, partial) in partials {
        match cx.merge(&[Vec::from_iter(whole.as_deref().into_iter().chain([partial]))])?.remove(0)
        {
            Ok(merged) => whole = Some(merged),
            Err(message) => failures.push(Failure { index, message }),
        }
    }
    Ok(whole)
}
