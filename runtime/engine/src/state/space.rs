//! How operators lay their entries out in a task's state.
//!
//! A key begins with four bytes that stand for its operator's name and one for its [`Area`]. The
//! rest is built so that byte order is the order in which the operator wants to scan.

use std::ops::Deref;

use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader, Write, sortable};
use serde::{Deserialize, Serialize};

use super::{State, StateError};

/// The kinds of entry. The numbers are stored, so they never change.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Area {
    /// Records that had reached an operator, and not been handled, when the task committed.
    Backlog = 1,
    Sequence = 2,
    Accumulator = 3,
    DueByTime = 4,
    DueByKey = 5,
    KeyClock = 6,
    Changed = 7,
    Pane = 8,
    CachedMerge = 9,
    Straggler = 10,
    SlidingWindow = 11,
    Uncounted = 12,
    Touched = 13,
    Expiry = 14,
    Row = 15,
    Waiting = 16,
    Matched = 17,
    Held = 18,
    ProcessState = 19,
    TimerByTime = 20,
    TimerByKey = 21,
    /// Accumulators by closing time and then key, which need no other index.
    Window = 22,
    Discards = 23,
    /// A table's delete markers, by when they were stored.
    MarkerByAge = 24,
    /// For each partition, the last delete marker that has been forgotten.
    Horizon = 25,
    /// The keys whose latest row is a dead letter.
    FailedRow = 26,
    /// Keys of state format 1, and the tuple that has adopted each.
    Adoption = 27,
    /// Which parts of a source's key its payloads have had.
    KeyInRows = 28,
    /// Where the last row of each key is among those that are held to be ordered.
    LastHeld = 29,
    /// By Kafka key and topic: the key that a database's row has in its table.
    KeyOfRow = 30,
    /// Messages that had been handed to the task, and not been taken, when it committed.
    Mailbox = 31,
    /// Those rows that have been deleted, by when.
    DeletedRowByAge = 32,
    /// By Kafka key: the latest row of a table of Debezium's.
    KnownRow = 33,
    /// By topic: that table's last truncate. With no topic: it has had rows that have no key.
    Truncate = 34,
    /// How far a truncate has been applied, or a row's referrers have been told of its change.
    Sweep = 35,
    /// By key: the latest question of a row with a foreign key.
    Question = 36,
    /// By foreign key and key: the question of each row that refers to another.
    Referrer = 37,
    /// By key and question: an answer that is not to the latest question that is known.
    EarlyAnswer = 38,
    /// By key, window and value: how often each `count(DISTINCT …)` has had that value.
    DistinctValue = 39,
}

impl Area {
    /// In the order of their numbers, from 1.
    const ALL: [Area; 39] = {
        use Area::*;
        [
            Backlog,
            Sequence,
            Accumulator,
            DueByTime,
            DueByKey,
            KeyClock,
            Changed,
            Pane,
            CachedMerge,
            Straggler,
            SlidingWindow,
            Uncounted,
            Touched,
            Expiry,
            Row,
            Waiting,
            Matched,
            Held,
            ProcessState,
            TimerByTime,
            TimerByKey,
            Window,
            Discards,
            MarkerByAge,
            Horizon,
            FailedRow,
            Adoption,
            KeyInRows,
            LastHeld,
            KeyOfRow,
            Mailbox,
            DeletedRowByAge,
            KnownRow,
            Truncate,
            Sweep,
            Question,
            Referrer,
            EarlyAnswer,
            DistinctValue,
        ]
    };

    /// The parts of an entry's name.
    pub(crate) fn split(name: &[u8]) -> Result<(Space, Area, &[u8]), Malformed> {
        let mut name = Reader(name);
        let (space, number) = (Space(u32::from_be_bytes(name.array()?)), name.byte()?);
        let area = Area::ALL.get(usize::from(number).wrapping_sub(1));
        Ok((
            space,
            *area.ok_or_else(|| Malformed(format!("{number} is no kind of entry")))?,
            name.0,
        ))
    }
}

const _: () = {
    let mut index = 0;
    while index < Area::ALL.len() {
        assert!(Area::ALL[index] as usize == index + 1);
        index += 1;
    }
};

/// One operator's part of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Space(pub(crate) u32);

impl Space {
    pub(crate) fn named(name: &str) -> Space {
        Space(brooklet_plan::id_of(name))
    }

    #[inline(always)]
    pub(crate) fn area(self, area: Area) -> StateKey {
        let mut bytes = Vec::with_capacity(48);
        bytes.extend(self.0.to_be_bytes());
        bytes.push(area as u8);
        StateKey(bytes)
    }
}

