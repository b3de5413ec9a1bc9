//! The records that have reached a node and not yet been handled.
//!
//! A task takes no input while any backlog has records, so they all stem from one batch. At a
//! commit they are written to state, which lets a task commit in the middle of any piece of work.

use brooklet_record::batch::{Batch, Stamp, Topics, codec};
use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader};

use crate::state::space::{Area, Space};
use crate::state::{State, StateError};

const ENTRY_BYTES: usize = 512 << 10;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    batch: Batch,
    /// How many of the batch's records have been handled.
    handled: usize,
    /// How many state entries the last checkpoint used.
    saved: usize,
}

impl Backlog {
    pub(super) fn next(&self) -> Option<&Stamp> {
        self.batch.stamps.get(self.handled)
    }

    pub(super) fn waiting(&self) -> usize {
        self.batch.len() - self.handled
    }

    /// Adds what arrived from each input, merged in the order of the records that caused it.
    /// No record keeps a watermark above a later one's, which it could otherwise make late.
    pub(super) fn accept(&mut self, mut arrivals: Vec<Batch>) {
        arrivals.retain(|batch| !batch.is_empty());
        if arrivals.is_empty() {
            return;
        }
        if self.next().is_none() && arrivals.len() == 1 {
            self.batch = arrivals.remove(0);
        } else {
            let waiting = self.batch.rows().skip(self.handled);
            let mut rows: Vec<_> = waiting.chain(arrivals.iter().flat_map(Batch::rows)).collect();
            rows.sort_by_key(|row| row.stamp.order);
            self.batch = rows.into_iter().collect();
        }
        self.handled = 0;
        let mut ceiling = Time::END;
        for stamp in self.batch.stamps.iter_mut().rev() {
            ceiling = ceiling.min(stamp.watermark);
            stamp.watermark = ceiling;
        }
    }

    /// Readies the records up to the order `floor`: puts their watermarks between the node's, which
    /// has `reached` so far, and what all its inputs have `allowed`, and raises their clocks to it.
    pub(super) fn admit(&mut self, floor: u32, reached: Time, allowed: Time) {
        for stamp in
            self.batch.stamps[self.handled..].iter_mut().take_while(|stamp| stamp.order <= floor)
        {
            stamp.watermark = stamp.watermark.min(allowed).max(reached);
            stamp.clock = stamp.clock.max(stamp.watermark);
        }
    }

    /// Lends `handle` the next records, at least one, within the limits and up to the order
    /// `floor`. It returns how many it handled. Gives back how many it was lent, and its result.
    pub(super) fn offer<E>(
        &mut self,
        (most_rows, most_bytes, floor): (usize, usize, u32),
        handle: impl FnOnce(&mut Batch) -> Result<usize, E>,
    ) -> (usize, Result<usize, E>) {
        let waiting = &self.batch.stamps[self.handled..];
        let rows = waiting.partition_point(|stamp| stamp.order <= floor).min(most_rows);
        let (lent, result) = if rows == self.batch.len() && self.batch.bytes() <= most_bytes {
            (rows, handle(&mut self.batch))
        } else {
            let (mut slice, first) = (Batch::default(), self.handled);
            let full_at = self.batch.bytes_before(first).saturating_add(most_bytes);
            let fits = |end: &usize| self.batch.bytes_before(*end) <= full_at;
            let end = (first + 1..=first + rows).rev().find(fits).unwrap_or(first + 1);
            slice.extend(&self.batch, first..end);
            (slice.len(), handle(&mut slice))
        };
        self.handled += *result.as_ref().unwrap_or(&0);
        if self.next().is_none() {
            (self.batch, self.handled) = (Batch::default(), 0);
        }
        (lent, result)
    }

    /// Writes the waiting records to state, and returns how many entries they fill.
    pub(super) fn save(
        &mut self,
        space: Space,
        topics: &Topics,
        state: &mut dyn State,
    ) -> Result<usize, StateError> {
        let key = |entry: usize| space.area(Area::Backlog).number(entry as i64);
        let mut entries = 0;
        let mut rows =
            (self.handled..self.batch.len()).map(|index| self.batch.row(index)).peekable();
        while rows.peek().is_some() {
            let (mut bytes, mut cursor) = (Vec::new(), codec::Cursor::at_start());
            while let Some(row) = rows.next_if(|_| bytes.len() < ENTRY_BYTES) {
                cursor.write(&mut bytes, &row, topics);
            }
            state.put(&key(entries), &bytes)?;
            entries += 1;
        }
        (entries..self.saved).try_for_each(|entry| state.delete(&key(entry)))?;
        self.saved = entries;
        Ok(entries)
    }

    pub(super) fn load(
        space: Space,
        saved: usize,
        topics: &mut Topics,
        state: &mut dyn State,
    ) -> Result<Backlog, StateError> {
        let mut batch = Batch::default();
        for entry in 0..saved {
            let bytes = state.get(&space.area(Area::Backlog).number(entry as i64))?;
            let bytes =
                bytes.ok_or_else(|| Malformed("records that were waiting are missing".into()))?;
            codec::decode_rows(Reader(bytes), topics, &mut batch)?;
        }
        Ok(Backlog { batch, handled: 0, saved })
    }
}
