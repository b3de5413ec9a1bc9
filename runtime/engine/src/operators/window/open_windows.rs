//! The record of which windows there are, when each closes, and which have changed.

use brooklet_plan::Aggregation;
use brooklet_record::time::{Span, Time};
use brooklet_record::wire::{Malformed, Reader, Write};

use super::Arrival;
use crate::operators::schedule::{Due, Schedule};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};

pub(super) struct OpenWindows {
    space: Space,
    /// With key clocks, this holds only the windows that their key's clock has passed.
    schedule: Schedule,
    /// The schedule's entries are the accumulators, so it is not this that writes them.
    is_by_time: bool,
    pub(super) tracks_changes: bool,
    has_key_clocks: bool,
    indexes_by_key: bool,
    end: End,
}

/// How far the end of the input has been applied to windows that wait for their key's clock.
enum End {
    NotReached,
    ReleasedBefore(Vec<u8>),
    Released,
}

/// A window that has changed since updates were last given, and the record that last changed it.
pub(super) struct Change {
    pub(super) key: Vec<u8>,
    pub(super) start: Time,
    pub(super) last: Time,
    pub(super) time: Time,
    pub(super) clock: Time,
    /// No update of it has been given, so there is none to delete.
    unseen: bool,
}

fn change_key(space: Space, key: &[u8], start: Time, last: Time) -> StateKey {
    space.area(Area::Changed).time(last).time(start).raw(key)
}

fn change_value(unseen: bool, time: Time, clock: Time) -> Vec<u8> {
    let mut value = vec![u8::from(unseen)];
    value.signed(time.0);
    value.time(clock, time);
    value
}

/// The entry that has a window's value given again, as changed at `time` and by no record.
pub(crate) fn change_entry(
    space: Space,
    key: &[u8],
    (start, last): (Time, Time),
    time: Time,
) -> (Vec<u8>, Vec<u8>) {
    (change_key(space, key, start, last).to_vec(), change_value(false, time, Time::NONE))
}

impl OpenWindows {
    pub(super) fn new(space: Space, aggregation: &Aggregation, expires: bool) -> OpenWindows {
        let (has_key_clocks, is_by_time) =
            (aggregation.key_grace.is_some(), aggregation.keeps_windows_by_time());
        OpenWindows {
            space,
            schedule: Schedule {
                space,
                area: if is_by_time { Area::Window } else { Area::DueByTime },
            },
            is_by_time,
            tracks_changes: aggregation.updates,
            has_key_clocks,
            indexes_by_key: has_key_clocks || expires,
            end: if has_key_clocks { End::NotReached } else { End::Released },
        }
    }

    fn by_key(&self, key: &[u8]) -> StateKey {
        self.space.area(Area::DueByKey).key(key)
    }

    pub(super) fn schedule(
        &self,
        key: &[u8],
        last: Time,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        if self.indexes_by_key {
            state.put(&self.by_key(key).time(last), &[])?;
        }
        if self.is_by_time {
            return Ok(());
        }
        if matches!(self.end, End::Released) || last < self.key_clock(key, state)? {
            self.schedule.add(state, key, last)?;
        }
        Ok(())
    }

    pub(super) fn unschedule(
        &self,
        key: &[u8],
        last: Time,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        if self.indexes_by_key {
            state.delete(&self.by_key(key).time(last))?;
        }
        if self.is_by_time { Ok(()) } else { self.schedule.remove(state, key, last) }
    }

    pub(super) fn due(
        &self,
        watermark: Time,
        limit: usize,
        state: &mut dyn State,
    ) -> Result<Option<Due>, StateError> {
        self.schedule.due(state, if self.has_key_clocks { Time::END } else { watermark }, limit)
    }

    pub(super) fn earliest_of(
        &self,
        key: &[u8],
        state: &mut dyn State,
    ) -> Result<Option<Time>, StateError> {
        let Some(found) = self.by_key(key).first(state, 1)?.pop() else { return Ok(None) };
        let mut rest = Reader(&found.rest);
        match (rest.sortable_time()?, rest.0) {
            (last, []) => Ok(Some(last)),
            // Closing its window would not delete it, so it would be found for ever.
            _ => Err(Malformed("an entry of the index of windows is too long".into()).into()),
        }
    }

    fn clock_key(&self, key: &[u8]) -> StateKey {
        self.space.area(Area::KeyClock).raw(key)
    }

