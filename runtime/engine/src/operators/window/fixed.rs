//! Windows with one accumulator each: tumbling, hopping without panes, and no window at all.

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::fold::Fold;
use super::{ALL_CLOSED, Added, Arrival, Ledger, Summary, Windows};
use crate::batch::Batch;
use crate::operators::{Context, Stop};
use crate::state::space::{Area, Space, StateKey};
use crate::time::{Span, Time};

pub(super) struct Fixed {
    pub(super) space: Space,
    /// The windows' size and the distance between their starts. None is one window for all time.
    pub(super) grid: Option<(Span, Span)>,
}

impl Fixed {
    fn entry(&self, key: &[u8], last: Time) -> StateKey {
        self.space.area(Area::Accumulator).key(key).time(last)
    }

    fn start(&self, last: Time) -> Time {
        self.grid.map_or(Time::NONE, |(size, _)| last + Span::MILLISECOND - size)
    }

    /// The last instants of the open windows that a record falls in, latest first.
    #[inline]
    fn open_windows(&self, arrival: &Arrival<'_>) -> impl Iterator<Item = Time> + use<> {
        let (latest, every) = match self.grid {
            Some((size, every)) => {
                (arrival.time.floor(every) + size - Span::MILLISECOND, Some(every))
            }
            None => (Time::END, None),
        };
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
        ledger: &Ledger,
        cx: &mut Context<'_>,
    ) -> Result<Added, Stop> {
        let mut fold = Fold::new(arrivals.len(), cx);
        let mut groups: HashMap<(&[u8], Time), u32, RandomState> =
            HashMap::with_capacity_and_hasher(arrivals.len().min(1024), RandomState::default());
        let (mut late, mut stopped_at) = (Vec::new(), None);
        for arrival in arrivals {
            if fold.is_full() {
                stopped_at = Some(arrival.index);
                break;
            }
            let mut counted = false;
            for last in self.open_windows(arrival) {
                let group = match groups.entry((arrival.key, last)) {
                    Entry::Occupied(group) => *group.get(),
                    Entry::Vacant(group) => {
                        let entry = self.entry(arrival.key, last);
                        let stored = cx.state.get(&entry)?;
                        *group.insert(fold.open((entry, last), stored, arrival))
                    }
                };
                fold.add(group, arrival);
                counted = true;
            }
            if !counted {
                late.push(arrival);
            }
        }
        let folded = fold.run(input, cx)?;
        // A record that fails in one of its windows must count in none.
        if !folded.failures.is_empty() && self.grid.is_some_and(|(size, every)| size > every) {
            return Ok(Added::Spoiled(folded.failures));
        }
        for (group, accumulator) in fold.groups.iter().zip(folded.accumulators.iter()) {
            let ((entry, last), Some(accumulator)) = (&group.place, accumulator) else { continue };
            cx.state.put(entry, accumulator)?;
            if group.is_new && self.grid.is_some() {
                ledger.schedule(group.cause.key, *last, cx.state)?;
            }
            ledger.note_change(group.cause, self.start(*last), *last, group.is_new, cx.state)?;
        }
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
        _: &Ledger,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Option<Summary>>, Stop> {
        let close = |key: &Vec<u8>| {
            let summary = self.current(key, self.start(last), last, cx)?;
            cx.state.delete(&self.entry(key, last))?;
            Ok(summary)
        };
        keys.iter().map(close).collect()
    }

    fn current(
        &self,
        key: &[u8],
        start: Time,
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<Summary>, Stop> {
        let accumulator = self.entry(key, last).get(cx.state)?;
        Ok(accumulator.is_some().then(|| Summary {
            start,
            end: last + Span::MILLISECOND,
            accumulator,
        }))
    }
}
