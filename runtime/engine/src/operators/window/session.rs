//! Sessions: runs of records that are at most a gap apart.
//!
//! With a gap of 5 s, records at 0 s and 8 s are two sessions, and one at 4 s makes them one. A
//! session is stored under its end, with its start before its accumulator.

use std::collections::BTreeMap;

use brooklet_record::batch::Batch;
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Reader, sortable};

use super::fold::Fold;
use super::{ALL_CLOSED, Added, Arrival, OpenWindows, Summary, Windows};
use crate::Skip;
use crate::function::Failure;
use crate::operators::{Context, Stop};
use crate::state::space::{Area, Space, StateKey};

pub(super) struct Sessions {
    pub(super) space: Space,
    pub(super) gap: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Bounds {
    start: Time,
    end: Time,
}

/// A session near this batch's records, and its group if the batch has added to it.
#[derive(Clone, Copy)]
struct Nearby {
    start: Time,
    group: Option<u32>,
}

/// A session that this batch adds to, and the stored ones that it takes the place of.
struct Growing {
    bounds: Bounds,
    replaces: Vec<Bounds>,
}

impl Sessions {
    fn of_key(&self, key: &[u8]) -> StateKey {
        self.space.area(Area::Accumulator).key(key)
    }

    fn stored(
        &self,
        key: &[u8],
        end: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<(Time, Vec<u8>)>, Stop> {
        let Some(mut value) = cx.state.get(&self.of_key(key).time(end))?.map(Reader) else {
            return Ok(None);
        };
        Ok(Some((value.sortable_time()?, value.0.to_vec())))
    }

    /// For each key, by their ends, the stored sessions that its records could reach.
    fn nearby<'a>(
        &self,
        arrivals: &[Arrival<'a>],
        cx: &mut Context<'_>,
    ) -> Result<BTreeMap<&'a [u8], BTreeMap<Time, Nearby>>, Stop> {
        let mut reach: BTreeMap<&[u8], (Time, Time)> = BTreeMap::new();
        for Arrival { key, time, .. } in arrivals {
            let (first, last) = reach.entry(key).or_insert((*time, *time));
            (*first, *last) = (*time.min(first), *time.max(last));
        }
        let load = |(key, (first, last)): (&'a [u8], (Time, Time))| {
            let mut sessions = BTreeMap::new();
            self.of_key(key).scan(
                cx.state,
                &sortable((first - self.gap).0),
                |mut rest, value| {
                    let start = Reader(value).sortable_time()?;
                    sessions.insert(rest.sortable_time()?, Nearby { start, group: None });
                    Ok(start <= last + self.gap)
                },
            )?;
            Ok((key, sessions))
        };
        reach.into_iter().map(load).collect()
    }

    /// The accumulator of the stored sessions that a record joins, none, one or two.
    fn joined(
        &self,
        key: &[u8],
        sessions: &[Bounds],
        cx: &mut Context<'_>,
    ) -> Result<Result<Option<Vec<u8>>, String>, Stop> {
        let mut accumulators = Vec::new();
        for session in sessions {
            accumulators
                .extend(self.stored(key, session.end, cx)?.map(|(_, accumulator)| accumulator));
        }
        if accumulators.len() < 2 {
            return Ok(Ok(accumulators.pop()));
        }
        Ok(cx.merge(&[accumulators.iter().map(Vec::as_slice).collect()])?.pop().transpose())
    }
}

impl Windows for Sessions {
    fn add(
        &self,
        arrivals: &[Arrival<'_>],
        input: &Batch,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Added, Stop> {
        let mut nearby = self.nearby(arrivals, cx)?;
        let mut fold: Fold<'_, Growing> = Fold::new(arrivals.len(), cx);
        let (mut late, mut stopped_at) = (Vec::new(), None);
        for arrival in arrivals {
            let sessions = nearby.entry(arrival.key).or_default();
            let open = sessions.range(arrival.time.max(arrival.watermark) - self.gap..);
            let reached: Vec<_> =
                open.take_while(|(_, session)| session.start <= arrival.time + self.gap).collect();
            let joins: Vec<_> = reached
                .iter()
                .map(|(end, session)| Bounds { start: session.start, end: **end })
                .collect();
            let group = reached.iter().find_map(|(_, session)| session.group);
            // Sessions merge with all that came before folded in, however the records were batched.
            if fold.is_full() || (joins.len() > 1 && group.is_some()) {
                stopped_at = Some(arrival.index);
                break;
            }
            let bounds = Bounds {
                start: joins.first().map_or(arrival.time, |first| first.start.min(arrival.time)),
                end: joins.last().map_or(arrival.time, |last| last.end.max(arrival.time)),
            };
            if bounds.end + self.gap < arrival.clock {
                late.push(arrival);
                continue;
            }
            let group = match group {
                Some(group) => group,
                None => match self.joined(arrival.key, &joins, cx)? {
                    Ok(accumulator) => fold.open(
                        Growing { bounds, replaces: joins.clone() },
                        accumulator.as_deref(),
                        arrival,
                    ),
                    Err(message) => {
                        return Ok(Added::Spoiled(vec![Failure {
                            index: arrival.index as u32,
                            message,
                        }]));
                    }
                },
            };
            fold.add(group, arrival);
            fold.groups[group as usize].place.bounds = bounds;
            for joined in &joins {
                sessions.remove(&joined.end);
            }
            sessions.insert(bounds.end, Nearby { start: bounds.start, group: Some(group) });
        }
        let folded = fold.run(input, None, cx)?;
        // A record that fails must not stretch or join sessions.
        if !folded.failures.is_empty() {
            return Ok(Added::Spoiled(folded.failures));
        }
        cx.skip(Skip::NoValue, folded.skipped.len());
        for (group, accumulator) in fold.groups.iter().zip(folded.accumulators.iter()) {
            let (Growing { bounds, replaces }, key) = (&group.place, group.cause.key);
            let Some(accumulator) = accumulator else { continue };
            for old in replaces.iter().filter(|old| *old != bounds) {
                cx.state.delete(&self.of_key(key).time(old.end))?;
                open_windows.unschedule(key, old.end + self.gap, cx.state)?;
                open_windows.note_removal(group.cause, old.start, old.end + self.gap, cx.state)?;
            }
            cx.state.put(
                &self.of_key(key).time(bounds.end),
                &[&sortable(bounds.start.0), accumulator].concat(),
            )?;
            open_windows.schedule(key, bounds.end + self.gap, cx.state)?;
            open_windows.note_change(
                group.cause,
                bounds.start,
                bounds.end + self.gap,
                !replaces.contains(bounds),
                cx.state,
            )?;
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
        let end = last - self.gap;
        let close = |key: &Vec<u8>| {
            let stored = self.stored(key, end, cx)?;
            cx.state.delete(&self.of_key(key).time(end))?;
            Ok(stored.map(|(start, accumulator)| Summary {
                start,
                end,
                accumulator: Some(accumulator),
            }))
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
        let end = last - self.gap;
        let stored = self.stored(key, end, cx)?.filter(|(stored_start, _)| *stored_start == start);
        Ok(Some(Summary { start, end, accumulator: stored.map(|(_, accumulator)| accumulator) }))
    }
}
