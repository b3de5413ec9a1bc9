//! Runs a process function: records and timers, one key's state at a time.
//!
//! A call holds many events, and an early one may set or cancel a timer that should have come
//! before a later one. Calls have no side effects, so the call is then made again without the
//! events from that point on.

use std::collections::BTreeMap;

use brooklet_record::batch::{Batch, Column, Row, Stamp};
use brooklet_record::limits::TIMERS_PER_KEY;
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Reader, Write};
use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::{Context, Operator, Stop};
use crate::Progress;
use crate::function::{Crash, Event, Processed, TimerKind};
use crate::state::space::{Area, Space, StateKey};

type Timer = (TimerKind, Time);

pub(super) struct Process {
    space: Space,
    /// Keys can be forgotten, so timers are indexed by key as well.
    expires: bool,
    next_wall_timer: Option<Time>,
    /// The input has ended: timers that were set by then fire, and set no more.
    ended: bool,
}

/// The keys of one call, by slot.
#[derive(Default)]
struct Keys<'a> {
    keys: Vec<&'a [u8]>,
    states: Column,
    timer_counts: Vec<u32>,
}

impl Process {
    pub(super) fn new(space: Space, expires: bool) -> Process {
        Process { space, expires, next_wall_timer: None, ended: false }
    }

    fn timers(&self, kind: TimerKind) -> StateKey {
        self.space.area(Area::TimerByTime).raw(&[kind as u8])
    }

    fn state_key(&self, key: &[u8]) -> StateKey {
        self.space.area(Area::ProcessState).raw(key)
    }

    fn set_timer(
        &self,
        key: &[u8],
        (kind, time): Timer,
        set: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Stop> {
        let by_key = self
            .expires
            .then(|| self.space.area(Area::TimerByKey).key(key).raw(&[kind as u8]).time(time));
        for entry in by_key.into_iter().chain([self.timers(kind).time(time).raw(key)]) {
            if set { cx.state.put(&entry, &[])? } else { cx.state.delete(&entry)? }
        }
        Ok(())
    }

    /// Loads the state of each row's key, for as many rows as fit in one call.
    fn load<'a>(
        &self,
        batch: &'a Batch,
        timers: &[Timer],
        cx: &mut Context<'_>,
    ) -> Result<(Keys<'a>, Vec<Event>), Stop> {
        let mut slots: HashMap<&[u8], u32, RandomState> = HashMap::default();
        let (mut keys, mut events) = (Keys::default(), Vec::new());
        for (index, key) in batch.keys.iter().map(Option::unwrap_or_default).enumerate() {
            if keys.states.data().len() > cx.call_bytes() {
                break;
            }
            let slot = *slots.entry(key).or_insert(keys.keys.len() as u32);
            if slot as usize == keys.keys.len() {
                let mut stored = Reader(cx.state.get(&self.state_key(key))?.unwrap_or(&[0, 0]));
                keys.timer_counts.push(stored.number()?);
                keys.states.push(stored.bytes()?);
                keys.keys.push(key);
            }
            events.push(Event { slot, timer: timers.get(index).copied() });
        }
        Ok((keys, events))
    }

    /// Handles the first rows of `batch`, which are the firings of `timers` or else records.
    fn handle(&self, batch: &Batch, timers: &[Timer], cx: &mut Context<'_>) -> Result<usize, Stop> {
        let prefix = |rows: usize| batch.rows().take(rows).collect::<Batch>();
        let (mut keys, events) = self.load(batch, timers, cx)?;
        if events.len() < batch.len() {
            return self.handle(&prefix(events.len()), timers, cx);
        }
        let mut reply = cx.process(&keys.states, batch, &events)?;
        if let Ok(reply) = &mut reply {
            if self.ended {
                reply.timers.retain(|change| !change.set);
            }
            if let Some(rows) = first_overtaken(batch, &events, reply) {
                return self.handle(&prefix(rows), timers, cx);
            }
        }
        let mut timer_changes = BTreeMap::new();
        if let Ok(processed) = &reply {
            match self.net_timer_changes(batch, &events, processed, &mut keys, cx)? {
                Ok(changes) => timer_changes = changes,
                Err(reason) => reply = Err(cx.blame(Crash::new(reason))?),
            }
        }
        let reply = match reply {
            Ok(reply) => reply,
            Err(reason) => {
                // A timer that fails is spent, or it would fire for ever.
                cx.fail(0, &batch.row(0), reason);
                let unchanged = Processed { states: keys.states.clone(), ..Processed::default() };
                timer_changes = self
                    .net_timer_changes(batch, &events, &unchanged, &mut keys, cx)?
                    .unwrap_or_default();
                unchanged
            }
        };
        for ((slot, timer), set) in timer_changes {
            self.set_timer(keys.keys[slot as usize], timer, set, cx)?;
        }
        for ((key, count), state) in
            keys.keys.iter().zip(keys.timer_counts).zip(reply.states.iter())
        {
            let mut stored = Vec::new();
            stored.unsigned(count.into());
            stored.bytes(state);
            match (count, state) {
                (0, None) => cx.state.delete(&self.state_key(key))?,
                _ => cx.state.put(&self.state_key(key), &stored)?,
            }
        }
        for index in 0..reply.outputs.parents.len() {
            let mut row = reply.outputs.row(index, batch);
            (row.stamp.window, row.stamp.is_superseded) = (None, false);
            cx.given.push(row);
        }
        for failure in reply.outputs.failures {
            let row = batch.row(failure.index as usize);
            match reply.late.binary_search(&failure.index) {
                Ok(_) => cx.late(&row, row.stamp.clock, &failure.message),
                Err(_) => cx.fail(failure.index as usize, &row, failure.message),
            }
        }
        Ok(batch.len())
    }

