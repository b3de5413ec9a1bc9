//! Windows with one accumulator each: tumbling, calendar, hopping without panes, and no window at all.

use std::ops::Range;

use brooklet_plan::definition::Window;
use brooklet_record::batch::Batch;
use brooklet_record::time::{Span, Time};
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::distinct::{Distinct, Touched};
use super::fold::{Fold, LOOK_AHEAD};
use super::{ALL_CLOSED, Added, Arrival, OpenWindows, Summary, Windows};
use crate::Skip;
use crate::operators::schedule::Schedule;
use crate::operators::{Context, Stop};
use crate::state::space::{Area, Space, StateKey};

pub(super) struct Fixed {
    pub(super) space: Space,
    /// None is one window for all time.
    pub(super) window: Option<Window>,
    pub(super) is_by_time: bool,
    /// Where its function keeps distinct values apart.
    pub(super) distinct: Option<Distinct>,
}

impl Fixed {
    fn entry(&self, key: &[u8], last: Time) -> StateKey {
        match self.is_by_time {
            true => Schedule { space: self.space, area: Area::Window }.entry(key, last),
            false => self.space.area(Area::Accumulator).key(key).time(last),
        }
    }

    /// The distance between the starts of windows that overlap.
    fn hop(&self) -> Option<Span> {
        match self.window {
            Some(Window::Hopping { size, every, .. }) if size > every => Some(every),
            _ => None,
        }
    }

    fn start(&self, last: Time) -> Time {
        match self.window {
            Some(Window::Tumbling { size, .. } | Window::Hopping { size, .. }) => {
                last + Span::MILLISECOND - size
            }
            window => window.and_then(|it| it.latest_at(last)).map_or(Time::NONE, |it| it.start),
        }
    }

    /// The last instants of the open windows that a record falls in, latest first. `known` is the
    /// latest window of the record before, which saves most records a division or a calendar.
    #[inline(always)]
    fn open_windows(
        &self,
        arrival: &Arrival<'_>,
        known: &mut Range<Time>,
    ) -> impl Iterator<Item = Time> + use<> {
        let every = self.hop();
        if let Some(window) = self.window
            && !(known.start..every.map_or(known.end, |every| known.start + every))
                .contains(&arrival.time)
        {
            *known = window.latest_at(arrival.time).unwrap_or_default();
        }
        let latest = if self.window.is_some() { known.end - Span::MILLISECOND } else { Time::END };
        let earliest = arrival.time.max(arrival.clock);
        std::iter::successors(Some(latest), move |last| Some(*last - every?))
            .take_while(move |last| *last >= earliest)
    }
}

impl Windows for Fixed {
    fn add(
        &self,
        arrivals: &[Arrival<'_>],
        input: &Batch,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Added, Stop> {
        let mut fold = Fold::new(arrivals.len(), cx);
        let mut groups: HashMap<(&[u8], Time), u32, RandomState> =
            HashMap::with_capacity_and_hasher(arrivals.len(), RandomState::default());
        let (mut late, mut stopped_at, mut known) = (Vec::new(), None, Range::default());
        for arrival in arrivals {
            if fold.is_full() {
                stopped_at = Some(arrival.index);
                break;
            }
            let mut counted = false;
            for last in self.open_windows(arrival, &mut known) {
                let open = || fold.open_stored((self.entry(arrival.key, last), last), arrival);
                let group = *groups.entry((arrival.key, last)).or_insert_with(open);
                fold.add(group, arrival);
                counted = true;
            }
            if !counted {
                late.push(arrival);
            }
        }
        if let Some(row) = fold.load(|(entry, _)| entry, cx.state)? {
            let fitting = &arrivals[..arrivals.partition_point(|arrival| arrival.index < row)];
            return Ok(match self.add(fitting, input, open_windows, cx)? {
                Added::UpTo(None) => Added::UpTo(Some(row)),
                added => added,
            });
        }
        let window_of = |group: usize| (fold.groups[group].cause.key, fold.groups[group].place.1);
        let values = self.distinct.map(|distinct| Touched::new(distinct, &window_of));
        let folded = fold.run(input, values, cx)?;
        // A record that fails in one of its windows must count in none.
        if !folded.failures.is_empty() && self.hop().is_some() {
            return Ok(Added::Spoiled(folded.failures));
        }
        cx.skip(Skip::NoValue, folded.skipped.len());
        // A key that has had nothing to add has no row, and so none to delete.
        let untouched =
            fold.untouched_groups(if self.window.is_none() { &folded.skipped } else { &[] });
        let mut accumulators = (folded.accumulators.iter().zip(untouched))
            .map(|(accumulator, is_untouched)| accumulator.filter(|_| !is_untouched));
        let mut bounds = (Time::NONE, Time::NONE);
        for block in fold.groups.chunks(LOOK_AHEAD) {
            // The call has pushed them out of the processor's cache again.
            cx.state.anticipate(&block.iter().map(|group| &*group.place.0).collect::<Vec<_>>());
            for (group, accumulator) in block.iter().zip(&mut accumulators) {
                let ((entry, last), Some(accumulator)) = (&group.place, accumulator) else {
                    continue;
                };
                cx.state.put(entry, accumulator)?;
                if group.is_new && self.window.is_some() {
                    open_windows.schedule(group.cause.key, *last, cx.state)?;
                }
                if bounds.1 != *last {
                    bounds = (self.start(*last), *last);
                }
                open_windows.note_change(group.cause, bounds.0, *last, group.is_new, cx.state)?;
            }
        }
        drop(accumulators);
        for failure in folded.failures {
            cx.fail(failure.index as usize, &input.row(failure.index as usize), failure.message);
        }
        late.into_iter()
            .for_each(|arrival| cx.late(&input.row(arrival.index), arrival.clock, ALL_CLOSED));
        Ok(Added::UpTo(stopped_at))
    }

    fn close(
        &self,
        keys: &[Vec<u8>],
        last: Time,
        _: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Option<Summary>>, Stop> {
        let entries: Vec<_> = keys.iter().map(|key| self.entry(key, last)).collect();
        cx.state.anticipate(&entries.iter().map(|entry| &**entry).collect::<Vec<_>>());
        let start = self.start(last);
        let close = |entry: &StateKey| {
            let summary = summarise(entry, start, last, cx)?;
            cx.state.delete(entry)?;
            Ok(summary)
        };
        entries.iter().map(close).collect()
    }

    fn current(
        &self,
        key: &[u8],
        start: Time,
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<Summary>, Stop> {
        summarise(&self.entry(key, last), start, last, cx)
    }
}

fn summarise(
    entry: &StateKey,
    start: Time,
    last: Time,
    cx: &mut Context<'_>,
) -> Result<Option<Summary>, Stop> {
    let accumulator = entry.get(cx.state)?;
    Ok(accumulator.is_some().then(|| Summary { start, end: last + Span::MILLISECOND, accumulator }))
}
