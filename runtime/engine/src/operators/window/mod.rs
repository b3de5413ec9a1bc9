//! Aggregates, with every kind of window or none.
//!
//! This file has what the kinds share: which clock a record is judged by, and the order in which
//! windows close. A window is named by its key and the *last* instant at which it is open; it
//! closes when the watermark, or its key's clock, has passed that. What comes out are accumulators,
//! which the next node turns into results.

mod arrival;
mod distinct;
mod fixed;
mod fold;
mod kind;
mod merge_tree;
mod open_windows;
mod panes;
mod session;

use std::collections::BTreeMap;

use brooklet_plan::Aggregation;
use brooklet_plan::definition::Window;
use brooklet_record::batch::{Batch, Row, Stamp, WindowStamp};
use brooklet_record::time::{Span, Time};
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use self::arrival::{ALL_CLOSED, Added, Arrival, Summary};
use self::distinct::Distinct;
use self::kind::Windows;
use self::open_windows::OpenWindows;
use super::partial::Partials;
use super::{Context, Operator, Stop};
use crate::state::space::Space;
use crate::{Progress, Skip};

pub(super) use self::distinct::Touched;
pub(crate) use self::open_windows::change_entry;

const NO_TIME: &str = "its time is missing or impossible, so it falls in no window";

/// From the year 1 until 9998, so that even a year has an end that can be written.
const CALENDAR_YEARS: std::ops::Range<i64> = -62_135_596_800_000..253_339_228_800_000;

/// Arithmetic saturates at such a time, so its windows would never end.
#[inline]
pub(super) fn falls_in_none(window: Window, time: Time) -> bool {
    match window {
        Window::Calendar { .. } => !CALENDAR_YEARS.contains(&time.0),
        _ => time.0.unsigned_abs() > 1 << 60,
    }
}

pub(super) struct Aggregate {
    windows: Box<dyn Windows>,
    window: Option<Window>,
    key_grace: Option<Span>,
    open_windows: OpenWindows,
    /// Cleared even if its function keeps none, for an earlier revision's may have.
    distinct: Distinct,
    /// With no window: the watermark of the first change that has not been given yet. Later steps
    /// may depend on time, so the outgoing watermark waits here.
    owed_since: Option<Time>,
}

impl Aggregate {
    pub(super) fn new(space: Space, aggregation: Aggregation, expires: bool) -> Aggregate {
        let Aggregation { window, uses_panes, key_grace, .. } = aggregation;
        let distinct = Distinct { space, counts_repeats: aggregation.over_table };
        let is_by_time = aggregation.keeps_windows_by_time();
        let windows: Box<dyn Windows> = match window {
            Some(Window::Hopping { size, every, offset }) if uses_panes => {
                Box::new(panes::Panes::new(space, size, Some(every), offset))
            }
            Some(Window::Sliding { size }) => {
                Box::new(panes::Panes::new(space, size, None, Span::ZERO))
            }
            Some(Window::Session { gap }) => Box::new(session::Sessions { space, gap }),
            window => {
                let distinct = aggregation.keeps_values_apart.then_some(distinct);
                Box::new(fixed::Fixed { space, window, is_by_time, distinct })
            }
        };
        let open_windows = OpenWindows::new(space, &aggregation, expires);
        // Changes may have been restored along with the state.
        Aggregate {
            windows,
            window,
            key_grace,
            open_windows,
            distinct,
            owed_since: window.is_none().then_some(Time::NONE),
        }
    }

    fn arrivals<'a>(
        &self,
        input: &'a Batch,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Arrival<'a>>, Stop> {
        let arrival = |(index, stamp): (usize, &Stamp)| Arrival {
            index,
            key: input.keys.get(index).unwrap_or_default(),
            time: stamp.time,
            clock: stamp.clock,
            watermark: stamp.watermark,
        };
        let mut arrivals: Vec<_> = input.stamps.iter().enumerate().map(arrival).collect();
        if let Some(grace) = self.key_grace {
            let mut clocks: HashMap<&[u8], Time, RandomState> = HashMap::default();
            for arrival in &mut arrivals {
                let before = match clocks.get(arrival.key) {
                    Some(clock) => *clock,
                    None => self.open_windows.key_clock(arrival.key, cx.state)?,
                };
                arrival.clock = before.max(input.stamps[arrival.index].proven_time() - grace);
                arrival.watermark = arrival.clock;
                clocks.insert(arrival.key, arrival.clock);
            }
        }
        Ok(arrivals)
    }

    fn give(
        &self,
        key: &[u8],
        summary: Summary,
        is_final: bool,
        mut stamp: Stamp,
        cx: &mut Context<'_>,
    ) {
        let earliest_record = match self.window {
            None => Time::END,
            Some(Window::Session { gap }) => summary.start - gap,
            Some(_) => summary.start,
        };
        if earliest_record <= cx.missed_through {
            return cx.skip(Skip::BeforeStep, is_final.into());
        }
        stamp.window =
            self.window.map(|_| WindowStamp { start: summary.start, end: summary.end, is_final });
        stamp.is_session = matches!(self.window, Some(Window::Session { .. }));
        cx.given.push(Row {
            key: Some(key),
            value: summary.accumulator.as_deref(),
            stamp,
            ..Row::default()
        });
    }