/// A key, or the prefix of a range of keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StateKey(Vec<u8>);

/// An entry that a scan found. `rest` is its key without the scan's prefix.
pub(crate) struct Found {
    pub(crate) rest: Vec<u8>,
    pub(crate) value: Vec<u8>,
}

impl StateKey {
    /// Appends a record's key with its length, so that more can follow.
    pub(crate) fn key(mut self, key: &[u8]) -> StateKey {
        self.0.bytes(Some(key));
        self
    }

    /// Appends bytes as they are. As a last part, keys then sort as users expect.
    #[inline(always)]
    pub(crate) fn raw(mut self, bytes: &[u8]) -> StateKey {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline(always)]
    pub(crate) fn number(self, number: i64) -> StateKey {
        self.raw(&sortable(number))
    }

    #[inline(always)]
    pub(crate) fn time(self, time: Time) -> StateKey {
        self.number(time.0)
    }

    pub(crate) fn get(&self, state: &mut dyn State) -> Result<Option<Vec<u8>>, StateError> {
        Ok(state.get(self)?.map(<[u8]>::to_vec))
    }

    pub(crate) fn get_time(&self, state: &mut dyn State) -> Result<Option<Time>, StateError> {
        Ok(state.get(self)?.map(|value| Reader(value).sortable_time()).transpose()?)
    }

    pub(crate) fn put_time(&self, state: &mut dyn State, time: Time) -> Result<(), StateError> {
        state.put(self, &sortable(time.0))
    }

    /// Visits the entries under this prefix whose rest is at least `from`, while `visit` says so.
    pub(crate) fn scan(
        &self,
        state: &mut dyn State,
        from: &[u8],
        mut visit: impl FnMut(Reader<'_>, &[u8]) -> Result<bool, Malformed>,
    ) -> Result<(), StateError> {
        let mut outcome = Ok(true);
        let start = if from.is_empty() { &self.0 } else { &[&self.0, from].concat() };
        state.scan_prefix(start, self.0.len(), &mut |key, value| {
            outcome =
                key.strip_prefix(&self.0[..]).map_or(Ok(false), |rest| visit(Reader(rest), value));
            outcome == Ok(true)
        })?;
        Ok(outcome.map(drop)?)
    }

    /// Up to `limit` entries under this prefix that begin with a number in `range`.
    pub(crate) fn range(
        &self,
        state: &mut dyn State,
        range: std::ops::RangeInclusive<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, Found)>, StateError> {
        let mut found = Vec::new();
        self.scan(state, &sortable(*range.start()), |mut rest, value| {
            let number = rest.sortable()?;
            if number <= *range.end() {
                found.push((number, Found { rest: rest.0.to_vec(), value: value.to_vec() }));
            }
            Ok(number <= *range.end() && found.len() < limit)
        })?;
        Ok(found)
    }

    /// Up to `limit` entries under this prefix.
    pub(crate) fn first(
        &self,
        state: &mut dyn State,
        limit: usize,
    ) -> Result<Vec<Found>, StateError> {
        let mut found = Vec::new();
        self.scan(state, &[], |rest, value| {
            found.push(Found { rest: rest.0.to_vec(), value: value.to_vec() });
            Ok(found.len() < limit)
        })?;
        Ok(found)
    }

    /// The time that the first entry under this prefix begins with.
    pub(crate) fn first_time(&self, state: &mut dyn State) -> Result<Option<Time>, StateError> {
        let mut first = None;
        self.scan(state, &[], |mut rest, _| {
            first = Some(rest.sortable_time()?);
            Ok(false)
        })?;
        Ok(first)
    }

    /// Deletes the entries under this prefix that begin with a number up to `last`.
    pub(crate) fn delete_through(
        &self,
        state: &mut dyn State,
        last: i64,
    ) -> Result<(), StateError> {
        for (number, found) in self.range(state, i64::MIN..=last, usize::MAX)? {
            state.delete(&self.clone().number(number).raw(&found.rest))?;
        }
        Ok(())
    }
}

impl Deref for StateKey {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Reserves `count` numbers that the operator has never used, to tell equal records apart.
pub(crate) fn reserve_sequence(
    space: Space,
    state: &mut dyn State,
    count: usize,
) -> Result<i64, StateError> {
    let key = space.area(Area::Sequence);
    let first = state.get(&key)?.map_or(Ok(0), |value| Reader(value).sortable())?;
    let next = first.checked_add(count as i64);
    let next = next.ok_or_else(|| Malformed("a sequence number is impossibly large".into()))?;
    state.put(&key, &sortable(next))?;
    Ok(first)
}