    pub(super) fn key_clock(&self, key: &[u8], state: &mut dyn State) -> Result<Time, StateError> {
        Ok(self.clock_key(key).get_time(state)?.unwrap_or(Time::NONE))
    }

    /// Moves a key's clock, and makes due the windows that it passes.
    pub(super) fn move_key_clock(
        &self,
        key: &[u8],
        clock: Time,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        let passed = self.key_clock(key, state)?.0..=(clock - Span::MILLISECOND).0;
        for (last, _) in self.by_key(key).range(state, passed, usize::MAX)? {
            self.schedule.add(state, key, Time(last))?;
        }
        self.clock_key(key).put_time(state, clock)
    }

    pub(super) fn forget_key_clock(
        &self,
        key: &[u8],
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        state.delete(&self.clock_key(key))
    }

    /// Makes some more windows due whatever their key's clock. Returns whether any were left.
    pub(super) fn release_all(&mut self, state: &mut dyn State) -> Result<bool, StateError> {
        const AT_ONCE: usize = 4096;
        let from = match &self.end {
            End::Released => return Ok(false),
            End::NotReached => Vec::new(),
            End::ReleasedBefore(entry) => entry.clone(),
        };
        let mut windows = Vec::new();
        self.end = End::Released;
        self.space.area(Area::DueByKey).scan(state, &from, |mut rest, _| {
            if windows.len() == AT_ONCE {
                self.end = End::ReleasedBefore(rest.0.to_vec());
                return Ok(false);
            }
            windows.push((rest.bytes()?.unwrap_or_default().to_vec(), rest.sortable_time()?));
            Ok(true)
        })?;
        windows.iter().try_for_each(|(key, last)| self.schedule.add(state, key, *last))?;
        Ok(true)
    }

    fn change_key(&self, key: &[u8], start: Time, last: Time) -> StateKey {
        change_key(self.space, key, start, last)
    }

    /// Notes that `cause` changed a window; or made it, if `is_new`.
    pub(super) fn note_change(
        &self,
        cause: &Arrival<'_>,
        start: Time,
        last: Time,
        is_new: bool,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        if !self.tracks_changes {
            return Ok(());
        }
        let earlier = self.change(cause.key, start, last, state)?;
        let unseen = earlier.map_or(is_new, |change| change.unseen);
        let value = change_value(unseen, cause.time, cause.clock);
        state.put(&self.change_key(cause.key, start, last), &value)
    }

    /// Notes that `cause` merged a session away.
    pub(super) fn note_removal(
        &self,
        cause: &Arrival<'_>,
        start: Time,
        last: Time,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        match self.change(cause.key, start, last, state)? {
            Some(change) if change.unseen => self.settle_change(cause.key, start, last, state),
            _ => self.note_change(cause, start, last, false, state),
        }
    }

    /// Notes that a window's latest value has been given.
    pub(super) fn settle_change(
        &self,
        key: &[u8],
        start: Time,
        last: Time,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        if self.tracks_changes { state.delete(&self.change_key(key, start, last)) } else { Ok(()) }
    }

    pub(super) fn drop_change(
        &self,
        change: &Change,
        state: &mut dyn State,
    ) -> Result<(), StateError> {
        state.delete(&self.change_key(&change.key, change.start, change.last))
    }

    pub(super) fn change(
        &self,
        key: &[u8],
        start: Time,
        last: Time,
        state: &mut dyn State,
    ) -> Result<Option<Change>, StateError> {
        let value = state.get(&self.change_key(key, start, last))?;
        Ok(value.map(|value| Change::read(key, start, last, value)).transpose()?)
    }

    pub(super) fn changes(
        &self,
        limit: usize,
        state: &mut dyn State,
    ) -> Result<Vec<Change>, StateError> {
        let mut changes = Vec::new();
        self.space.area(Area::Changed).scan(state, &[], |mut rest, value| {
            let (last, start) = (rest.sortable_time()?, rest.sortable_time()?);
            changes.push(Change::read(rest.0, start, last, value)?);
            Ok(changes.len() < limit)
        })?;
        Ok(changes)
    }
}

impl Change {
    fn read(key: &[u8], start: Time, last: Time, value: &[u8]) -> Result<Change, Malformed> {
        let mut value = Reader(value);
        let (unseen, time) = (value.byte()? != 0, Time(value.signed()?));
        Ok(Change { key: key.to_vec(), start, last, time, clock: value.time(time)?, unseen })
    }
}