    fn close(
        &self,
        keys: &[Vec<u8>],
        last: Time,
        watermark: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        let summaries = self.windows.close(keys, last, &self.open_windows, cx)?;
        // Results by a key's own clock say nothing about how far the whole stream has come.
        let watermark = if self.key_grace.is_some() { Time::NONE } else { watermark };
        for (key, summary) in keys.iter().zip(summaries) {
            self.open_windows.unschedule(key, last, cx.state)?;
            if let Some(summary) = summary {
                self.open_windows.settle_change(key, summary.start, last, cx.state)?;
                self.give(key, summary, true, Stamp::released(last, watermark), cx);
            }
        }
        Ok(())
    }

    /// All at once, as a later revision's `ttl` could let the key live on with some of them.
    fn clear_values(&self, key: &[u8], last: Time, cx: &mut Context<'_>) -> Result<(), Stop> {
        while self.distinct.clear(&[key.to_vec()], last, cx.state)? > 0 {}
        Ok(())
    }

    fn give_update(
        &self,
        change: open_windows::Change,
        watermark: Time,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        // An earlier revision may have noted changes, where this one gives only final results.
        let summary = match self.open_windows.tracks_changes {
            true => self.windows.current(&change.key, change.start, change.last, cx)?,
            false => None,
        };
        self.open_windows.drop_change(&change, cx.state)?;
        if let Some(summary) = summary {
            let watermark = self.owed_since.unwrap_or(watermark);
            let stamp =
                Stamp { time: change.time, clock: change.clock, watermark, ..Stamp::default() };
            self.give(&change.key, summary, false, stamp, cx);
        }
        Ok(())
    }
}

impl Operator for Aggregate {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let all = self.arrivals(input, cx)?;
        let has_no_window =
            |it: &&Arrival<'_>| self.window.is_some_and(|window| falls_in_none(window, it.time));
        let timeless = all.iter().filter(has_no_window);
        let mut failed: BTreeMap<usize, String> =
            timeless.map(|arrival| (arrival.index, NO_TIME.into())).collect();
        let mut remaining = std::borrow::Cow::Borrowed(&all[..]);
        if !failed.is_empty() {
            remaining.to_mut().retain(|arrival| !failed.contains_key(&arrival.index));
        }
        let handled = loop {
            match self.windows.add(&remaining, input, &self.open_windows, cx)? {
                Added::UpTo(row) => break row.unwrap_or(input.len()),
                Added::Spoiled(failures) => {
                    failed.extend(
                        failures
                            .into_iter()
                            .map(|failure| (failure.index as usize, failure.message)),
                    );
                    remaining.to_mut().retain(|arrival| !failed.contains_key(&arrival.index));
                }
            }
        };
        for (index, reason) in failed.into_iter().take_while(|(index, _)| *index < handled) {
            cx.fail(index, &input.row(index), reason);
        }
        if !input.partners.data().is_empty() {
            let partials = Partials::of(&cx.node.step);
            let partials = input.partners.iter().take(handled).filter_map(|it| partials.read(it));
            cx.tally.received += partials.map(|it| u64::from(it.records) - 1).sum::<u64>();
        }
        if self.key_grace.is_some() {
            let clocks: BTreeMap<_, _> =
                all[..handled].iter().map(|arrival| (arrival.key, arrival.clock)).collect();
            for (key, clock) in clocks {
                self.open_windows.move_key_clock(key, clock, cx.state)?;
            }
        }
        if self.window.is_none() {
            self.owed_since.get_or_insert(input.stamps[0].watermark);
        }
        Ok(handled)
    }

    fn advance(
        &mut self,
        Progress { watermark, .. }: Progress,
        cx: &mut Context<'_>,
    ) -> Result<usize, Stop> {
        if watermark == Time::END && self.open_windows.release_all(cx.state)? {
            return Ok(1);
        }
        let mut done = 0;
        while done < cx.limit && !cx.is_full() && (done == 0 || !(cx.interrupted)()) {
            let Some((last, keys)) =
                self.open_windows.due(watermark, (cx.limit - done).min(128), cx.state)?
            else {
                break;
            };
            // A window may have millions, so they go first, a piece at a time.
            done += match self.distinct.clear(&keys, last, cx.state)? {
                0 => self.close(&keys, last, watermark, cx).map(|()| keys.len())?,
                cleared => cleared,
            };
        }
        if done > 0 {
            return Ok(done);
        }
        let gives_updates = cx.wants_updates || watermark == Time::END;
        let changes = self
            .open_windows
            .changes(if gives_updates { cx.limit.min(128) } else { 1 }, cx.state)?;
        if changes.is_empty() {
            self.owed_since = None;
        }
        for change in changes.into_iter().filter(|_| gives_updates) {
            self.give_update(change, watermark, cx)?;
            done += 1;
            // Only a window's update may have to be merged.
            if self.window.is_some() && (cx.interrupted)() {
                break;
            }
        }
        Ok(done)
    }

    fn outgoing(&self, incoming: Progress, _: &Context<'_>) -> Progress {
        self.owed_since.map_or(incoming, |watermark| Progress { watermark, idle: false })
    }

    fn forget(&mut self, key: &[u8], watermark: Time, cx: &mut Context<'_>) -> Result<bool, Stop> {
        if let Some(last) = self.open_windows.earliest_of(key, cx.state)? {
            self.clear_values(key, last, cx)?;
            self.close(&[key.to_vec()], last, watermark, cx)?;
            return Ok(false);
        }
        if self.window.is_none() {
            if let Some(change) = self.open_windows.change(key, Time::NONE, Time::END, cx.state)? {
                self.give_update(change, watermark, cx)?;
            }
            self.clear_values(key, Time::END, cx)?;
            self.windows.close(&[key.to_vec()], Time::END, &self.open_windows, cx)?;
        }
        self.open_windows.forget_key_clock(key, cx.state)?;
        Ok(true)
    }
}
