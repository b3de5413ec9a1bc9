//! Hopping and sliding windows, where a record is folded once however many windows it is in.
//!
//! A pane holds the records that are in exactly the same windows, and a window is a range of
//! panes. A *straggler*, a record for which some of its windows have closed, must not show in
//! those. It is folded apart, under the first instant at which a window may see it, and merged into
//! its pane when the watermark gets there.
//!
//! Sliding windows exist only where records make them, so a straggler may fall in no window yet and
//! still count in one that a later record makes. It is kept until that is known, and is late only
//! if no window has shown it.

use std::collections::BTreeMap;

use brooklet_record::batch::codec::{decode_row, encode_row};
use brooklet_record::batch::{Batch, Row, Stamp};
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::Reader;
use foldhash::fast::RandomState;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::fold::Fold;
use super::merge_tree::{MergeTree, Merges, Part};
use super::{ALL_CLOSED, Added, Arrival, OpenWindows, Summary, Windows};
use crate::Skip;
use crate::operators::{Context, Stop};
use crate::state::space::{Area, Space, StateKey, reserve_sequence};

const MILLISECOND: Span = Span::MILLISECOND;

pub(super) struct Panes {
    space: Space,
    tree: MergeTree,
    /// From a window's start to its last instant.
    reach: Span,
    /// The distance between starts; none for sliding windows.
    every: Option<Span>,
    offset: Span,
}

/// Where a record is folded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pane {
    position: i64,
    /// The last instant of the first window that may see it.
    visible_from: Time,
    is_straggler: bool,
}

impl Panes {
    pub(super) fn new(space: Space, size: Span, every: Option<Span>, offset: Span) -> Panes {
        let reach = if every.is_some() { Span(size.0 - 1) } else { size };
        let mut panes = Panes { space, tree: MergeTree { space, levels: 0 }, reach, every, offset };
        panes.tree.levels = (panes.position(Time(reach.0) + offset) + 1).ilog2();
        panes
    }

    /// Where the size is no multiple of `every`, windows end within a hop, which is then two panes.
    fn position(&self, time: Time) -> i64 {
        let Some(Span(every)) = self.every else { return time.0 };
        let time = time - self.offset;
        match (self.reach.0 + 1) % every {
            0 => time.0.div_euclid(every),
            remainder => {
                2 * time.0.div_euclid(every) + i64::from(time.0.rem_euclid(every) >= remainder)
            }
        }
    }

    /// The last instant of the first window that is open at `clock`.
    fn first_open(&self, clock: Time) -> Time {
        self.every.map_or(clock, |every| {
            (clock - self.offset - self.reach - MILLISECOND).floor(every)
                + self.offset
                + every
                + self.reach
        })
    }

    /// None if every window that could hold the record has closed.
    fn pane_of(&self, arrival: &Arrival<'_>) -> Option<Pane> {
        let visible_from = self.first_open(arrival.time.max(arrival.clock));
        let is_straggler =
            arrival.clock > arrival.time && visible_from > self.first_open(arrival.time);
        (visible_from - self.reach <= arrival.time).then(|| Pane {
            position: self.position(arrival.time),
            visible_from,
            is_straggler,
        })
    }

    fn of_key(&self, area: Area, key: &[u8]) -> StateKey {
        self.space.area(area).key(key)
    }

    fn entry(&self, key: &[u8], pane: Pane) -> StateKey {
        match pane.is_straggler {
            true => self.of_key(Area::Straggler, key).time(pane.visible_from).number(pane.position),
            false => self.tree.panes(key).number(pane.position),
        }
    }