    /// Which timers are set and which are gone after a call; or why the call is refused. Only if
    /// it is not are the keys' timer counts updated.
    #[expect(clippy::type_complexity)]
    fn net_timer_changes(
        &self,
        batch: &Batch,
        events: &[Event],
        reply: &Processed,
        keys: &mut Keys<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Result<BTreeMap<(u32, Timer), bool>, String>, Stop> {
        let mut net: BTreeMap<_, _> =
            events.iter().filter_map(|event| Some(((event.slot, event.timer?), false))).collect();
        for change in &reply.timers {
            let (event, stamp) = (events[change.row as usize], batch.stamps[change.row as usize]);
            let would_loop = match (event.timer, change.kind) {
                (Some((kind, time)), changed) if kind == changed => change.time <= time,
                (Some(_), TimerKind::Event) => change.time < stamp.watermark,
                _ => false,
            };
            if change.set && would_loop {
                return Ok(Err(format!(
                    "a timer set another for {}, which is not after itself and could fire for ever",
                    change.time
                )));
            }
            net.insert((event.slot, (change.kind, change.time)), change.set);
        }
        let mut counts = keys.timer_counts.clone();
        for ((slot, (kind, time)), set) in &net {
            let was_set = cx
                .state
                .get(&self.timers(*kind).time(*time).raw(keys.keys[*slot as usize]))?
                .is_some();
            let count = &mut counts[*slot as usize];
            *count = count.saturating_add((*set).into()).saturating_sub(was_set.into());
        }
        if counts.iter().any(|count| *count > TIMERS_PER_KEY.get()) {
            return Ok(Err(format!(
                "its key would have more timers than the limit of {TIMERS_PER_KEY}; \
                 cancel those that are not needed, or raise {}",
                TIMERS_PER_KEY.flag()
            )));
        }
        keys.timer_counts = counts;
        Ok(Ok(net))
    }

    fn fire(
        &self,
        kind: TimerKind,
        last: Time,
        watermark: Time,
        cx: &mut Context<'_>,
    ) -> Result<usize, Stop> {
        let (mut batch, mut timers) = (Batch::default(), Vec::new());
        for (time, found) in
            self.timers(kind).range(cx.state, i64::MIN..=last.0, cx.limit.min(256))?
        {
            let stamp = match kind {
                TimerKind::Event => Stamp::released(Time(time), watermark),
                TimerKind::Wall => {
                    Stamp::released(watermark.finite().map_or(cx.now, Time), watermark)
                }
            };
            batch.push(Row { key: Some(&found.rest), stamp, ..Row::default() });
            timers.push((kind, Time(time)));
        }
        if timers.is_empty() { Ok(0) } else { self.handle(&batch, &timers, cx) }
    }
}

/// The first row that an earlier row's timer change should have come before, or done away with.
fn first_overtaken(batch: &Batch, events: &[Event], reply: &Processed) -> Option<usize> {
    let mut changes = reply.timers.iter().peekable();
    let mut earliest_set = [Time::END; 2];
    let mut cancelled = std::collections::BTreeSet::new();
    (0..events.len()).find(|index| {
        while let Some(change) = changes.next_if(|change| (change.row as usize) < *index) {
            if change.set {
                earliest_set[change.kind as usize] =
                    earliest_set[change.kind as usize].min(change.time);
            } else {
                cancelled.insert((events[change.row as usize].slot, (change.kind, change.time)));
            }
        }
        let event = events[*index];
        earliest_set[TimerKind::Event as usize] < batch.stamps[*index].watermark
            || event.timer.is_some_and(|timer| {
                earliest_set[timer.0 as usize] <= timer.1
                    || cancelled.contains(&(event.slot, timer))
            })
    })
}

impl Operator for Process {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let next_timer = self.timers(TimerKind::Event).first_time(cx.state)?.unwrap_or(Time::END);
        match input.stamps.partition_point(|stamp| stamp.watermark <= next_timer).max(1) {
            rows if rows == input.len() => self.handle(input, &[], cx),
            rows => self.handle(&input.rows().take(rows).collect(), &[], cx),
        }
    }

    fn advance(
        &mut self,
        Progress { watermark, .. }: Progress,
        cx: &mut Context<'_>,
    ) -> Result<usize, Stop> {
        self.ended = watermark == Time::END;
        let mut fired =
            self.fire(TimerKind::Event, watermark - Span::MILLISECOND, watermark, cx)?;
        if fired == 0 && !cx.is_frozen {
            // A pipeline that finishes has no later moment at which they could fire.
            let is_last_chance = self.ended && cx.setup.plan.pipeline.is_bounded();
            let due = if is_last_chance { Time::END } else { cx.now };
            fired = self.fire(TimerKind::Wall, due, watermark, cx)?;
        }
        self.next_wall_timer = self.timers(TimerKind::Wall).first_time(cx.state)?;
        Ok(fired)
    }

    fn forget(&mut self, key: &[u8], _: Time, cx: &mut Context<'_>) -> Result<bool, Stop> {
        for kind in [TimerKind::Event, TimerKind::Wall] {
            let timers = self.space.area(Area::TimerByKey).key(key).raw(&[kind as u8]);
            for (time, _) in timers.range(cx.state, i64::MIN..=i64::MAX, usize::MAX)? {
                self.set_timer(key, (kind, Time(time)), false, cx)?;
            }
        }
        cx.state.delete(&self.state_key(key))?;
        Ok(true)
    }

    fn deadline(&self) -> Option<Time> {
        self.next_wall_timer
    }
}