    /// Makes the sliding windows that end at a record and that start just after it, where open.
    fn make_sliding_windows(
        &self,
        arrival: &Arrival<'_>,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        let (windows, after) = (
            self.of_key(Area::SlidingWindow, arrival.key),
            arrival.time + self.reach + MILLISECOND,
        );
        for last in [arrival.time, after].into_iter().filter(|last| *last >= arrival.clock) {
            cx.state.put(&windows.clone().time(last), &[])?;
            open_windows.schedule(arrival.key, last, cx.state)?;
        }
        if open_windows.tracks_changes {
            for (last, _) in
                windows.range(cx.state, arrival.time.max(arrival.clock).0..=after.0, usize::MAX)?
            {
                open_windows.note_change(
                    arrival,
                    Time(last) - self.reach,
                    Time(last),
                    false,
                    cx.state,
                )?;
            }
        }
        Ok(())
    }

    /// Keeps a sliding straggler until a window has shown it, or none can any more.
    fn keep_uncounted(
        &self,
        arrival: &Arrival<'_>,
        mut row: Row<'_>,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        row.stamp.clock = arrival.clock;
        let sequence = reserve_sequence(self.space, cx.state, 1)?;
        let entry = self.of_key(Area::Uncounted, arrival.key).time(arrival.clock).number(sequence);
        cx.state.put(&entry, &encode_row(&row, cx.topics))?;
        Ok(open_windows.schedule(arrival.key, arrival.time + self.reach, cx.state)?)
    }

    fn settle_uncounted(
        &self,
        key: &[u8],
        last: Time,
        is_window: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        let uncounted = self.of_key(Area::Uncounted, key);
        for (visible_from, found) in uncounted.range(cx.state, i64::MIN..=last.0, usize::MAX)? {
            let row = decode_row(&found.value, cx.topics)?;
            if !is_window && row.stamp.time + self.reach > last {
                continue;
            }
            if !is_window {
                cx.late(&row, row.stamp.clock, ALL_CLOSED);
            }
            cx.state.delete(&uncounted.clone().number(visible_from).raw(&found.rest))?;
        }
        Ok(())
    }

    /// Most streams have none, and one look then saves one for each key.
    fn has_stragglers(&self, cx: &mut Context<'_>) -> Result<bool, Stop> {
        Ok(!self.space.area(Area::Straggler).first(cx.state, 1)?.is_empty())
    }

    /// The stragglers of a key that the window open until `last` may see, by position.
    fn stragglers(
        &self,
        key: &[u8],
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<BTreeMap<i64, Vec<Vec<u8>>>, Stop> {
        let mut stragglers: BTreeMap<i64, Vec<Vec<u8>>> = BTreeMap::new();
        for (_, found) in
            self.of_key(Area::Straggler, key).range(cx.state, i64::MIN..=last.0, usize::MAX)?
        {
            stragglers.entry(Reader(&found.rest).sortable()?).or_default().push(found.value);
        }
        Ok(stragglers)
    }

    /// Merges into their panes the stragglers that no open window must be kept from any longer.
    fn absorb_stragglers(
        &self,
        keys: &[Vec<u8>],
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        if !self.has_stragglers(cx)? {
            return Ok(());
        }
        let (mut merges, mut panes) = (Merges::default(), Vec::new());
        for key in keys {
            for (position, stragglers) in self.stragglers(key, last, cx)? {
                let pane = self.tree.panes(key).number(position).get(cx.state)?;
                let parts = pane.into_iter().chain(stragglers.clone()).map(Part::Known).collect();
                panes.extend(merges.of(parts, None).map(|part| (key, position, part, stragglers)));
            }
        }
        let merged = merges.run(cx)?;
        for (key, position, part, stragglers) in &panes {
            match merged.get(part) {
                Ok(pane) => cx.state.put(&self.tree.panes(key).number(*position), pane)?,
                Err(reason) => fail_merge(key, last, Some(&stragglers.concat()), &reason, cx),
            }
            self.tree.invalidate(key, *position, cx.state)?;
            self.of_key(Area::Straggler, key).delete_through(cx.state, last.0)?;
        }
        Ok(())
    }

    /// What the windows of `keys` that are open until `last` hold.
    fn summaries(
        &self,
        keys: &[&[u8]],
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Option<Summary>>, Stop> {
        let start = last - self.reach;
        let range = self.position(start)..=self.position(last);
        let (mut merges, mut wholes) = (Merges::default(), Vec::new());
        let has_stragglers = self.has_stragglers(cx)?;
        for key in keys {
            let mut parts = Vec::with_capacity(2 * self.tree.levels as usize);
            self.tree.cover(key, range.clone(), &mut parts, &mut merges, cx.state)?;
            if has_stragglers {
                let mut stragglers = self.stragglers(key, last, cx)?;
                stragglers.retain(|position, _| range.contains(position));
                parts.extend(stragglers.into_values().flatten().map(Part::Known));
            }
            wholes.push(merges.of(parts, None));
        }
        let merged = merges.run(cx)?;
        let end = if self.every.is_some() { last + MILLISECOND } else { last };
        let summary = |(key, whole): (&&[u8], &Option<Part>)| {
            let accumulator = merged
                .get(whole.as_ref()?)
                .map_err(|reason| fail_merge(key, last, None, &reason, cx))
                .ok()?;
            Some(Summary { start, end, accumulator: Some(accumulator.to_vec()) })
        };
        Ok(keys.iter().zip(&wholes).map(summary).collect())
    }
}

fn fail_merge(key: &[u8], last: Time, lost: Option<&[u8]>, reason: &str, cx: &mut Context<'_>) {
    let row = Row {
        key: Some(key),
        value: lost,
        stamp: Stamp { time: last, ..Stamp::default() },
        ..Row::default()
    };
    cx.fail(
        cx.failures.len(),
        &row,
        format!("merging for the window that is open until {last} failed: {reason}"),
    );
    // Its value is an accumulator, which the step must never take for a record.
    cx.failures.last_mut().into_iter().for_each(|failed| failed.rejected.place = None);
}

impl Windows for Panes {
    fn add(
        &self,
        arrivals: &[Arrival<'_>],
        input: &Batch,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Added, Stop> {
        let mut fold = Fold::new(arrivals.len(), cx);
        let mut groups: HashMap<(&[u8], Pane), u32, RandomState> = HashMap::default();
        let mut taken = Vec::with_capacity(arrivals.len());
        for arrival in arrivals {
            if fold.is_full() {
                break;
            }
            let pane = self.pane_of(arrival);
            taken.push((arrival, pane));
            let Some(pane) = pane else { continue };
            let group = match groups.entry((arrival.key, pane)) {
                Entry::Occupied(group) => *group.get(),
                Entry::Vacant(group) => *group.insert(fold.open(
                    pane,
                    cx.state.get(&self.entry(arrival.key, pane))?,
                    arrival,
                )),
            };
            fold.add(group, arrival);
        }
        let folded = fold.run(input, None, cx)?;
        cx.skip(Skip::NoValue, folded.skipped.len());
        for (group, accumulator) in fold.groups.iter().zip(folded.accumulators.iter()) {
            let (key, pane, Some(accumulator)) = (group.cause.key, group.place, accumulator) else {
                continue;
            };
            cx.state.put(&self.entry(key, pane), accumulator)?;
            if group.is_new && self.every.is_some() {
                open_windows.schedule(key, pane.visible_from, cx.state)?;
            }
            // Only updates look at, and so cache, panes that can still change.
            if open_windows.tracks_changes {
                self.tree.invalidate(key, pane.position, cx.state)?;
            }
        }
        let mut failures = folded.failures.into_iter().peekable();
        for (arrival, pane) in &taken {
            if let Some(failure) =
                failures.next_if(|failure| failure.index as usize == arrival.index)
            {
                cx.fail(arrival.index, &input.row(arrival.index), failure.message);
                continue;
            }
            if self.every.is_none() {
                self.make_sliding_windows(arrival, open_windows, cx)?;
            }
            match pane {
                None => cx.late(&input.row(arrival.index), arrival.clock, ALL_CLOSED),
                Some(pane) if pane.is_straggler && self.every.is_none() => {
                    self.keep_uncounted(arrival, input.row(arrival.index), open_windows, cx)?;
                }
                Some(_) => {}
            }
        }
        Ok(Added::UpTo(arrivals.get(taken.len()).map(|arrival| arrival.index)))
    }

    fn close(
        &self,
        keys: &[Vec<u8>],
        last: Time,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Option<Summary>>, Stop> {
        self.absorb_stragglers(keys, last, cx)?;
        let sliding_window = |key: &[u8]| self.of_key(Area::SlidingWindow, key).time(last);
        let mut are_windows = Vec::new();
        for key in keys {
            are_windows.push(self.every.is_some() || cx.state.get(&sliding_window(key))?.is_some());
        }
        let with_window: Vec<&[u8]> =
            keys.iter().zip(&are_windows).filter(|(_, is)| **is).map(|(key, _)| &key[..]).collect();
        let mut summaries = self.summaries(&with_window, last, cx)?.into_iter();

        let next = last + self.every.unwrap_or(MILLISECOND);
        for (key, is_window) in keys.iter().zip(&are_windows) {
            self.tree.evict_before(key, self.position(next - self.reach), cx.state)?;
            if self.every.is_none() {
                cx.state.delete(&sliding_window(key))?;
                open_windows.settle_change(key, last - self.reach, last, cx.state)?;
                self.settle_uncounted(key, last, *is_window, cx)?;
            } else if self
                .tree
                .panes(key)
                .first_time(cx.state)?
                .is_some_and(|first| first.0 <= self.position(next))
            {
                open_windows.schedule(key, next, cx.state)?;
            }
        }
        Ok(are_windows
            .into_iter()
            .map(|is_window| is_window.then(|| summaries.next()).flatten().flatten())
            .collect())
    }

    fn current(
        &self,
        key: &[u8],
        _: Time,
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<Summary>, Stop> {
        Ok(self.summaries(&[key], last, cx)?.pop().flatten())
    }
}
